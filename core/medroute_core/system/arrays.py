"""Array types, normalization, sampling and int8 vector quantization."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating]
type IntArray = NDArray[np.integer]
type BoolArray = NDArray[np.bool_]


def normalize_rows(vectors: FloatArray) -> FloatArray:
    """Scale each row to unit L2 norm. A zero row is unchanged."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(norms, 1e-12), dtype=np.float32)


def compute_sigmoid(logits: FloatArray) -> FloatArray:
    """Replaces `scipy.special.expit`, whose import would add 10% to service startup time."""
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))


def get_sample_stride(item_count: int, max_count: int) -> int:
    """Return the smallest stride that selects at most `max_count` of `item_count` items."""
    return max(1, math.ceil(item_count / max_count))


def sample_evenly[Items: Sequence[Any] | NDArray[Any]](items: Items, max_count: int) -> Items:
    """Return at most `max_count` of `items`, at a constant stride from the first."""
    return cast(Items, items[:: get_sample_stride(len(items), max_count)])


@dataclass(frozen=True)
class QuantizedVectors:
    """Vectors as int8 codes and row scales. Unit vectors' inner products err by about 0.0004."""

    codes: NDArray[np.int8]
    scales: FloatArray

    @classmethod
    def from_blocks(cls, blocks: Iterable[FloatArray]) -> Self:
        codes, scales = [], []
        for vectors in blocks:
            max_magnitudes = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-12)
            step_sizes = max_magnitudes / np.float32(127)
            rounded = np.rint(vectors / step_sizes)
            codes.append(rounded.astype(np.int8))
            # Unlike the step size, this scale keeps a vector's inner product with itself exact.
            scales.append(np.vecdot(vectors, vectors) / np.vecdot(vectors, rounded).clip(1e-12))
        return cls(np.concatenate(codes), np.concatenate(scales))

    def slice_rows(self, rows: slice) -> Self:
        return type(self)(self.codes[rows], self.scales[rows])

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | IntArray) -> FloatArray:
        return np.asarray(self.codes[rows] * self.scales[rows, None])

    def compute_inner_products(self, vectors: FloatArray, start: int, end: int) -> FloatArray:
        """Return the inner products of rows `start:end` with one vector or a matrix of them."""
        return np.asarray(
            vectors @ self.codes[start:end].astype(np.float32).T * self.scales[start:end]
        )
