"""Progress bars, with the remaining time, on standard error."""

import sys
from collections.abc import Iterable

from tqdm import tqdm

_BAR_FORMAT = "{desc:<32} {percentage:3.0f}% {bar:24} {elapsed} elapsed, {remaining} remaining"


def track_progress[Item](
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterable[Item]:
    """Show a progress bar after the first second, if stderr is a terminal."""
    return tqdm(
        items,
        description,
        total,
        bar_format=_BAR_FORMAT,
        delay=1,
        mininterval=0.2,
        disable=not sys.stderr.isatty(),
        smoothing=0.02,
    )
