"""Optional per-stage timing of queries."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import perf_counter

_stage_timings: ContextVar[defaultdict[str, float] | None] = ContextVar(
    "stage_timings", default=None
)


@contextmanager
def collect_stage_timings() -> Iterator[dict[str, float]]:
    """Yield the seconds that the calling thread spends in each stage within the block."""
    seconds_by_stage: defaultdict[str, float] = defaultdict(float)
    with _stage_timings.set(seconds_by_stage):
        yield seconds_by_stage


@contextmanager
def time_stage(name: str) -> Iterator[None]:
    start_time = perf_counter()
    yield
    if (seconds_by_stage := _stage_timings.get()) is not None:
        seconds_by_stage[name] += perf_counter() - start_time
