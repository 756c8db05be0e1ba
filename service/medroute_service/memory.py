"""Limits the resident memory of a long-lived process."""

import ctypes


def trim_heap() -> None:
    """Return free heap to the OS. Otherwise glibc retains it, and a few switches double RSS."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)
