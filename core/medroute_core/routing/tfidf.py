"""TF-IDF that needs no word segmenter, and stores hashes instead of words."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Any, Self
from zlib import crc32

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array

from medroute_core.schemas.api import MAX_QUERY_CHARACTERS
from medroute_core.system.arrays import FloatArray, IntArray
from medroute_core.text.normalization import normalize_text

MAX_TERMS = 2**18
_STEM_LENGTH = 5
# Thai, Lao, Burmese, Khmer, kana and Chinese are written without spaces: a character is a token.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[^\W\d_{_UNSPACED}]+|\d+|\S")


def count_terms(text: str) -> tuple[IntArray, IntArray]:
    """Return the sorted hashes of the tokens, bigrams and stems in `text`, and their counts."""
    tokens = _TOKEN.findall(normalize_text(text[:MAX_QUERY_CHARACTERS]))
    bigrams = [f"{first} {second}" for first, second in pairwise(tokens)]
    stems = [word[:_STEM_LENGTH] for word in tokens if len(word) > _STEM_LENGTH]
    counts = Counter(map(crc32, map(str.encode, tokens + bigrams + stems)))
    hashes = sorted(counts)
    return np.array(hashes, np.uint32), np.array(
        [counts[term_hash] for term_hash in hashes], np.int32
    )


@dataclass(frozen=True)
class TfidfModel:
    terms: IntArray
    """Sorted hashes."""
    idf: FloatArray

    @classmethod
    def fit_transform(cls, texts: Sequence[str]) -> tuple[Self, csr_array]:
        """Return the model fitted to `texts`, and their TF-IDF matrix."""
        hashes, counts, offsets = _concatenate_rows(map(count_terms, texts), np.uint32, np.int32)
        terms, document_counts = np.unique(hashes, return_counts=True)
        selected = np.sort(np.argsort(-document_counts, kind="stable")[:MAX_TERMS])
        idf = 1 + np.log((1 + len(texts)) / (1 + document_counts[selected]))
        model = cls(terms[selected], idf.astype(np.float32))
        rows = ((hashes[start:end], counts[start:end]) for start, end in pairwise(offsets))
        return model, model._build_matrix(rows)

    def transform_text(self, text: str) -> tuple[IntArray, FloatArray]:
        """Return the indices of the in-vocabulary terms and their unit-length weights."""
        return self._compute_weights(*count_terms(text))

    def transform_texts(self, texts: Sequence[str]) -> csr_array:
        """Return a row for each text and a column for each term."""
        return self._build_matrix(map(count_terms, texts))

    def _compute_weights(self, hashes: IntArray, counts: IntArray) -> tuple[IntArray, FloatArray]:
        indices = self.terms.searchsorted(hashes)
        in_vocabulary = self.terms.searchsorted(hashes, "right") > indices
        indices = indices[in_vocabulary]
        weights = (1 + np.log(counts[in_vocabulary], dtype=np.float32)) * self.idf[indices]
        return indices, weights / (math.sqrt(weights @ weights) or 1)

    def _build_matrix(self, term_counts: Iterable[tuple[IntArray, IntArray]]) -> csr_array:
        weighted_rows = starmap(self._compute_weights, term_counts)
        columns, weights, offsets = _concatenate_rows(weighted_rows, np.int32, np.float32)
        return csr_array((weights, columns, offsets), shape=(len(offsets) - 1, len(self.terms)))


def _concatenate_rows(
    rows: Iterable[tuple[NDArray[Any], NDArray[Any]]], key_type: DTypeLike, value_type: DTypeLike
) -> tuple[NDArray[Any], NDArray[Any], IntArray]:
    """Return the keys, values and row offsets. A list of arrays would use 3 times the memory."""
    keys, values, offsets = bytearray(), bytearray(), [0]
    for row_keys, row_values in rows:
        keys += row_keys.astype(key_type).data
        values += row_values.astype(value_type).data
        offsets.append(offsets[-1] + len(row_keys))
    return (
        np.frombuffer(keys, key_type),
        np.frombuffer(values, value_type),
        np.array(offsets, np.int32),
    )
