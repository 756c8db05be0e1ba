"""An on-disk cache of text vectors, reused across builds."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import blake2b
from itertools import batched
from pathlib import Path
from zlib import crc32

import numpy as np

from medroute_core.system.arrays import FloatArray
from medroute_core.system.atomic_write import write_file_atomically
from medroute_core.system.progress import track_progress

CHUNK_SIZE = 1024
"""Texts per append, and so the most work that an interrupted build loses."""
_KEY_BYTES = 16
_COPY_BATCH_SIZE = 10_000

type EncodeChunks = Callable[[Sequence[Sequence[str]]], Iterable[tuple[int, FloatArray]]]
"""Yields each chunk's index and vectors, in any order."""


class VectorCache:
    """An append-only file of records: a text's digest, its vector and a CRC of both."""

    def __init__(self, path: Path, dimension: int, encode_chunks: EncodeChunks) -> None:
        self._path, self._encode_chunks = path, encode_chunks
        self._record_dtype = np.dtype(
            [("key", f"V{_KEY_BYTES}"), ("vector", "<f4", dimension), ("crc", "<u4")]
        )
        self._used_rows: set[int] = set()
        self.miss_count = 0
        """The number of texts that had to be encoded."""
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.touch()
        records = self._map_records()
        with path.open("r+b") as file:
            file.truncate(records.nbytes)  # Drop a partially written record.
        self._row_by_key = {
            key.tobytes(): row
            for row, (key, crc) in enumerate(zip(records["key"], records["crc"], strict=True))
            if crc == _compute_crc(records, row)
        }

    def get_or_encode(self, texts: Sequence[str], description: str) -> FloatArray:
        keys = [blake2b(text.encode(), digest_size=_KEY_BYTES).digest() for text in texts]
        missing_texts = {
            key: text for key, text in zip(keys, texts, strict=True) if key not in self._row_by_key
        }
        # Sorting by length minimizes padding, which allows large batches.
        sorted_keys = sorted(missing_texts, key=lambda key: len(missing_texts[key]))
        chunks = [list(chunk) for chunk in batched(sorted_keys, CHUNK_SIZE, strict=False)]
        if chunks:
            encoded = self._encode_chunks(
                [[missing_texts[key] for key in chunk] for chunk in chunks]
            )
            for chunk_index, vectors in track_progress(encoded, description, len(chunks)):
                self._append_records(chunks[chunk_index], vectors)
        rows = [self._row_by_key[key] for key in keys]
        self._used_rows.update(rows)
        return np.asarray(self._map_records()["vector"][rows])

    def drop_unused(self) -> None:
        """Retain only the vectors that this build used, which drops deleted consultations."""
        records, used_rows = self._map_records(), sorted(self._used_rows)
        if len(used_rows) < len(records):
            with write_file_atomically(self._path) as file:
                for rows in batched(used_rows, _COPY_BATCH_SIZE, strict=False):
                    file.write(records[list(rows)].tobytes())

    def _append_records(self, keys: list[bytes], vectors: FloatArray) -> None:
        records = np.zeros(len(keys), self._record_dtype)
        records["key"], records["vector"] = keys, vectors
        # A vector that is not finite gets a wrong checksum, so that the next build re-encodes it.
        records["crc"] = [_compute_crc(records, row) for row in range(len(keys))]
        records["crc"] ^= ~np.isfinite(vectors).all(axis=1)
        with self._path.open("ab") as file:
            first_row = file.tell() // self._record_dtype.itemsize
            file.write(records.tobytes())
        self._row_by_key.update(zip(keys, range(first_row, first_row + len(keys)), strict=True))
        self.miss_count += len(keys)

    def _map_records(self) -> np.ndarray:
        record_count = self._path.stat().st_size // self._record_dtype.itemsize
        if not record_count:
            return np.empty(0, self._record_dtype)
        return np.asarray(np.memmap(self._path, self._record_dtype, "r", shape=record_count))


def _compute_crc(records: np.ndarray, row: int) -> int:
    return crc32(records[row].tobytes()[:-4])
