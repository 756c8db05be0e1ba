"""Detects an export whose answers are shifted relative to their questions."""

import math
import zlib
from collections import Counter
from heapq import heappush, heappushpop
from itertools import pairwise

from medroute_core.schemas.records import Consultation
from medroute_core.text.characters import WORD_PATTERN, is_chinese

_SAMPLE_SIZE = 1000
_MAX_TEXT_CHARACTERS = 1000
_MIN_COMPARISONS = 8
_MIN_STANDARD_SCORE = 2.5
_MAX_RATE_DROP = 0.15

type _Sample = tuple[int, str, str, str, str]
"""A priority, and the questions and answers of two adjacent rows whose questions differ."""


class AnswerFit:
    """Compares each sampled answer's word overlap with its own question and an adjacent row's."""

    def __init__(self) -> None:
        self._samples: list[_Sample] = []
        self._previous_row = ("", "")

    def add_consultation(self, consultation: Consultation) -> None:
        """Add the next consultation, in file order."""
        question = consultation.question[:_MAX_TEXT_CHARACTERS]
        row = (question, consultation.full_answer[:_MAX_TEXT_CHARACTERS])
        if self._previous_row[0] not in ("", question) and (row[1] or self._previous_row[1]):
            sample = (zlib.crc32(question.encode()), *self._previous_row, *row)
            is_full = len(self._samples) == _SAMPLE_SIZE
            (heappushpop if is_full else heappush)(self._samples, sample)
        self._previous_row = row

    @property
    def rate(self) -> float | None:
        """The fraction of comparisons that the own question wins, or None if there are too few."""
        return self._measure_rate()[0]

    def find_failure(self, previous_rate: float | None) -> str | None:
        """Return an error message if the answers are misaligned, and otherwise None."""
        rate, comparison_count = self._measure_rate()
        if rate is None:
            return None
        margin = _MIN_STANDARD_SCORE * 0.5 / math.sqrt(comparison_count)
        has_dropped = previous_rate is not None and (
            rate < previous_rate - max(_MAX_RATE_DROP, margin)
        )
        if not has_dropped and rate >= 0.5 - margin:
            return None
        baseline = f" (previously {previous_rate:.0%})" if has_dropped else ""
        return (
            f"only {rate:.0%} of the answers{baseline} match their own question better than an "
            "adjacent row's; check that the export's answer column is not shifted or sorted"
        )

    def _measure_rate(self) -> tuple[float | None, int]:
        """Return the lower win rate of the two offsets, and its number of comparisons."""
        term_sets = [list(map(_extract_terms, sample[1:])) for sample in self._samples]
        frequencies = Counter(term for sets in term_sets for term in set().union(*sets))
        weights = {term: math.log(len(term_sets) / count) for term, count in frequencies.items()}

        def score_overlap(answer: set[str], question: set[str]) -> float:
            overlap = math.fsum(weights[term] for term in answer & question)
            return overlap / math.sqrt(len(question) or 1)

        outcomes: tuple[list[bool], list[bool]] = ([], [])
        for question_1, answer_1, question_2, answer_2 in term_sets:
            margins = (
                score_overlap(answer_1, question_1) - score_overlap(answer_1, question_2),
                score_overlap(answer_2, question_2) - score_overlap(answer_2, question_1),
            )
            for wins, margin in zip(outcomes, margins, strict=True):
                if margin:
                    wins.append(margin > 0)
        rates = [
            (sum(wins) / len(wins), len(wins)) for wins in outcomes if len(wins) >= _MIN_COMPARISONS
        ]
        return min(rates) if rates else (None, 0)


def _extract_terms(text: str) -> set[str]:
    """Return word prefixes, which approximate stems, and bigrams of Chinese characters."""
    terms: set[str] = set()
    for word in WORD_PATTERN.findall(text.casefold()):
        terms.update(map("".join, pairwise(word)) if is_chinese(word) else [word[:6]])
    return terms
