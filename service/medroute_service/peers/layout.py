"""How many processes accept connections, and how many queries each one's pool runs at once."""

import math
from typing import NamedTuple, Self

from medroute_core.system.parallel import get_cpu_count
from medroute_index.settings import Settings

_MAX_DEFAULT_PROCESS_COUNT = 16
_PROCESSES_PER_EVENT_LOOP = 4
"""HTTP is about a quarter of a short query's CPU time."""


class ProcessLayout(NamedTuple):
    http_process_count: int
    pool_size: int
    """The processes of each pool, including its HTTP process."""
    cpus_per_process: int

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        total = settings.workers or min(get_cpu_count(), _MAX_DEFAULT_PROCESS_COUNT)
        http_count = min(
            total, settings.http_processes or math.ceil(total / _PROCESSES_PER_EVENT_LOOP)
        )
        pool_size = math.ceil(total / http_count)
        return cls(http_count, pool_size, math.ceil(get_cpu_count() / (http_count * pool_size)))
