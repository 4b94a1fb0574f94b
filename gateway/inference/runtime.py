"""ONNX Runtime's settings, and the choice of device."""

import ctypes
import logging
import os
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnxruntime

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
    from onnx.parser import parse_model  # slow to import, and the CPU does without it

    onnxruntime.preload_dlls()
    probe = parse_model(
        '<ir_version: 9, opset_import: ["": 18]>'
        "probe (float[1,1,4,4] x) => (float[1,1,1,1] y) { y = Conv(x, x) }"
    )
    session = open_session(probe.SerializeToString(), "cuda", threads=1, gpu_only=True)
    session.run(None, {"x": np.ones((1, 1, 4, 4), np.float32)})


@cache
def _has_vnni() -> bool:
    """Without it, an x86 processor adds 8-bit products in only 16 bits, and can saturate."""
    processor = Path("/proc/cpuinfo")
    return processor.exists() and "vnni" in processor.read_text()


def open_session(
    model: bytes, device: Device, threads: int, *, gpu_only: bool = False, fixed_batch: int = 0
) -> Any:
    """With a `fixed_batch` every shape is known, and on CUDA each run replays one graph."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads
    options.use_deterministic_compute = True
    options.enable_cpu_mem_arena = False  # networks take turns, and each would hoard its own peak
    # Each session has its own pool, and a spinning one would rob the next network of its cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not _has_vnni():  # the remedy halves the speed, so only where it is needed
        options.add_session_config_entry("session.x64quantprecision", "1")
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(gpu_only)))
    if fixed_batch:
        options.add_free_dimension_override_by_name("batch", fixed_batch)
    cuda = _REPEATABLE_CUDA | {"enable_cuda_graph": str(int(fixed_batch > 0))}
    providers = [(_CUDA, cuda)] if device == "cuda" else [_CPU]
    session = onnxruntime.InferenceSession(model, options, providers, enable_fallback=0)
    session._model_bytes = None  # kept only for a fallback, which is off
    if device == "cuda" and _CUDA not in session.get_providers():
        raise GatewayError("ONNX Runtime could not start its CUDA provider")
    return session
