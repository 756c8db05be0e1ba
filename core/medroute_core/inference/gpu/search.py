"""Exact vector search on the GPU for large indexes, as an fp16 matrix product in ONNX Runtime.

FAISS's GPU wheels would add a second CUDA version or cuVS, and are older than faiss-cpu's.
"""

from collections.abc import Sequence

import numpy as np
import onnx.parser
from onnxruntime import OrtValue

from medroute_core.inference.gpu.session import SessionDevice, create_session
from medroute_core.inference.gpu.thread import Batcher, run_on_gpu_thread
from medroute_core.inference.vector_index import VectorIndex
from medroute_core.system.arrays import BoolArray, FloatArray, IntArray

_NEIGHBOUR_COUNT = 128
_COPY_BATCH_SIZE = 50_000
_SEARCH_MODEL = f"""
<ir_version: 8, opset_import: ["": 17]>
search (float16[queries, width] query_vectors, float16[rows, width] row_vectors)
    => (int64[queries, neighbours] nearest_rows)
    <int64[1] count = {{{_NEIGHBOUR_COUNT}}}>
{{
    scores = Gemm<transB = 1>(query_vectors, row_vectors)
    top_scores, nearest_rows = TopK(scores, count)
}}
"""


class GpuVectorIndex(VectorIndex):
    """The mask is applied after the search. If it leaves too few rows, the CPU searches again."""

    def __init__(self, index: VectorIndex, device: SessionDevice = "cuda") -> None:
        super().__init__(index.faiss_index)
        row_count = index.faiss_index.ntotal
        vectors = np.empty((row_count, index.faiss_index.d), np.float16)
        for start in range(0, row_count, _COPY_BATCH_SIZE):
            rows = np.arange(start, min(row_count, start + _COPY_BATCH_SIZE))
            vectors[rows] = index.get_vectors(rows)
        model = onnx.parser.parse_model(_SEARCH_MODEL)
        session = run_on_gpu_thread(lambda: create_session(model, device))
        row_vectors = run_on_gpu_thread(lambda: OrtValue.ortvalue_from_numpy(vectors, device))

        def search_batch(queries: Sequence[FloatArray]) -> list[IntArray]:
            inputs = {"query_vectors": np.array(queries, np.float16), "row_vectors": row_vectors}
            return list(session.run(None, inputs)[0])

        self._batcher = Batcher(search_batch)

    def search_nearest(
        self, vector: FloatArray, count: int, candidate_mask: BoolArray | None = None
    ) -> IntArray:
        (rows,) = self._batcher([vector])
        rows = rows if candidate_mask is None else rows[candidate_mask[rows]]
        if len(rows) >= count:
            return rows[:count]
        return super().search_nearest(vector, count, candidate_mask)
