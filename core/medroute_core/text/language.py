"""Identifies the language of one query."""

from typing import Literal

from medroute_core.text.characters import WORD_PATTERN, is_chinese
from medroute_core.text.word_frequency import get_zipf_frequency

type Language = Literal["english", "chinese", "other"]

_MIN_HAN_FRACTION = 0.3
_KANA_START, _KANA_END = "\u3040", "\u30ff"
_MIN_COMMON_WORD_ZIPF = 4.0
_MIN_COMMON_WORD_FRACTION = 0.6
_MIN_LOG_LIKELIHOOD_RATIO = 12
"""Another language against English. Short English queries with medical terms reach about 10."""
_MAX_CHARACTERS = 1000


def identify_language(text: str) -> Language:
    """Return "english" unless there is clear evidence of another language."""
    text = text[:_MAX_CHARACTERS].lower()
    words = [word for word in WORD_PATTERN.findall(text) if word[0].isalpha() and len(word) > 1]
    han_count = sum(len(word) for word in words if is_chinese(word))
    if han_count > _MIN_HAN_FRACTION * sum(map(len, words)):
        has_kana = any(_KANA_START <= character <= _KANA_END for character in text)
        return "other" if has_kana else "chinese"
    common_count = sum(get_zipf_frequency(word) >= _MIN_COMMON_WORD_ZIPF for word in words)
    if common_count >= _MIN_COMMON_WORD_FRACTION * len(words) + 1 or not words:
        return "english"
    import py3langid  # Slow to load, and the common words identify most English queries.

    log_likelihoods = dict(py3langid.rank(text))
    ratio = max(log_likelihoods.values()) - log_likelihoods["en"]
    is_other = ratio > _MIN_LOG_LIKELIHOOD_RATIO and common_count < len(words)
    return "other" if is_other else "english"
