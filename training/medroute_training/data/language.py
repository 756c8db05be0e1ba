"""Detect a forum's language, to select the pretrained models."""

from collections import Counter
from collections.abc import Sequence

import py3langid

from medroute_core.system.arrays import sample_evenly
from medroute_core.text.language import Language

_LANGUAGE_BY_CODE: dict[str, Language] = {
    "en": "english",
    "zh": "chinese",
    "wuu": "chinese",
    "yue": "chinese",
}
_MIN_DOMINANT_FRACTION = 0.95
_MAX_SAMPLE_TEXTS = 2000
_PREFIX_LENGTH = 300


def detect_language(texts: Sequence[str]) -> Language:
    """Return the dominant language of `texts`, or "other" (a multilingual encoder) for a mix."""
    fractions = measure_language_fractions(texts)
    dominant = (name for name, fraction in fractions.items() if fraction >= _MIN_DOMINANT_FRACTION)
    return next(dominant, "other")


def measure_language_fractions(texts: Sequence[str]) -> dict[Language, float]:
    byte_counts: Counter[Language] = Counter()
    for text in sample_evenly(texts, _MAX_SAMPLE_TEXTS):
        prefix = text[:_PREFIX_LENGTH]
        code = py3langid.classify(prefix)[0]
        # Long texts are classified more reliably, and UTF-8 bytes weight scripts about equally.
        byte_counts[_LANGUAGE_BY_CODE.get(code, "other")] += len(prefix.encode())
    return {language: count / byte_counts.total() for language, count in byte_counts.items()}
