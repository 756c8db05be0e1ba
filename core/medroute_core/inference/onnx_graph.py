"""ONNX Runtime sessions on the CPU."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from medroute_core.errors import ModelError
from medroute_core.system.arrays import FloatArray
from medroute_core.system.parallel import get_cpu_count, is_single_threaded

CPU_PROVIDER = "CPUExecutionProvider"
_MAX_THREADS = 4

onnxruntime.disable_telemetry_events()


class OnnxGraph:
    """A thread-safe graph with one output, on the CPU.

    With `multithreaded`, a call uses up to `_MAX_THREADS` CPUs, except in `limit_to_one_thread`.
    """

    def __init__(self, path: Path, *, multithreaded: bool = False) -> None:
        self._path = path
        self._session = open_session(path)
        self._is_multithreaded = multithreaded and get_cpu_count() > 1

    def __call__(self, **inputs: NDArray[Any]) -> FloatArray:
        use_threads = self._is_multithreaded and not is_single_threaded()
        return run_session(self._multithreaded_session if use_threads else self._session, inputs)

    @cached_property
    def _multithreaded_session(self) -> Any:
        return open_session(self._path, min(get_cpu_count(), _MAX_THREADS))


def open_session(
    path: Path, thread_count: int = 1, providers: Sequence[str] = (CPU_PROVIDER,)
) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    # Each session has its own thread pool, which would otherwise spin while the next graph runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = 3
    # On a CPU, the fused operator is slower than the operators that it replaces.
    disabled_optimizers = ["SkipLayerNormFusion"] if providers[0] == CPU_PROVIDER else []
    try:
        return onnxruntime.InferenceSession(
            path, options, providers, disabled_optimizers=disabled_optimizers
        )
    except Exception as error:  # ONNX Runtime's errors have no narrower base class.
        raise ModelError(f"{path}: missing, or not a usable ONNX graph") from error


def run_session(session: Any, inputs: Mapping[str, NDArray[Any]]) -> FloatArray:
    """Run `session` on the `inputs` that it declares: ONNX export drops unused ones."""
    input_feed = {node.name: inputs[node.name] for node in session.get_inputs()}
    output: FloatArray = session.run(None, input_feed)[0]
    return output
