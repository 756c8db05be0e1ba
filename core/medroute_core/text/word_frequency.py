"""Word frequencies in English and Chinese."""

import math
from functools import cache
from itertools import chain

import numpy as np

from medroute_core.system.arrays import FloatArray, IntArray
from medroute_core.text.characters import is_chinese


def get_zipf_frequency(word: str) -> float:
    """Return 7 for "the", 3 for one occurrence per million words, and 0 for an unknown word."""
    language, list_name = ("zh", "small") if is_chinese(word) else ("en", "large")
    hashes, frequencies = _load_frequency_table(language, list_name)
    word_hash = hash(word)
    index = min(int(hashes.searchsorted(word_hash)), len(hashes) - 1)
    return float(frequencies[index]) if hashes.item(index) == word_hash else 0


@cache
def _load_frequency_table(language: str, list_name: str) -> tuple[IntArray, FloatArray]:
    """Return sorted word hashes and Zipf frequencies. wordfreq's dict takes 35 MB per process."""
    import wordfreq  # Slow to import, and most commands parse no question.

    bands = wordfreq.read_cBpack(wordfreq.available_languages(list_name)[language])
    hashes = np.fromiter(map(hash, chain.from_iterable(bands)), np.int64)
    band_frequencies = [9 + math.log10(wordfreq.cB_to_freq(-index)) for index in range(len(bands))]
    order = hashes.argsort()
    return hashes[order], np.repeat(band_frequencies, [len(band) for band in bands])[order]
