"""Encodes a text from a table of token vectors, without a transformer."""

import math
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from medroute_core.errors import ModelError
from medroute_core.inference.encoder import Encoder
from medroute_core.inference.tokenization import TokenIdRows
from medroute_core.schemas.model_manifest import EncoderSpec
from medroute_core.system.arrays import FloatArray


class StaticWeights(NamedTuple):
    token_codes: NDArray[np.int8]
    token_scales: FloatArray
    hidden_weights: FloatArray
    hidden_bias: FloatArray
    output_weights: FloatArray
    output_bias: FloatArray

    def write_directory(self, directory: Path) -> None:
        directory.mkdir()
        for name, array in self._asdict().items():
            np.save(directory / f"{name}.npy", array, allow_pickle=False)

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Memory-map the arrays, so that processes share one copy."""
        try:
            return cls(
                *(np.asarray(np.load(directory / f"{name}.npy", "r")) for name in cls._fields)
            )
        except (OSError, ValueError, EOFError) as error:
            raise ModelError(f"{directory}: missing or corrupt") from error


class StaticEncoder(Encoder):
    """Applies a residual MLP to the normalized sum of a text's token vectors."""

    def __init__(self, tokenizer: Tokenizer, spec: EncoderSpec, weights: StaticWeights) -> None:
        super().__init__(tokenizer, spec)
        self.weights = weights

    def encode_tokens(self, rows: TokenIdRows) -> FloatArray:
        return np.array([self._encode_row(np.array(row, np.intp)) for row in rows])

    def _encode_row(self, token_ids: NDArray[np.intp]) -> FloatArray:
        weights = self.weights
        token_sum = weights.token_scales[token_ids] @ weights.token_codes[token_ids].astype("f4")
        pooled = _normalize_vector(token_sum)
        hidden = np.maximum(weights.hidden_weights @ pooled + weights.hidden_bias, 0)
        return _normalize_vector(pooled + weights.output_weights @ hidden + weights.output_bias)


def _normalize_vector(vector: FloatArray) -> FloatArray:
    return vector / (math.sqrt(vector @ vector) or 1)
