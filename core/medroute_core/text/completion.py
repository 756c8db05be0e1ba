"""Completes the unfinished last word of a query, with the word that the forum uses most."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from medroute_core.system.arrays import IntArray, sample_evenly
from medroute_core.text.word_frequency import get_zipf_frequency

_WORD = re.compile("[a-z]{3,}")
_LAST_WORD = re.compile(r"(?<![\w'’])[A-Za-z]{3,}\Z")
_MAX_WORD_BYTES = 24
_MAX_COUNTED_QUESTIONS = 200_000
_MAX_FRAGMENT_ZIPF = 3.5
"""A more frequent word is taken as finished, even if the forum has never used it."""


@dataclass(frozen=True)
class WordCompleter:
    """Holds hashes and not words, so that a snapshot keeps no erased text."""

    hashes: IntArray
    """Sorted."""
    counts: IntArray

    @classmethod
    def from_questions(cls, questions: list[str]) -> Self:
        texts = sample_evenly(questions, _MAX_COUNTED_QUESTIONS)
        word_counts = Counter(chain.from_iterable(_WORD.findall(text.lower()) for text in texts))
        rows = sorted((crc32(word.encode()), count) for word, count in word_counts.items())
        return cls(*np.array([(0, 0), *rows], np.uint32).T.copy())

    @classmethod
    def from_file(cls, path: Path) -> Self:
        return cls(*np.load(path))

    def write_file(self, path: Path) -> None:
        np.save(path, np.stack([self.hashes, self.counts]))

    def complete_query(self, query: str) -> str:
        if not (match := _LAST_WORD.search(query, max(0, len(query) - _MAX_WORD_BYTES))):
            return query
        if get_zipf_frequency(fragment := match[0].lower()) > _MAX_FRAGMENT_ZIPF:
            return query
        words, word_hashes, ranks = _load_dictionary()
        start, end = words.searchsorted([fragment.encode(), f"{fragment}~".encode()])
        if start == end:
            return query
        candidate_hashes = word_hashes[start:end]
        indices = self.hashes.searchsorted(candidate_hashes).clip(max=len(self.hashes) - 1)
        counts = self.counts[indices] * (self.hashes[indices] == candidate_hashes)
        best_index = np.lexsort((-ranks[start:end], counts))[-1]
        return query + words.item(start + best_index).decode()[len(fragment) :]


@cache
def _load_dictionary() -> tuple[NDArray[np.bytes_], IntArray, IntArray]:
    """Return the sorted English words, their hashes and their frequency ranks."""
    import wordfreq  # Slow to import, and only suggestions need it.

    bands = wordfreq.read_cBpack(wordfreq.available_languages("large")["en"])
    words = [word.encode() for word in chain.from_iterable(bands) if _WORD.fullmatch(word)]
    word_array = np.array(words, f"S{_MAX_WORD_BYTES}")
    ranks = word_array.argsort().astype(np.int32)
    return word_array[ranks], np.fromiter(map(crc32, words), np.uint32)[ranks], ranks
