"""Combines similarity, exact checks, the verifier and staff feedback into verdicts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from medroute_core.matching.exact_checks import cites_unstated_weight, compare_terms
from medroute_core.matching.similarity import (
    EncodedQuestion,
    SimilarityModel,
    compute_ranking_scores,
    predict_probabilities,
)
from medroute_core.matching.verifier import Verifier, verify_pair
from medroute_core.schemas.api import Caution, Differences, MatchVerdict
from medroute_core.system.timing import time_stage
from medroute_core.text.language import Language

NEIGHBOUR_COUNT = 10
"""The nearest questions that can be duplicates, so that `needs_doctor` is independent of top_k."""
MIN_LIKELY_PROBABILITY = 0.75
_MIN_RELATED_COSINE = 0.3
"""Relative to the baseline, like the first pair feature."""
_MIN_VERIFIED_COSINE = 0.6
_MAX_VERIFIED_CANDIDATES = 3


@dataclass(frozen=True)
class Candidate:
    question: EncodedQuestion
    answer: str
    is_self_contained: bool = True
    staff_says_same: bool | None = None
    """None if staff have not marked this pair."""
    may_differ_under_mask: bool = False
    """The unmasked questions differ, and a masked word of either could be a clinical fact."""


@dataclass
class Assessment:
    score: float
    verdict: MatchVerdict | None
    """None for an unrelated candidate."""
    is_equivalent: bool
    """The candidate asks exactly what the query asks. Its answer may still not hold."""
    needs_verification: bool
    differences: Differences
    cautions: list[Caution] = field(default_factory=list)


class VerdictPolicy:
    def __init__(
        self,
        model: SimilarityModel,
        verifiers: Mapping[Language, Verifier],
        screen_answer: Callable[[str, str], list[Caution]],
    ) -> None:
        self._model, self._verifiers, self._screen_answer = model, verifiers, screen_answer

    def assess_candidates(
        self,
        query: EncodedQuestion,
        query_cautions: Sequence[Caution],
        candidates: Sequence[Candidate],
        *,
        verify: bool = True,
    ) -> list[Assessment]:
        """Return one assessment for each of `candidates`, which are in the order of retrieval.

        Without `verify`, no verdict is `duplicate`.
        """
        with time_stage("score"):
            pairs = [(query, candidate.question) for candidate in candidates]
            features = self._model.compute_features(pairs)
            scores = compute_ranking_scores(features)
            probabilities = predict_probabilities(features, self._model.spec.pair_scorer)
            rows = zip(candidates, features[:, 0], scores, probabilities, strict=True)
            assessments = [_assess_similarity(query, *row) for row in rows]
        for assessment in assessments:
            assessment.cautions += query_cautions
        if not verify:
            return assessments
        for assessment in assessments[NEIGHBOUR_COUNT:]:
            assessment.needs_verification = False
        ranked = sorted(zip(candidates, assessments, strict=True), key=lambda pair: -pair[1].score)

        with time_stage("verify"):
            for candidate, assessment in ranked:
                self._check_answer(candidate, assessment)
            verifiable = [
                (candidate, assessment)
                for candidate, assessment in ranked
                if assessment.needs_verification and not assessment.cautions
            ]
            for candidate, assessment in verifiable[:_MAX_VERIFIED_CANDIDATES]:
                if any(other.verdict == "duplicate" for other in assessments):
                    break
                self._verify_candidate(query, candidate, assessment)
                self._check_answer(candidate, assessment)
        return assessments

    def _verify_candidate(
        self, query: EncodedQuestion, candidate: Candidate, assessment: Assessment
    ) -> None:
        caution = verify_pair(self._verifiers, query.parsed.text, candidate.question.parsed.text)
        if caution:
            assessment.cautions.append(caution)
        else:
            assessment.is_equivalent, assessment.verdict = True, "likely"

    def _check_answer(self, candidate: Candidate, assessment: Assessment) -> None:
        """Make an equivalent candidate a duplicate if its answer holds for another patient."""
        if not assessment.is_equivalent or assessment.cautions:
            return
        question = candidate.question.parsed
        if cites_unstated_weight(question, candidate.answer):
            assessment.cautions.append("personal_answer")
        else:
            assessment.cautions += self._screen_answer(question.text, candidate.answer)
        if not assessment.cautions:
            assessment.verdict = "duplicate"


def _assess_similarity(
    query: EncodedQuestion, candidate: Candidate, cosine: float, score: float, probability: float
) -> Assessment:
    """Return an assessment of at most `likely`, without running the verifier."""
    match = candidate.question.parsed
    is_same_text = query.parsed.canonical_tokens == match.canonical_tokens
    is_equivalent = is_same_text if candidate.staff_says_same is None else candidate.staff_says_same
    conflicts, differences = compare_terms(query.parsed, match)
    cautions: list[Caution] = [] if is_equivalent else conflicts
    if candidate.staff_says_same is False:
        cautions.append("marked_different")

    verdict: MatchVerdict | None = "related" if cosine >= _MIN_RELATED_COSINE else None
    if is_equivalent or (verdict and probability >= MIN_LIKELY_PROBABILITY and not cautions):
        verdict = "likely"
    if candidate.may_differ_under_mask and not candidate.staff_says_same:
        cautions.append("masked_detail")
    if not candidate.is_self_contained:
        cautions.append("later_facts")
    is_close = verdict == "likely" or cosine >= _MIN_VERIFIED_COSINE
    return Assessment(
        score=1 if is_same_text else float(score),
        verdict=verdict,
        is_equivalent=is_equivalent,
        needs_verification=bool(is_close and not is_equivalent),
        differences=differences,
        cautions=cautions,
    )
