import ctypes
import hashlib
import logging
import subprocess
import sys

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx.parser import parse_model

from gateway.errors import GatewayError
from gateway.inference import runtime
from gateway.inference.ensemble import member_scores, rescale
from gateway.inference.precision import to_float16
from gateway.inference.session import Session
from tests.support.images import chest_pixels, radiograph, save
from tests.support.node import gateway, gateway_json
from tests.support.packs import PACK, edited_pack

needs_no_gpu = pytest.mark.skipif(runtime.choose_device("auto") == "cuda", reason="there is a GPU")


@given(st.floats(0, 1), st.floats(0.001, 0.999))
def test_rescaling_puts_the_operating_point_at_one_half(value, point):
    assert (rescale(0, point), rescale(point, point), rescale(1, point)) == (0, 0.5, 1)
    assert (rescale(value, point) >= 0.5) == (value >= point)


def test_a_member_without_the_output_is_left_out():
    outputs = {"a": {"cavity": 0.1}, "b": {"cavity": 0.5}, "c": {}}
    assert member_scores("cavity", outputs, {"a": {"cavity": 0.2}, "b": {}, "c": {}}) == {"a": 0.25}


@pytest.mark.parametrize("name", PACK.manifest.networks)
def test_the_fp16_graph_agrees_with_the_int8_file(name):
    network = PACK.manifest.networks[name]
    half = to_float16(PACK.read(network))
    graph = onnx.load_from_string(half).graph
    assert not [node for node in graph.node if "uantize" in node.op_type]
    assert (
        max(graph.initializer, key=lambda each: each.ByteSize()).data_type
        == onnx.TensorProto.FLOAT16
    )
    stored, derived = (
        Session(network, each, "cpu", 1).predict(chest_pixels())
        for each in (PACK.read(network), half)
    )
    assert derived.scores == pytest.approx(stored.scores, abs=0.1 if name == "classifier" else 0.05)
    for label, heat in stored.maps.items():
        assert np.abs(derived.maps[label] - heat).mean() < 0.01


def test_the_pack_is_small_enough():
    assert sum(file.stat().st_size for file in PACK.folder.iterdir()) < 70e6


@needs_no_gpu
def test_cuda_refuses_without_a_gpu_and_auto_says_that_it_uses_the_cpu(caplog):
    with pytest.raises(GatewayError, match="no working GPU"):
        runtime.choose_device("cuda")
    with caplog.at_level(logging.INFO, "gateway"):
        assert runtime.choose_device("auto") == "cpu"
    assert "Using the CPU" in caplog.text


@needs_no_gpu
def test_a_driver_whose_gpu_does_not_work_is_not_taken_for_cuda(monkeypatch, caplog):
    real = ctypes.CDLL
    monkeypatch.setattr(
        ctypes, "CDLL", lambda name, *a, **k: name == "libcuda.so.1" or real(name, *a, **k)
    )
    with pytest.raises(GatewayError, match="no working GPU"):
        runtime.choose_device("cuda")
    assert runtime.choose_device("auto") == "cpu"
    assert caplog.records[-1].levelname == "WARNING"


def test_scoring_imports_no_torch_and_turns_telemetry_off():
    script = (
        "import os, sys, gateway.worker\n"
        "assert 'torch' not in sys.modules and os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    )
    assert subprocess.run([sys.executable, "-c", script], env={}).returncode == 0


def test_a_site_adds_its_own_network_with_no_code(tmp_path):
    """Its one output is the image's mean brightness."""
    model = parse_model(
        '<ir_version: 9, opset_import: ["": 17]> own (float[1,3,32,32] x) => (float[1,1] y)'
        "{ m = ReduceMean<axes=[1,2,3]>(x) y = Flatten(m) }"
    ).SerializeToString()

    def add(manifest):
        manifest["signs"].append("fracture")
        manifest["networks"]["own"] = {
            "role": "classifier",
            "file": "own.onnx",
            "sha256": hashlib.sha256(model).hexdigest(),
            "input": {"name": "x", "size": 32, "channels": 3, "value_range": [0, 1]},
            "scores": {
                "name": "y",
                "labels": ["fracture"],
                "activation": "none",
                "operating_points": {"fracture": 0.5},
            },
        }

    (edited_pack(tmp_path / "site" / "chest_xray", add) / "own.onnx").write_bytes(model)
    (config := tmp_path / "gateway.toml").write_text('models_dir = "site"')
    signs = gateway_json("score", save(radiograph(), tmp_path), "--config", config)["signs"]
    assert signs["fracture"]["score"] == pytest.approx(chest_pixels().mean() / 255, abs=0.01)
    assert "own" not in signs["focus"]["members"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m["networks"]["lungs"].update(sha256="0"), "its checksum is"),
        (lambda m: m["networks"]["lungs"]["input"].update(size=64), "does not run as pack.toml"),
        (lambda m: m["networks"]["validator"]["scores"]["labels"].pop(), "7 values for 6 labels"),
        (lambda m: m["networks"].pop("validator"), "add a validator"),
        (lambda m: m["signs"].append("fracture"), "no member has an operating point"),
    ],
)
def test_a_broken_pack_is_refused_with_its_cause(edit, message, tmp_path):
    assert (
        message
        in gateway("models", "verify", "--pack", edited_pack(tmp_path / "p", edit), expect=2).err
    )
