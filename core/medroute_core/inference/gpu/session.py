"""ONNX Runtime sessions on CUDA, which never fall back to the CPU."""

from typing import Any, Literal

import onnx.parser
import onnxruntime

from medroute_core.errors import SetupError
from medroute_core.inference.gpu.graph import CUDA_PROVIDER
from medroute_core.inference.onnx_graph import CPU_PROVIDER

type SessionDevice = Literal["cuda", "cpu"]
"""With "cpu", the GPU code runs without a GPU, for tests."""

_MAX_ERROR_LENGTH = 300
_IDENTITY_MODEL = """
<ir_version: 8, opset_import: ["": 17]>
identity (float[1] input) => (float[1] output) { output = Identity(input) }
"""


def create_session(
    model: onnx.ModelProto, device: SessionDevice, *, use_cuda_graphs: bool = False
) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    cuda_options = {
        "enable_cuda_graph": str(int(use_cuda_graphs)),
        # The default doubles each allocation, and every worker process has its own sessions.
        "arena_extend_strategy": "kSameAsRequested",
    }
    provider, provider_options = (
        (CUDA_PROVIDER, cuda_options) if device == "cuda" else (CPU_PROVIDER, {})
    )
    try:
        # With `enable_fallback`, any CUDA error would move the session to the CPU permanently.
        session = onnxruntime.InferenceSession(
            model.SerializeToString(),
            options,
            [provider],
            [provider_options],
            enable_fallback=False,
        )
    except Exception as error:  # ONNX Runtime's errors have no narrower base class.
        reason = " ".join(str(error).split())[-_MAX_ERROR_LENGTH:]
        raise SetupError(f"can't load a graph with {provider}: {reason}") from error
    # A provider whose libraries fail to load is skipped without an exception.
    if provider not in session.get_providers():
        raise SetupError(f"can't load the libraries of {provider}")
    return session


def create_empty_session() -> Any:
    return create_session(onnx.parser.parse_model(_IDENTITY_MODEL), "cuda")
