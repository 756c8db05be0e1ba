"""The inference device setting."""

from typing import Literal

Device = Literal["auto", "cpu", "cuda"]
