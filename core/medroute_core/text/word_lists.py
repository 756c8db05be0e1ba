"""Reads the word lists that ship with the packages."""

from importlib.resources.abc import Traversable


def read_word_list(path: Traversable) -> list[str]:
    """Return the lines of the UTF-8 file `path` that are neither empty nor `#` comments."""
    lines = path.read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]
