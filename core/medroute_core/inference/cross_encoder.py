"""Scores a pair of texts jointly, as the log-odds that they match."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from medroute_core.inference.gpu.graph import open_gpu_graph
from medroute_core.inference.onnx_graph import OnnxGraph
from medroute_core.inference.tokenization import (
    TextTokenizer,
    TokenizedText,
    batch_by_length,
    load_tokenizer,
)
from medroute_core.schemas.device import Device
from medroute_core.schemas.model_manifest import ENCODER_FILE, EncoderSpec
from medroute_core.system.arrays import BoolArray, FloatArray

_MAX_BATCH_TOKENS = 1024


class CrossEncoder(ABC):
    tokenizer: TextTokenizer

    @abstractmethod
    def score_tokens(self, rows: Sequence[TokenizedText]) -> FloatArray:
        """Return one logit for each tokenized pair."""

    def score_pairs(self, pairs: Sequence[tuple[str, str]]) -> tuple[FloatArray, BoolArray]:
        """Return each pair's logit, and a mask of the truncated pairs."""
        rows = [self.tokenizer.tokenize_text(*pair) for pair in pairs]
        logits = np.empty(len(rows), dtype=np.float32)
        for batch in batch_by_length([row.ids for row in rows], _MAX_BATCH_TOKENS):
            logits[batch] = self.score_tokens([rows[index] for index in batch])
        return logits, np.array([row.truncated for row in rows], dtype=bool)


class OnnxCrossEncoder(CrossEncoder):
    def __init__(self, directory: Path, spec: EncoderSpec, device: Device) -> None:
        self.tokenizer = TextTokenizer(load_tokenizer(directory), spec)
        path = directory / ENCODER_FILE
        self._graph = open_gpu_graph(path, device) or OnnxGraph(path, multithreaded=True)

    def score_tokens(self, rows: Sequence[TokenizedText]) -> FloatArray:
        return self._graph(**self.tokenizer.pad_pairs(rows))
