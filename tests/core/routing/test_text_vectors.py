from unittest.mock import patch
from zlib import crc32

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from medroute_core.routing import text_vectors
from medroute_core.system.arrays import normalize_rows


def encode_texts(texts, description=""):
    assert len(texts) <= 3
    rows = [np.random.default_rng(crc32(text.encode())).normal(size=16) for text in texts]
    return normalize_rows(np.reshape(rows, (-1, 16)))


@given(st.lists(st.text("abc", max_size=3)))
def test_each_text_has_its_own_vector_across_encoding_blocks(texts):
    with patch.object(text_vectors, "_ENCODING_BLOCK_SIZE", 3):
        vectors = text_vectors.TextVectors(texts, encode_texts, "")
    assert set(vectors) == {"", *texts}
    np.testing.assert_array_equal(vectors[""], np.zeros(16))
    for text in filter(None, texts):
        np.testing.assert_allclose(vectors[text], encode_texts([text])[0], atol=0.01)
