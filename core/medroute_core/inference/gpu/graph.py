"""Selects the device, and runs an ONNX graph on CUDA in fp32."""

import logging
from functools import cache
from importlib.metadata import packages_distributions
from pathlib import Path
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from medroute_core.errors import ModelError, SetupError
from medroute_core.inference.gpu.thread import run_on_gpu_thread
from medroute_core.inference.onnx_graph import run_session
from medroute_core.schemas.device import Device
from medroute_core.system.arrays import FloatArray

log = logging.getLogger(__name__)

CUDA_PROVIDER = "CUDAExecutionProvider"


class GpuGraph:
    def __init__(self, session: Any) -> None:
        self._session = session

    def __call__(self, **inputs: NDArray[Any]) -> FloatArray:
        return run_on_gpu_thread(lambda: run_session(self._session, inputs))


def open_gpu_graph(path: Path, device: Device) -> GpuGraph | None:
    """Return None if `device` resolves to the CPU. Raise SetupError if "cuda" is unavailable."""
    if device == "cpu":
        return None
    if reason := _diagnose_missing_cuda():
        if device == "cuda":
            raise SetupError(f"CUDA is not available: {reason}")
        return None
    # Imported lazily, because they require the gpu extra.
    from medroute_core.inference.gpu.dequantization import load_float_model
    from medroute_core.inference.gpu.session import create_session

    try:
        model = load_float_model(path)
    except Exception as error:  # The file system and protobuf share no narrower error type.
        raise ModelError(f"{path}: missing, or not a usable ONNX graph") from error
    return GpuGraph(run_on_gpu_thread(lambda: create_session(model, "cuda")))


@cache
def _diagnose_missing_cuda() -> str | None:
    """Return None if a graph can run on CUDA, or else the reason."""
    if CUDA_PROVIDER not in onnxruntime.get_available_providers():
        if "onnxruntime-gpu" in packages_distributions().get("onnxruntime", ()):
            return (
                "onnxruntime has overwritten onnxruntime-gpu; remove both and install the gpu extra"
            )
        return "install medroute's gpu extra instead of its cpu extra"
    from medroute_core.inference.gpu.session import create_empty_session

    onnxruntime.preload_dlls()
    try:
        run_on_gpu_thread(create_empty_session)
    except SetupError as error:
        log.warning("onnxruntime-gpu is installed, but can't use a GPU: %s", error)
        return "onnxruntime-gpu found no usable GPU or driver"
    return None
