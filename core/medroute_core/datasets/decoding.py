"""Gzip decompression and encoding detection for an export's files."""

import codecs
import gzip
import io
from itertools import filterfalse
from pathlib import Path
from typing import BinaryIO, cast

import chardet

from medroute_core.errors import DataError

UNDECODABLE = "\ufdef"
"""The noncharacter that replaces undecodable bytes, so that they invalidate only their row."""
MARK_UNDECODABLE = "medroute.mark_undecodable"
codecs.register_error(
    MARK_UNDECODABLE, lambda error: (UNDECODABLE, cast(UnicodeDecodeError, error).end)
)

_COMMON_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be gb18030 big5hkscs cp1252".split()
_RARE_ENCODINGS = "cp874 cp932 cp949 cp1251 cp1253 cp1255 cp1256".split()
_MIN_CONFIDENCE = 0.15
"""Below this, a few characters in Windows-1252 can rank first as Big5 or a rare encoding."""
_SAMPLE_BYTES = 200_000


def open_bytes(path: Path) -> BinaryIO:
    return cast(BinaryIO, gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(open_bytes(path), encoding, MARK_UNDECODABLE, newline="")


def detect_encoding(path: Path) -> str:
    sample = _read_sample(path)
    results = chardet.detect_all(
        sample,
        ignore_threshold=True,
        include_encodings=_COMMON_ENCODINGS + _RARE_ENCODINGS,
        compat_names=False,
    )
    best = max(
        results,
        key=lambda result: (
            result["encoding"] in _COMMON_ENCODINGS or result["confidence"] >= _MIN_CONFIDENCE
        ),
    )
    if (encoding := best["encoding"] or "utf-8").startswith("utf"):
        return encoding
    # chardet rules out UTF-8 at the first invalid byte, however much of the file is valid.
    text = sample.decode(errors="ignore")
    valid_count = len(text) - len(text.encode("ascii", "ignore"))
    if valid_count >= (1 if encoding == "cp1252" else len(sample) - len(text.encode())):
        return "utf-8"
    if encoding not in ("cp1252", "gb18030") and best["confidence"] < _MIN_CONFIDENCE:
        raise DataError(f"{path}: the encoding is unclear from so few characters; pass --encoding")
    return encoding


def _read_sample(path: Path) -> bytes:
    """Skip ASCII lines: they are identical in most encodings, and may fill a million rows."""
    sample = bytearray()
    with open_bytes(path) as file:
        if 0 in (head := file.read(_SAMPLE_BYTES))[:100]:  # UTF-16 has no bytewise lines.
            return head
        file.seek(0)
        for line in filterfalse(bytes.isascii, file):
            sample += line
            if len(sample) >= _SAMPLE_BYTES:
                break
    return bytes(sample)
