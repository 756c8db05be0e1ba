"""Runs the text classifier, which flags a query or an answer."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from medroute_core.inference.onnx_graph import OnnxGraph
from medroute_core.inference.token_network import load_token_network
from medroute_core.inference.tokenization import TextTokenizer, TokenizedText, load_tokenizer
from medroute_core.schemas.api import UrgentReason
from medroute_core.schemas.device import Device
from medroute_core.schemas.model_manifest import (
    CLASSIFIER_DIRECTORY,
    GATE_DIRECTORY,
    INT8_ENCODER_FILE,
    ClassifierFlag,
    ClassifierSpec,
)
from medroute_core.system.arrays import FloatArray
from medroute_core.text.language import identify_language

_CHUNK_OVERLAP_TOKENS = 24

type Chunks = list[TokenizedText]


class Classification(NamedTuple):
    flags: set[ClassifierFlag]
    urgent_reason: UrgentReason | None


class TextClassifier:
    def __init__(self, model_directory: Path, spec: ClassifierSpec, device: Device = "cpu") -> None:
        directory = model_directory / CLASSIFIER_DIRECTORY
        self._spec = spec
        self._tokenizer = TextTokenizer(
            load_tokenizer(directory), spec.encoder, _CHUNK_OVERLAP_TOKENS
        )
        self._run_network = load_token_network(
            directory / INT8_ENCODER_FILE, self._tokenizer, device
        )
        self._gate: OnnxGraph | None = None
        if spec.gate_threshold is not None:
            self._gate = OnnxGraph(directory / GATE_DIRECTORY / INT8_ENCODER_FILE)

    def tokenize_text(self, text: str) -> Chunks:
        """Return all of `text`, so that no part is skipped."""
        return self._tokenizer.tokenize_in_chunks(text)

    def can_read(self, text: str, chunks: Chunks) -> bool:
        return chunks[0].readable and (
            self._spec.is_multilingual or identify_language(text) == "english"
        )

    def is_clearly_harmless(self, text: str) -> bool:
        """Return whether `text` is readable and the gate rules out the `urgent` flag."""
        if (threshold := self._spec.gate_threshold) is None:
            return False
        chunks = self.tokenize_text(text)
        return self.compute_gate_logit(chunks) < threshold and self.can_read(text, chunks)

    def compute_gate_logit(self, chunks: Chunks) -> float:
        assert self._gate
        inputs = (self._tokenizer.pad_rows([chunk.ids]) for chunk in chunks)
        return float(np.max([self._gate(**chunk_inputs) for chunk_inputs in inputs]))

    def compute_logits(self, chunks: Chunks) -> FloatArray:
        """Return one row of logits for each of `chunks`."""
        return self._run_network([chunk.ids for chunk in chunks])

    def classify_chunks(self, chunks: Chunks) -> Classification:
        thresholds = self._spec.thresholds
        flag_logits, reason_logits = np.hsplit(self.compute_logits(chunks), [len(thresholds)])
        logits_by_flag = dict(zip(thresholds, flag_logits.T, strict=True))
        flags = {
            flag for flag, logits in logits_by_flag.items() if logits.max() >= thresholds[flag]
        }
        if len(flag_logits) > 1:
            flags.discard("bare_topic")  # The last chunk can be a fragment.
        if "urgent" not in flags:
            return Classification(flags, None)
        reason_index = reason_logits[logits_by_flag["urgent"].argmax()].argmax()
        return Classification(flags, self._spec.urgent_reasons[reason_index])
