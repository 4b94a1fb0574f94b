"""Derives floating-point graphs from the one int8 file in which a network is stored."""

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from gateway.imaging.geometry import Floats

_NEVER_NEGATIVE = ("Relu", "MaxPool", "AveragePool", "GlobalAveragePool", "Resize", "Concat")


def to_float32(stored: bytes) -> onnx.ModelProto:
    """Weights are dequantized in place, and activations are no longer rounded."""
    model = onnx.load_from_string(stored)
    graph = model.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    producers = {output: node.op_type for node in graph.node for output in node.output}
    outputs = {output.name for output in graph.output}
    renamed: dict[str, str] = {}
    nodes = []
    for node in graph.node:
        source = next(iter(node.input), "")
        if node.op_type == "DequantizeLinear" and source in constants:
            name = renamed[node.output[0]] = source.removesuffix("_quantized")
            constants[name] = _dequantized(node, *(constants[each] for each in node.input))
        elif node.op_type == "QuantizeLinear" and _hides_relu(node, constants, producers):
            nodes.append(helper.make_node("Relu", [renamed.get(source, source)], node.output))
        elif node.op_type == "DequantizeLinear" and node.output[0] in outputs:
            nodes.append(helper.make_node("Identity", [renamed.get(source, source)], node.output))
        elif node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            renamed[node.output[0]] = renamed.get(source, source)
        else:
            node.input[:] = [renamed.get(name, name) for name in node.input]
            nodes.append(node)

    used = sorted({name for node in nodes for name in node.input} & constants.keys())
    weights = [numpy_helper.from_array(constants[name], name) for name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, weights))
    return model


def to_float16(stored: bytes) -> bytes:
    """The graph for CUDA. Its inputs and outputs stay float32."""
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    half = OnnxModel(convert_float_to_float16(to_float32(stored), keep_io_types=True))
    half.topological_sort(is_deterministic=True)
    return bytes(half.model.SerializeToString())


def _hides_relu(
    node: NodeProto, constants: dict[str, np.ndarray], producers: dict[str, str]
) -> bool:
    """The quantizer drops a ReLU where a range that starts at zero clamps just the same."""
    zero = constants[node.input[2]] if len(node.input) > 2 else np.zeros((), np.uint8)
    clamps = bool((zero == np.iinfo(zero.dtype).min).all())
    return clamps and producers.get(node.input[0]) not in _NEVER_NEGATIVE


def _dequantized(
    node: NodeProto, weights: np.ndarray, scale: np.ndarray, zero: np.ndarray | int = 0
) -> Floats:
    axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 1)
    shape = [-1 if each == axis and scale.size > 1 else 1 for each in range(weights.ndim)]
    shifted = weights.astype(np.float64) - (np.reshape(zero, shape) if np.any(zero) else 0)
    return np.asarray(shifted * scale.reshape(shape), dtype=np.float32)
