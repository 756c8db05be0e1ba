"""The vectors of a forum's texts, at a quarter of their fp32 size."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from medroute_core.inference.encoder import EncodeTexts
from medroute_core.system.arrays import FloatArray, QuantizedVectors

_ENCODING_BLOCK_SIZE = 100_000


class TextVectors(Mapping[str, FloatArray]):
    """Encodes `texts` in blocks and stores them in int8. The empty text maps to a zero vector."""

    def __init__(self, texts: Collection[str], encode: EncodeTexts, description: str) -> None:
        sorted_texts = sorted({"", *texts})
        self._row_by_text = {text: row for row, text in enumerate(sorted_texts)}

        def iter_blocks() -> Iterator[FloatArray]:
            for start in range(1, max(2, len(sorted_texts)), _ENCODING_BLOCK_SIZE):
                vectors = encode(sorted_texts[start : start + _ENCODING_BLOCK_SIZE], description)
                if start == 1:
                    yield np.zeros((1, vectors.shape[1]), np.float32)
                yield vectors

        self._vectors = QuantizedVectors.from_blocks(iter_blocks())

    def __getitem__(self, text: str) -> FloatArray:
        row = self._row_by_text[text]
        return np.asarray(self._vectors.codes[row] * self._vectors.scales[row])

    def __iter__(self) -> Iterator[str]:
        return iter(self._row_by_text)

    def __len__(self) -> int:
        return len(self._row_by_text)
