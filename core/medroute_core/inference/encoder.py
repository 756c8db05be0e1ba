"""Encodes texts as unit vectors."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from tokenizers import Tokenizer

from medroute_core.inference.gpu.graph import GpuGraph, open_gpu_graph
from medroute_core.inference.onnx_graph import OnnxGraph
from medroute_core.inference.tokenization import (
    TextTokenizer,
    TokenIdRows,
    batch_by_length,
    load_tokenizer,
)
from medroute_core.schemas.device import Device
from medroute_core.schemas.model_manifest import ENCODER_FILE, INT8_ENCODER_FILE, EncoderSpec
from medroute_core.system.arrays import FloatArray, normalize_rows
from medroute_core.system.parallel import limit_to_one_thread, map_in_parallel
from medroute_core.system.progress import track_progress

log = logging.getLogger(__name__)

PROBE_TEXT = "My son has had a fever of 39 for two days and a rash on his chest. What should I do?"
MIN_INT8_COSINE = 0.97
_MAX_BATCH_TOKENS = 2048

type EncodeTokens = Callable[[TokenIdRows], FloatArray]
type EncodeTexts = Callable[[Sequence[str], str], FloatArray]
"""Takes texts and a progress bar description, and returns the texts' vectors."""


@dataclass(frozen=True)
class EncodedText:
    text: str
    vector: FloatArray
    truncated: bool
    readable: bool


class Encoder(ABC):
    """Tokenization and batching for a network that runs in ONNX Runtime or PyTorch."""

    def __init__(self, tokenizer: Tokenizer, spec: EncoderSpec) -> None:
        self.spec = spec
        self.tokenizer = TextTokenizer(tokenizer, spec)

    @abstractmethod
    def encode_tokens(self, rows: TokenIdRows) -> FloatArray:
        """Return one vector for each row of token ids."""

    def encode_text(self, text: str) -> EncodedText:
        tokenized = self.tokenizer.tokenize_text(text)
        vector = self.encode_tokens([tokenized.ids])[0]
        return EncodedText(text, vector, tokenized.truncated, tokenized.readable)

    def encode_texts(
        self, texts: Sequence[str], description: str | None = "Encoding"
    ) -> FloatArray:
        """Return one vector for each text. If `description` is None, show no progress bar."""
        row_by_text: dict[str, int] = {}
        rows = [row_by_text.setdefault(text, len(row_by_text)) for text in texts]
        vectors = np.empty((len(row_by_text), self.spec.width), dtype=np.float32)
        indexed_vectors: Iterable[tuple[int, FloatArray]] = self._iter_vectors(list(row_by_text))
        if description:
            indexed_vectors = track_progress(indexed_vectors, description, len(row_by_text))
        for row, vector in indexed_vectors:
            vectors[row] = vector
        return vectors[rows]

    def _iter_vectors(self, texts: list[str]) -> Iterator[tuple[int, FloatArray]]:
        """Yield each text's index and vector, in any order."""
        rows = [self.tokenizer.tokenize_text(text).ids for text in texts]
        for batch in batch_by_length(rows, _MAX_BATCH_TOKENS):
            vectors = self.encode_tokens([rows[index] for index in batch])
            yield from zip(batch, vectors, strict=True)


class OnnxEncoder(Encoder):
    """Runs in int8 on a CPU and fp16 on a GPU, or in fp32 if `PROBE_TEXT` encodes inaccurately."""

    def __init__(self, directory: Path, spec: EncoderSpec, device: Device) -> None:
        super().__init__(load_tokenizer(directory), spec)
        fp32_path = directory / ENCODER_FILE
        gpu_graph = open_gpu_graph(fp32_path, device)
        self.device: Literal["cpu", "cuda"] = "cuda" if gpu_graph else "cpu"
        self.precision: Literal["int8", "fp16", "fp32"] = "fp16" if gpu_graph else "int8"
        encode = self._load_fp16(directory, gpu_graph) if gpu_graph else self._load_int8(directory)
        if encode is None:
            self.precision = "fp32"
            encode = self._wrap_graph(gpu_graph or OnnxGraph(fp32_path, multithreaded=True))
        self._encode_tokens: EncodeTokens = encode

    def encode_tokens(self, rows: TokenIdRows) -> FloatArray:
        return self._encode_tokens(rows)

    def _load_int8(self, directory: Path) -> EncodeTokens | None:
        if not self.spec.int8_probe:
            return None
        encode = self._wrap_graph(OnnxGraph(directory / INT8_ENCODER_FILE, multithreaded=True))
        with limit_to_one_thread():
            probe_vector = encode([self.tokenizer.tokenize_text(PROBE_TEXT).ids])[0]
        if (cosine := probe_vector @ self.spec.int8_probe) >= MIN_INT8_COSINE:
            return encode
        log.info(
            "%s: the int8 probe's cosine on this CPU is %.3f, below %s; falling back to fp32.",
            directory,
            cosine,
            MIN_INT8_COSINE,
        )
        return None

    def _load_fp16(self, directory: Path, fp32_graph: GpuGraph) -> EncodeTokens | None:
        # Imported lazily, because it requires the gpu extra.
        from medroute_core.inference.gpu.cuda_graphs import capture_cuda_graphs

        encode_fp32 = self._wrap_graph(fp32_graph)
        path = directory / ENCODER_FILE
        encode = capture_cuda_graphs(path, self.tokenizer, encode_fp32, PROBE_TEXT)
        # In fp16, the norms deviate from 1 by enough to change scores.
        return (lambda rows: normalize_rows(encode(rows))) if encode else None

    def _wrap_graph(self, graph: OnnxGraph | GpuGraph) -> EncodeTokens:
        tokenizer = self.tokenizer  # Capturing `self` would create a reference cycle.
        return lambda rows: graph(**tokenizer.pad_rows(rows))

    def _iter_vectors(self, texts: list[str]) -> Iterator[tuple[int, FloatArray]]:
        if self.device == "cuda":
            return super()._iter_vectors(texts)
        # Batching is no faster on a CPU, and would make a vector depend on the rest of its batch.
        return enumerate(map_in_parallel(lambda text: self.encode_text(text).vector, texts))
