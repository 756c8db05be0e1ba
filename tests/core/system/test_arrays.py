import numpy as np
import pytest

from medroute_core.system.arrays import QuantizedVectors, normalize_rows


@pytest.mark.parametrize("dimension", [32, 384, 768])
def test_quantization_preserves_self_similarity_and_approximates_inner_products(dimension):
    vectors = normalize_rows(np.random.default_rng(dimension).normal(size=(200, dimension)))
    quantized = QuantizedVectors.from_blocks(np.array_split(vectors, 3))
    products = quantized.compute_inner_products(vectors, 0, len(vectors))
    np.testing.assert_allclose(products.diagonal(), 1, atol=1e-5)
    np.testing.assert_allclose(products, vectors @ vectors.T, atol=0.005)


def test_a_zero_vector_quantizes_to_zeros():
    quantized = QuantizedVectors.from_blocks([np.zeros((1, 4), np.float32)])
    assert quantized[:].tolist() == [[0, 0, 0, 0]]
