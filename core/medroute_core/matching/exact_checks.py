"""Compares the facts that a model reads poorly: numbers, units, ages, drug names and symbols."""

from collections.abc import Sequence
from typing import NamedTuple

from medroute_core.matching.differences import select_differences
from medroute_core.matching.terms import ParsedQuestion, Term, TermKind
from medroute_core.schemas.api import Caution, Differences
from medroute_core.text.quantities import Quantity

_CAUTION_BY_KIND: dict[TermKind, Caution] = {
    "amount": "amount",
    "duration": "duration",
    "age": "age",
    "drug": "drug",
    "symbol": "detail",
}
_MAX_COMPARED_QUANTITIES = 40
"""The comparison is quadratic, so later quantities count as different."""
_MIN_BODY_WEIGHT_UNIT_GRAMS = 450


class TermComparison(NamedTuple):
    conflicts: list[Caution]
    differences: Differences


def compare_terms(query: ParsedQuestion, match: ParsedQuestion) -> TermComparison:
    """A conflict is a kind of fact for which each question states a value that the other lacks."""
    query_terms = _find_unmatched_terms(query.terms, match.terms)
    match_terms = _find_unmatched_terms(match.terms, query.terms)
    query_kinds, match_kinds = (
        {term.kind for term in terms} for terms in (query_terms, match_terms)
    )
    conflicting_kinds = query_kinds & match_kinds
    if query_kinds | match_kinds == {"symbol"}:  # The verifier's vocabulary lacks most symbols.
        conflicting_kinds.add("symbol")
    return TermComparison(
        [caution for kind, caution in _CAUTION_BY_KIND.items() if kind in conflicting_kinds],
        Differences(
            query=select_differences(query_terms, conflicting_kinds, query, match),
            match=select_differences(match_terms, conflicting_kinds, match, query),
        ),
    )


def cites_unstated_weight(question: ParsedQuestion, answer: str) -> bool:
    """Return whether `answer` gives a body weight that `question` does not state."""
    answer_terms = _find_unmatched_terms(ParsedQuestion(answer, {}).terms, question.terms)
    return any(
        isinstance(term.key, Quantity)
        and term.key.dimension == "mass"
        and term.key.unit >= _MIN_BODY_WEIGHT_UNIT_GRAMS
        for term in answer_terms
    )


def _find_unmatched_terms(terms: Sequence[Term], other_terms: Sequence[Term]) -> list[Term]:
    keys = {term.key for term in other_terms}
    quantities = [term.key for term in other_terms if isinstance(term.key, Quantity)]
    del quantities[_MAX_COMPARED_QUANTITIES:]
    return [
        term
        for term in terms
        if term.key not in keys
        and not (isinstance(term.key, Quantity) and any(map(term.key.is_equivalent, quantities)))
    ]
