"""The CPU count, and a thread pool that does not oversubscribe it."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import joblib

_BUFFERED_RESULTS_PER_CPU = 4
_single_threaded = ContextVar("single_threaded", default=False)


@cache
def get_cpu_count() -> int:
    """Return the CPUs available to this process, within its affinity and container quota."""
    return int(joblib.cpu_count())


def is_single_threaded() -> bool:
    return _single_threaded.get()


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Limit the calling thread's ONNX graphs to one CPU, because the other CPUs are busy."""
    with _single_threaded.set(True):
        yield


def map_in_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Yield `function(item)` in order, computing a bounded number ahead of the consumer."""

    def call_single_threaded(item: Item) -> Result:
        with limit_to_one_thread():
            return function(item)

    if is_single_threaded():
        yield from map(function, items)
        return
    with ThreadPoolExecutor(cpu_count := get_cpu_count()) as executor:
        buffer_size = _BUFFERED_RESULTS_PER_CPU * cpu_count
        yield from executor.map(call_single_threaded, items, buffersize=buffer_size)
