"""ONNX Runtime's settings, and the choice of device."""

import ctypes
import logging
import os
from functools import cache
from typing import Any, Literal

import numpy as np
import onnxruntime
from onnx.parser import parse_model

from gateway.errors import GatewayError

log = logging.getLogger(__name__)

Device = Literal["cuda", "cpu"]

_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
_REPEATABLE_CUDA = {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"}


def usable_cores() -> int:
    """ONNX Runtime would count the whole machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def choose_device(choice: str) -> Device:
    if choice == "cpu":
        return "cpu"
    driver_found = False
    try:
        ctypes.CDLL("libcuda.so.1")
        driver_found = True
        _prove_cuda()
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        cause = str(error) if driver_found else "no NVIDIA driver is installed"
        if choice == "cuda":
            raise GatewayError(
                f'device is "cuda", but there is no working GPU: {cause}. '
                'Install the driver and the `cuda` extra, or set device = "cpu".'
            ) from error
        log.log(logging.WARNING if driver_found else logging.INFO, "Using the CPU: %s", cause)
        return "cpu"
    return "cuda"


def _prove_cuda() -> None:
    """Runs a convolution, which needs the driver, CUDA and cuDNN all to work."""
    onnxruntime.preload_dlls()
    probe = _graph("(float[1,1,4,4] x) => (float[1,1,1,1] y) { y = Conv(x, x) }")
    session = open_session(probe, "cuda", threads=1, gpu_only=True)
    session.run(None, {"x": np.ones((1, 1, 4, 4), np.float32)})


@cache
def _int8_saturates() -> bool:
    """An x86 processor without VNNI adds pairs of 8-bit products in only 16 bits."""
    probe = _graph("(uint8[8,8] x, int8[8,8] w) => (int32[8,8] y) { y = MatMulInteger(x, w) }")
    session = onnxruntime.InferenceSession(probe, providers=[_CPU])
    feed = {"x": np.full((8, 8), 255, np.uint8), "w": np.full((8, 8), 127, np.int8)}
    return bool((session.run(None, feed)[0] != 8 * 255 * 127).any())


def _graph(text: str) -> bytes:
    model = parse_model(f'<ir_version: 9, opset_import: ["": 18]> probe {text}')
    return bytes(model.SerializeToString())


def open_session(model: bytes, device: Device, threads: int, *, gpu_only: bool = False) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads
    options.use_deterministic_compute = True
    # Each session has its own pool, and a spinning one would rob the next network of its cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if _int8_saturates():  # the remedy halves the speed, so only where it is needed
        options.add_session_config_entry("session.x64quantprecision", "1")
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(gpu_only)))
    providers = [(_CUDA, _REPEATABLE_CUDA)] if device == "cuda" else [_CPU]
    session = onnxruntime.InferenceSession(model, options, providers, enable_fallback=0)
    if device == "cuda" and _CUDA not in session.get_providers():
        raise GatewayError("ONNX Runtime could not start its CUDA provider")
    return session
