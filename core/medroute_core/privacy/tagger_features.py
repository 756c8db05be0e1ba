"""The tokens and hashed features that the name tagger reads, in training and in serving."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from zlib import crc32

import numpy as np

from medroute_core.privacy.lexicon import classify_word
from medroute_core.system.arrays import IntArray
from medroute_core.text.characters import HAN_RANGE, is_chinese
from medroute_core.text.word_frequency import get_zipf_frequency

LABELS = ("other", "name", "address")
BUCKET_COUNT = 2**16
FEATURE_COUNT = 16
"""The word, 4 features of its form, 3 affixes, then character trigrams. Bucket 0 is padding."""

_TOKEN = re.compile(rf"[^\S\n]*+(?:[^\W\d_{HAN_RANGE}]+|\d+|[{HAN_RANGE}]+|\S|\n)")
_MAX_SHAPE_CHARACTERS = 20
_MIN_WORD_FEATURE_BAND = 6
_TOKEN_CACHE_SIZE = 50_000


def extract_features(text: str) -> tuple[list[str], IntArray]:
    """Return the tokens of `text`, each with its leading spaces, and a row of buckets for each."""
    tokens: list[str] = _TOKEN.findall(text)
    if text.isascii():
        rows = list(map(_hash_word, tokens))
    else:
        pairs = [pair for token in tokens for pair in _iter_token_features(token)]
        tokens, rows = [token for token, _ in pairs], [row for _, row in pairs]
    return tokens, np.frombuffer(b"".join(rows), np.int32).reshape(-1, FEATURE_COUNT)


def _iter_token_features(token: str) -> Iterator[tuple[str, bytes]]:
    """Split a run of Chinese into characters, which carry the features of their jieba word."""
    if not is_chinese(token[-1]):
        yield token, _hash_word(token)
        return
    import rjieba  # Imported lazily: an English forum never needs its dictionary.

    characters = token.lstrip()
    spaces = token.removesuffix(characters)
    for word, part_of_speech in rjieba.tag(characters, False):
        for character, row in zip(word, _hash_chinese_word(word, part_of_speech), strict=True):
            yield spaces + character, row
            spaces = ""


@lru_cache(_TOKEN_CACHE_SIZE)
def _hash_word(token: str) -> bytes:
    word = token.strip()[:_MAX_SHAPE_CHARACTERS] or "\n"
    letters = unicodedata.normalize("NFKD", word.lower())
    folded = "".join(character for character in letters if not unicodedata.combining(character))
    if word.isdigit():
        folded = "0" * len(word)
    categories = (unicodedata.category(character) for character in word)
    shape = "".join(category for category, _ in groupby(categories))
    zipf = round(2 * get_zipf_frequency(word.lower()))
    padded = f"<{folded}>"
    return _hash_features(
        # A rare word has no feature of its own, which would only add hash collisions.
        f"word {folded}" if zipf >= _MIN_WORD_FEATURE_BAND else "rare word",
        f"shape {shape} {token[0] != word[0]} {word.isascii()}",
        f"class {classify_word(word)} {shape}",
        f"shape and zipf {shape} {zipf}",
        f"shape and length {shape} {min(len(word), 12)}",
        f"suffix {padded[-3:]}",
        f"suffix {padded[-5:]}",
        f"prefix {padded[:5]}",
        *(padded[start : start + 3] for start in range(len(padded) - 3)),
    )


@lru_cache(_TOKEN_CACHE_SIZE)
def _hash_chinese_word(word: str, part_of_speech: str) -> list[bytes]:
    zipf = round(get_zipf_frequency(word))
    return [
        _hash_features(
            f"word {word}" if zipf else "rare chinese word",
            f"character {character}",
            f"position {index} {len(word)}",
            f"part of speech {part_of_speech} {index}",
            f"chinese zipf {zipf} {len(word)}",
        )
        for index, character in enumerate(word)
    ]


def _hash_features(*features: str) -> bytes:
    buckets = [
        1 + crc32(feature.encode(errors="replace")) % (BUCKET_COUNT - 1) for feature in features
    ]
    return np.array((buckets + [0] * FEATURE_COUNT)[:FEATURE_COUNT], np.int32).tobytes()
