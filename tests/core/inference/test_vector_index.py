import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from medroute_core.inference.vector_index import MAX_EXACT_SEARCH_ROWS, VectorIndex
from medroute_core.system.arrays import normalize_rows


@given(st.integers(0, 150), st.floats(0, 1), st.integers(0, 99))
def test_search_equals_sorting_the_allowed_rows(row_count, allowed_fraction, seed):
    rng = np.random.default_rng(seed)
    vectors, query = rng.normal(size=(row_count, 8)).astype("f"), rng.normal(size=8).astype("f")
    candidate_mask = rng.random(row_count) < allowed_fraction
    expected = [row for row in np.argsort(-vectors @ query) if candidate_mask[row]][:20]
    index = VectorIndex.from_vectors(vectors)
    assert index.search_nearest(query, 20, candidate_mask).tolist() == expected


def test_an_empty_index_returns_no_rows():
    index = VectorIndex.from_vectors(np.zeros((0, 4), "f"))
    assert not index.search_nearest(np.ones(4, "f"), 5).size


@pytest.mark.parametrize("allowed_fraction", [1, 0.5, 0.01, 0.0003, 0])
def test_an_approximate_index_has_high_recall_under_any_mask(tmp_path, allowed_fraction):
    rng = np.random.default_rng(0)
    vectors = normalize_rows(rng.normal(size=(MAX_EXACT_SEARCH_ROWS + 1, 64)))
    VectorIndex.from_vectors(vectors).write_file(tmp_path / "index")
    assert (tmp_path / "index").stat().st_size < vectors.nbytes / 2
    index = VectorIndex.from_file(tmp_path / "index")
    candidate_mask = rng.random(len(vectors)) < allowed_fraction
    np.testing.assert_allclose(index.get_vectors(np.arange(len(vectors))), vectors, atol=0.003)
    hit_count = expected_count = 0
    for query in normalize_rows(rng.normal(size=(50, 64))):
        rows = index.search_nearest(query, 10, None if allowed_fraction == 1 else candidate_mask)
        expected = VectorIndex.build_exact(vectors).search_nearest(query, 10, candidate_mask)
        assert len(rows) == len(expected)
        assert candidate_mask[rows].all()
        hit_count += np.isin(rows, expected).sum()
        expected_count += len(expected)
    assert hit_count >= 0.97 * expected_count


def test_anisotropic_vectors_get_short_codes_and_keep_their_nearest_neighbour():
    rng = np.random.default_rng(0)
    axis_scales = 0.9 ** np.arange(64)
    points = normalize_rows(
        rng.normal(size=64) + axis_scales * rng.normal(size=(MAX_EXACT_SEARCH_ROWS + 51, 64))
    )
    vectors, queries = points[50:], points[:50]
    index = VectorIndex.from_vectors(vectors)
    assert index.faiss_index.base_index.sa_code_size() <= 8
    nearest_rows = (queries @ vectors.T).argmax(axis=1)
    for query, row in zip(queries, nearest_rows, strict=True):
        assert row in index.search_nearest(query, 10)
