"""The strict cross-encoder that decides whether two questions entail each other."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from medroute_core.inference.gpu.graph import open_gpu_graph
from medroute_core.inference.onnx_graph import OnnxGraph
from medroute_core.inference.tokenization import TextTokenizer, load_tokenizer
from medroute_core.schemas.api import Caution
from medroute_core.schemas.device import Device
from medroute_core.schemas.model_manifest import INT8_ENCODER_FILE, VerifierSpec
from medroute_core.text.language import Language, identify_language


class Verifier:
    def __init__(self, directory: Path, spec: VerifierSpec, device: Device = "cpu") -> None:
        self.threshold = spec.threshold
        self._tokenizer = TextTokenizer(load_tokenizer(directory), spec.encoder)
        path = directory / INT8_ENCODER_FILE
        self._graph = open_gpu_graph(path, device) or OnnxGraph(path, multithreaded=True)

    def score_entailment(self, premise: str, hypothesis: str) -> float | None:
        """Return the log-odds of entailment, or None if the pair exceeds the token limit."""
        tokenized = self._tokenizer.tokenize_text(premise, hypothesis)
        if tokenized.truncated:
            return None
        return float(self._graph(input_ids=np.array([tokenized.ids]))[0])


def verify_pair(verifiers: Mapping[Language, Verifier], query: str, match: str) -> Caution | None:
    """Return None if each question entails the other, or else the reason."""
    language = identify_language(query)
    if language not in verifiers or identify_language(match) != language:
        return "unverified"
    verifier = verifiers[language]
    # The shorter question is the less likely to entail the other, so it is tried first.
    shorter, longer = sorted((query, match), key=len)
    for premise, hypothesis in ((shorter, longer), (longer, shorter)):
        log_odds = verifier.score_entailment(premise, hypothesis)
        if log_odds is None:
            return "too_long"
        if not log_odds >= verifier.threshold:  # Also rejects NaN.
            return "detail"
    return None
