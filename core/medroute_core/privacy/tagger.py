"""Finds names and street addresses with a small named-entity model, in English and Chinese."""

from collections.abc import Iterator
from functools import cache
from itertools import accumulate, groupby
from pathlib import Path

import numpy as np

from medroute_core.inference.onnx_graph import OnnxGraph
from medroute_core.privacy.contacts import CRISIS_LINE_TERM
from medroute_core.privacy.lexicon import classify_word
from medroute_core.privacy.spans import PersonalDataSpan
from medroute_core.privacy.tagger_features import LABELS, extract_features
from medroute_core.system.arrays import IntArray

TAGGER_PATH = Path(__file__).with_name("tagger.onnx")

_WINDOW_TOKENS, _CONTEXT_TOKENS = 80, 20
"""A long text is tagged in windows, because the model was trained on short ones."""
_MAX_NUMBER_FRACTION = 0.7
_MIN_PEAK_PROBABILITY = 0.8
"""A span is a run of tokens with a probability over 0.5, in which one token reaches this."""


def find_names_and_addresses(text: str) -> Iterator[PersonalDataSpan]:
    tokens, features = extract_features(text)
    if not tokens:
        return
    logits = np.concatenate(
        [_tag_window(features, start) for start in range(0, len(tokens), _WINDOW_TOKENS)]
    )
    log_odds = np.logaddexp(logits[:, 1], logits[:, 2]) - logits[:, 0]
    min_peak_log_odds = np.log(_MIN_PEAK_PROBABILITY / (1 - _MIN_PEAK_PROBABILITY))
    if log_odds.max() < min_peak_log_odds:
        return
    offsets = [0, *accumulate(map(len, tokens))]
    labels = np.where(log_odds > 0, 1 + logits[:, 1:].argmax(axis=1), 0).tolist()
    for label, group in groupby(range(len(tokens)), labels.__getitem__):
        indices = [index for index in group if tokens[index][-1].isalnum()]
        if not (label and indices) or log_odds[indices].max() < min_peak_log_odds:
            continue
        start = offsets[indices[0] + 1] - len(tokens[indices[0]].lstrip())
        words = [tokens[index].strip() for index in indices]
        if LABELS[label] == "name" and _can_be_name(words):
            yield PersonalDataSpan(start, offsets[indices[-1] + 1], "name")
        elif LABELS[label] == "address" and _can_be_address(words):
            yield PersonalDataSpan(start, offsets[indices[-1] + 1], "address")


def _can_be_name(words: list[str]) -> bool:
    word_classes = list(map(classify_word, words))
    is_lowercase_prose = set(word_classes) == {"ordinary"} and words[0].islower()
    is_crisis_line = CRISIS_LINE_TERM.fullmatch(" ".join(words).lower())
    return word_classes[0] != "drug" and not is_lowercase_prose and not is_crisis_line


def _can_be_address(words: list[str]) -> bool:
    """Reject a series of numbers, because masking readings would change a question."""
    number_count = sum(word[-1].isdigit() for word in words)
    return len(words) > 1 and number_count <= _MAX_NUMBER_FRACTION * len(words)


def _tag_window(features: IntArray, start: int) -> np.ndarray:
    context_start = max(0, start - _CONTEXT_TOKENS)
    window = features[context_start : start + _WINDOW_TOKENS + _CONTEXT_TOKENS]
    logits: np.ndarray = _load_graph()(features=window[None])[0]
    return logits[start - context_start :][:_WINDOW_TOKENS]


@cache
def _load_graph() -> OnnxGraph:
    return OnnxGraph(TAGGER_PATH)
