"""Splits a question into the terms that can be compared exactly."""

import re
import string
import unicodedata
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import Stemmer

from medroute_core.text.characters import HAN_RANGE, WORD_PATTERN, is_chinese
from medroute_core.text.greetings import clean_question
from medroute_core.text.quantities import AGE, TIME, Quantity, iter_quantities
from medroute_core.text.word_frequency import get_zipf_frequency

MAX_PARSED_CHARACTERS = 2000

_STEMMER = Stemmer.Stemmer("english", 0)  # Thread-safe only without its cache.
_TOKEN = re.compile(rf"{WORD_PATTERN.pattern}|\S")
_WORD_CHARACTERS = frozenset(string.ascii_letters + string.digits)
_WHOLE_WORD = re.compile(rf"[^\W_{HAN_RANGE}]+(?:'[a-z]+)?")
_CLOSING_PUNCTUATION = "?!.。,~ "
_SYMBOL_CATEGORIES = ("So", "Sm")
_NGRAM_LENGTH, _CHINESE_NGRAM_LENGTH = 4, 2
_WORD_CACHE_SIZE = 20_000

type DrugNames = Mapping[str, str]
"""The canonical name for each lowercase drug name of one or two words."""
type TermKind = Literal["amount", "duration", "age", "drug", "symbol", "word"]

_KIND_BY_DIMENSION: dict[str, TermKind] = {TIME: "duration", AGE: "age"}


class Term(NamedTuple):
    text: str
    kind: TermKind
    key: str | Quantity
    """A quantity, a canonical drug name, a symbol or a word stem."""
    start: int
    """The offset in the question's `text`."""


class ParsedQuestion:
    def __init__(self, question: str, drug_names: DrugNames) -> None:
        self.text = clean_question(question)
        self._drug_names = drug_names
        # Lowercasing "İ" would lengthen the text, and shift the offsets.
        self._lowercase_text = self.text.replace("İ", "I").lower()

    @cached_property
    def canonical_tokens(self) -> list[str]:
        """Equal for the same text, whatever its case, spacing and closing punctuation."""
        return _TOKEN.findall(self._lowercase_text.rstrip(_CLOSING_PUNCTUATION))

    @cached_property
    def ngram_weights(self) -> dict[str, float]:
        """The character n-grams of the words, weighted by the words' rarity."""
        words = WORD_PATTERN.findall(self._lowercase_text, 0, MAX_PARSED_CHARACTERS)
        return dict(item for word in words for item in _weigh_ngrams(word))

    @cached_property
    def terms(self) -> list[Term]:
        terms: list[Term] = []
        offset = 0
        text = self._lowercase_text[:MAX_PARSED_CHARACTERS]
        for quantity, start, end in iter_quantities(text):
            terms += self._iter_word_terms(offset, start)
            kind = _KIND_BY_DIMENSION.get(quantity.dimension, "amount")
            terms.append(Term(self.text[start:end], kind, quantity, start))
            offset = end
        return [*terms, *self._iter_word_terms(offset, len(text))]

    def get_whole_words(self, term: Term) -> str:
        """Extend `term` to word boundaries: "HbA1c" is three terms, and parsing can cut a word."""
        text, start, end = self.text, term.start, term.start + len(term.text)
        if text[start] in _WORD_CHARACTERS:
            while start and text[start - 1] in _WORD_CHARACTERS:
                start -= 1
        if text[end - 1] in _WORD_CHARACTERS:
            while end < len(text) and text[end] in _WORD_CHARACTERS:
                end += 1
        return text[start:end]

    def contains_word(self, word: str) -> bool:
        """Search all the text for `word` or an inflection, even inside a term or past the last."""
        text, word = self._lowercase_text, word.lower()
        if is_chinese(word):
            return word in text
        stem = _STEMMER.stemWord(word)
        prefix = stem[:-1] or stem  # The stemmer may replace the last letter: "itchy", "itchi".
        start = -1
        while (start := text.find(prefix, start + 1)) >= 0:
            is_word_start = not (start and text[start - 1] in _WORD_CHARACTERS)
            token = is_word_start and _WHOLE_WORD.match(text, start)
            if token and _STEMMER.stemWord(token[0]) == stem:
                return True
        return False

    def _iter_word_terms(self, start: int, end: int) -> Iterator[Term]:
        tokens = list(_TOKEN.finditer(self._lowercase_text, start, end))
        consumed = start
        for token, next_token in zip(tokens, [*tokens[1:], None], strict=False):
            word, offset = token[0], token.start()
            text = self.text[offset : token.end()]
            if offset < consumed:
                continue
            if next_token and (drug := self._drug_names.get(f"{word} {next_token[0]}")):
                consumed = next_token.end()
                yield Term(self.text[offset:consumed], "drug", drug, offset)
            elif drug := self._drug_names.get(word):
                yield Term(text, "drug", drug, offset)
            elif is_chinese(word):
                import rjieba  # Imported lazily: an English forum never needs its dictionary.

                for segment in rjieba.cut(word):
                    yield Term(segment, "word", segment, offset)
                    offset += len(segment)
            elif word[0].isalnum():
                yield Term(text, "word", _STEMMER.stemWord(word), offset)
            elif unicodedata.category(word) in _SYMBOL_CATEGORIES:
                yield Term(text, "symbol", word, offset)


@lru_cache(_WORD_CACHE_SIZE)
def _weigh_ngrams(word: str) -> list[tuple[str, float]]:
    """N-grams also match inflections and typos. A word's weight is divided among its n-grams."""
    if is_chinese(word):
        starts = range(max(1, len(word) - _CHINESE_NGRAM_LENGTH + 1))
        return [(word[start : start + _CHINESE_NGRAM_LENGTH], 1) for start in starts]
    weight = min(max(7 - get_zipf_frequency(word), 0.1), 4) ** 2
    padded = f" {word} "
    starts = range(max(1, len(padded) - _NGRAM_LENGTH + 1))
    return [(padded[start : start + _NGRAM_LENGTH], weight / len(starts)) for start in starts]
