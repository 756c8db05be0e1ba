"""Builds regular expressions from word lists."""

import re
from collections.abc import Callable, Iterable


def build_alternation(words: Iterable[str], to_pattern: Callable[[str], str] = re.escape) -> str:
    """Return an alternation of `words` that tries the longest first."""
    return "|".join(map(to_pattern, sorted(words, key=len, reverse=True)))
