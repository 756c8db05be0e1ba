"""The single thread that makes a process's GPU calls, and dynamic batching without a timer.

ONNX Runtime stores CUDA graphs per thread, and a call from another thread breaks a capture.
"""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

_gpu_executor = ThreadPoolExecutor(1, "gpu")


def run_on_gpu_thread[Result](function: Callable[[], Result]) -> Result:
    return _gpu_executor.submit(function).result()


class Batcher[Item, Result]:
    """Runs all pending items as one batch whenever the GPU is idle. An error fails one batch."""

    def __init__(self, process_batch: Callable[[Sequence[Item]], Sequence[Result]]) -> None:
        self._process_batch = process_batch
        self._pending: deque[tuple[Item, Future[Result]]] = deque()

    def __call__(self, items: Sequence[Item]) -> list[Result]:
        entries = [(item, Future[Result]()) for item in items]
        self._pending.extend(entries)
        _gpu_executor.submit(self._process_pending)
        return [future.result() for _, future in entries]

    def _process_pending(self) -> None:
        if not (batch := [self._pending.popleft() for _ in range(len(self._pending))]):
            return
        try:
            results = self._process_batch([item for item, _ in batch])
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), result in zip(batch, results, strict=True):
                future.set_result(result)
