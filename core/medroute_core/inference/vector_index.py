"""Nearest-neighbour search with FAISS: exact for a small index, two-stage for a large one."""

from pathlib import Path
from typing import Any, Self

import faiss
import numpy as np

from medroute_core.system.arrays import BoolArray, FloatArray, IntArray, sample_evenly

MAX_EXACT_SEARCH_ROWS = 10_000
_MIN_SHORTLIST_SIZE = 400
_SHORTLIST_FRACTION = 1 / 1000
_MAX_TRAINING_VECTORS = 20_000
_RETAINED_VARIANCE = 0.96


class VectorIndex:
    def __init__(self, faiss_index: Any) -> None:
        self.faiss_index = faiss_index

    @classmethod
    def build_exact(cls, vectors: FloatArray) -> Self:
        index = faiss.IndexFlatIP(vectors.shape[1])
        index.add(vectors)
        return cls(index)

    @classmethod
    def from_vectors(cls, vectors: FloatArray) -> Self:
        """Index unit `vectors`, approximately if there are more than `MAX_EXACT_SEARCH_ROWS`.

        The approximate index scans every row's quantized principal components, then reranks a
        shortlist in all dimensions. A clustered index misses 10% of the neighbours of an
        out-of-distribution question. L2 distance ranks unit vectors as the inner product does, but
        loses no precision to a component that all of them share.
        """
        row_count, dimension = vectors.shape
        if row_count <= MAX_EXACT_SEARCH_ROWS or dimension % 2:
            return cls.build_exact(vectors)
        sample = sample_evenly(vectors, _MAX_TRAINING_VECTORS)
        subquantizer_count = (_count_principal_components(sample) + 1) // 2
        factory_string = f"PCAR{2 * subquantizer_count},PQ{subquantizer_count}x4fs,Refine(SQ8)"
        index = faiss.index_factory(dimension, factory_string)
        index.base_index.train(sample)
        index.refine_index.train(vectors)  # The quantizer's ranges must cover every vector.
        index.is_trained = True
        index.add(vectors)
        return cls(index)

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Memory-map the index at `path`, so that processes share one copy."""
        return cls(faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC))

    def write_file(self, path: Path) -> None:
        path.write_bytes(faiss.serialize_index(self.faiss_index).data)

    def search_nearest(
        self, vector: FloatArray, count: int, candidate_mask: BoolArray | None = None
    ) -> IntArray:
        """Return the `count` nearest rows, best first, among those that `candidate_mask` allows."""
        parameters = None
        if candidate_mask is not None:
            bitmap = np.packbits(candidate_mask, bitorder="little")
            selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
            parameters = faiss.SearchParameters(sel=selector)
        if isinstance(self.faiss_index, faiss.IndexRefine):
            shortlist_size = max(_MIN_SHORTLIST_SIZE, self.faiss_index.ntotal * _SHORTLIST_FRACTION)
            parameters = faiss.IndexRefineSearchParameters(
                k_factor=max(shortlist_size / count, 4), base_index_params=parameters
            )
        rows: IntArray = self.faiss_index.search(vector[None], count, params=parameters)[1][0]
        return rows[rows >= 0]  # FAISS pads with -1.

    def get_vectors(self, rows: IntArray) -> FloatArray:
        return np.asarray(self.faiss_index.reconstruct_batch(rows))


def _count_principal_components(vectors: FloatArray) -> int:
    """Return the number of principal components that explain `_RETAINED_VARIANCE`."""
    variances = np.linalg.eigvalsh(np.cov(vectors.T))[::-1]
    return 1 + int(np.searchsorted(variances.cumsum(), _RETAINED_VARIANCE * variances.sum()))
