"""Whether a word is a drug name or an ordinary English word. `pretraining/` writes the table."""

from functools import cache
from pathlib import Path
from typing import Literal
from zlib import crc32

import numpy as np

from medroute_core.system.arrays import IntArray

LEXICON_PATH = Path(__file__).with_name("lexicon.npz")
"""For each class, the sorted hashes of its words. No common personal name is among them."""

type WordClass = Literal["drug", "ordinary", "unknown"]


def hash_word(word: str) -> int:
    return crc32(word.lower().encode(errors="replace"))


def classify_word(word: str) -> WordClass:
    word_hash = np.uint32(hash_word(word))
    for word_class, hashes in _load_lexicon().items():
        if hashes[min(int(hashes.searchsorted(word_hash)), len(hashes) - 1)] == word_hash:
            return word_class
    return "unknown"


@cache
def _load_lexicon() -> dict[WordClass, IntArray]:
    with np.load(LEXICON_PATH) as arrays:
        return {"drug": arrays["drug"], "ordinary": arrays["ordinary"]}
