"""Patient text, stored as concatenated records and erased by overwriting in place.

A database would retain copies of erased text in its journals and free pages.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import IO, NamedTuple
from zlib import crc32

from medroute_core.system.atomic_write import flush_to_disk
from medroute_index.snapshots.manifest import TEXTS_DIRECTORY

# Object storage has no partial writes, so this limits the upload size of one erasure.
MAX_FILE_BYTES = 32 * 2**20
# Not a zero byte, which disk corruption can also produce.
_FILL_BYTE = b"#"


class Span(NamedTuple):
    """The location and CRC-32 of a record."""

    file_index: int
    offset: int
    byte_count: int
    crc: int

    def read_bytes(self, file: IO[bytes]) -> bytes:
        file.seek(self.offset)
        return file.read(self.byte_count)

    def matches_checksum(self, content: bytes) -> bool:
        return crc32(content) == self.crc


def get_file_name(file_index: int) -> str:
    return f"{TEXTS_DIRECTORY}/{file_index:05}.jsonl"


def is_overwritten(content: bytes) -> bool:
    return not content.strip(_FILL_BYTE)


def is_being_overwritten(content: bytes) -> bool:
    """Also true for a partial overwrite: an intact record has the fill byte at neither end."""
    return content.startswith(_FILL_BYTE) or content.endswith(_FILL_BYTE)


def overwrite_spans(file: IO[bytes], spans: Iterable[Span]) -> bool:
    """Overwrite `spans`, and return whether any byte changed. `file` may be incomplete."""
    changed = False
    for span in spans:
        if not is_overwritten(content := span.read_bytes(file)):
            file.seek(span.offset)
            file.write(_FILL_BYTE * len(content))
            changed = True
    return changed


def overwrite_file_spans(path: Path, spans: Iterable[Span]) -> bool:
    with path.open("r+b", buffering=0) as file:
        if changed := overwrite_spans(file, spans):
            flush_to_disk(file.fileno())
    return changed
