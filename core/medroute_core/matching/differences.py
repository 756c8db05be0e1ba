"""Selects the few words that show a reader how two questions differ."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from medroute_core.matching.terms import ParsedQuestion, Term, TermKind
from medroute_core.text.word_frequency import get_zipf_frequency

MAX_DIFFERENCES = 5

_CONFLICT_RANK, _FACT_RANK, _QUALIFIER_RANK = -3, -2, -1
"""They precede every other word, whose rank is its Zipf frequency."""
_UNKNOWN_WORD_RANK = 4.5
"""A word with no frequency is more often a typo than a clinical term."""
_MIN_FUNCTION_WORD_ZIPF = 6.0
_RANK_CACHE_SIZE = 20_000
_NON_WORD = re.compile(r"(?<=\[)[a-z]+\]|(?<=\w')s\b")
"""The inside of a mask's placeholder, or the possessive ending after a quantity."""

_QUALIFIERS = """
    no not never without don't doesn't didn't can't cannot isn't hasn't haven't won't
    before after left right high low pregnant pregnancy breastfeeding
    son daughter baby newborn toddler child boy girl man woman male female
    mother mum mom father dad wife husband
    不 没 没有 不能 无 饭前 饭后 左 右 怀孕 孕妇 孕期 哺乳 哺乳期
    儿子 女儿 宝宝 婴儿 孩子 老人 男 女 男孩 女孩 妈妈 母亲 爸爸 父亲 老婆 老公
"""
_FILLER_WORDS = """
    sorry apologies please thanks thank hello hi dear doctor doctors dr advice advise help
    question ask asking wonder wondering appreciate appreciated grateful kindly bother
    really actually basically honestly quite maybe perhaps probably anyway though although
    anyone anything something someone thing things bit lot tell told said says think thought
    want need going getting got does did doing am being should could would might must
    i'm i've i'd i'll it's that's what's there's he's she's they're why where which these those
    very much many even still well into here such own way ok okay
    请问 请教 你好 您好 谢谢 医生 大夫 不好意思 麻烦 一下 怎么 怎么办 什么 为什么 是不是 是否
    可以 需要 应该 知道 这样 这种 情况 感觉 有点 就是 但是 而且 然后 还有 吗 呢 啊 吧 呀
"""
_RANK_BY_WORD: dict[str, float | None] = {
    **dict.fromkeys(_FILLER_WORDS.split()),
    **dict.fromkeys(_QUALIFIERS.split(), _QUALIFIER_RANK),
}


def select_differences(
    unmatched_terms: Sequence[Term],
    conflicting_kinds: Collection[TermKind],
    question: ParsedQuestion,
    other_question: ParsedQuestion,
) -> list[str]:
    """Return up to `MAX_DIFFERENCES` whole words of `question` that `other_question` lacks.

    Quantities and drugs come first, then negations and who the patient is, then rare words.
    """
    ranked_terms = []
    for term in unmatched_terms:
        if term.kind != "word":
            rank = _CONFLICT_RANK if term.kind in conflicting_kinds else _FACT_RANK
            ranked_terms.append((float(rank), term.start, term))
        elif (word_rank := _rank_word(term.text)) is not None:
            ranked_terms.append((word_rank, term.start, term))
    ranked_terms.sort(key=lambda entry: entry[:2])

    texts: dict[str, str] = {}
    for _, start, term in ranked_terms:
        text = question.get_whole_words(term)
        if term.kind == "word" and (
            _NON_WORD.match(question.text, start) or other_question.contains_word(text)
        ):
            continue
        texts.setdefault(text.lower(), text)
        if len(texts) == MAX_DIFFERENCES:
            break
    return list(texts.values())


@lru_cache(_RANK_CACHE_SIZE)
def _rank_word(text: str) -> float | None:
    """Return None for a word that says nothing about the patient."""
    if (word := text.lower()) in _RANK_BY_WORD:
        return _RANK_BY_WORD[word]
    frequency = get_zipf_frequency(word)
    return None if frequency >= _MIN_FUNCTION_WORD_ZIPF else frequency or _UNKNOWN_WORD_RANK
