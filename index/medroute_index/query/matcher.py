"""Gives a verdict to each answered question that is retrieved for a query."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from medroute_core.inference.vector_index import VectorIndex
from medroute_core.matching.model import MatchingModel
from medroute_core.matching.verdicts import NEIGHBOUR_COUNT, Candidate, VerdictPolicy
from medroute_core.privacy.masker import MaskedText
from medroute_core.schemas.api import Caution, Marked, Match, SimilarRequest
from medroute_core.screening.screener import Screener
from medroute_core.system.arrays import FloatArray, IntArray, sample_evenly
from medroute_core.system.timing import time_stage
from medroute_core.text.completion import WordCompleter
from medroute_core.text.greetings import compute_fingerprint
from medroute_core.text.normalization import hash_question
from medroute_index.query.retrieval import Retriever

_CENTRE_SAMPLE_SIZE = 256

type FeedbackLookup = Callable[[bytes, bytes], Marked | None]
"""Returns the staff feedback on two questions, given their fingerprints."""


class MatchResult(NamedTuple):
    matches: list[Match]
    truncated: bool
    search_vector: FloatArray | None


class Matcher:
    def __init__(
        self,
        model: MatchingModel,
        question_index: VectorIndex,
        screener: Screener,
        completer: WordCompleter | None = None,
    ) -> None:
        self.model = model
        self.question_index = question_index
        self._completer = completer or WordCompleter.from_questions([])
        self._policy = VerdictPolicy(model, model.load_verifiers(), screener.screen_answer)

    @cached_property
    def search_centre(self) -> FloatArray:
        """The mean of the searched half of the question vectors."""
        rows = sample_evenly(np.arange(self.question_index.faiss_index.ntotal), _CENTRE_SAMPLE_SIZE)
        centre = self.question_index.get_vectors(rows).mean(axis=0)
        return np.asarray(centre[: self.model.search_dimension])

    def find_matches(
        self,
        request: SimilarRequest,
        masked_query: MaskedText,
        query_cautions: Sequence[Caution],
        retriever: Retriever,
        find_feedback: FeedbackLookup = lambda *_: None,
    ) -> MatchResult:
        """The archive is masked, so `masked_query` is what is compared with it."""
        verify, text = request.mode == "verify", masked_query.text
        with time_stage("encode"):
            query = self.model.encode_query(
                text if verify else self._completer.complete_query(text)
            )
        fingerprint = compute_fingerprint(request.query)
        vector = self.model.get_search_vector(query) if query.readable else None
        with time_stage("search"):
            hits = retriever.retrieve_hits(
                self.question_index,
                vector,
                max(request.top_k, NEIGHBOUR_COUNT) if verify else request.top_k,
                fingerprint,
                hash_question(request.query),
            )
        if not hits:
            return MatchResult([], query.truncated, vector)
        with time_stage("read"):
            questions = self.model.prepare_questions(
                [hit.answer.record.question for hit in hits], np.stack([hit.vector for hit in hits])
            )
            feedback = [find_feedback(fingerprint, hit.fingerprint) for hit in hits]
            candidates = [
                Candidate(
                    question,
                    hit.answer.record.answer,
                    hit.answer.is_self_contained,
                    staff_says_same=marked.kind == "same" if marked else None,
                    may_differ_under_mask=hit.fingerprint != fingerprint
                    and (hit.answer.record.has_uncertain_mask or not masked_query.is_certain),
                )
                for hit, question, marked in zip(hits, questions, feedback, strict=True)
            ]
        assessments = self._policy.assess_candidates(
            query, query_cautions, candidates, verify=verify
        )
        matches = [
            Match(
                consultation_id=record.consultation_id,
                doctor_id=record.doctor_id,
                asked_at=record.asked_at,
                question=record.question,
                answer=record.answer,
                answer_count=answer_count,
                score=assessment.score,
                verdict=assessment.verdict,
                duplicate=assessment.verdict == "duplicate",
                differences=assessment.differences,
                cautions=assessment.cautions,
                feedback=marked,
            )
            for (_, _, (record, *_), answer_count), assessment, marked in zip(
                hits, assessments, feedback, strict=True
            )
            if assessment.verdict
        ]
        matches.sort(key=lambda match: (not match.duplicate, -match.score))
        return MatchResult(matches[: request.top_k], query.truncated, vector)

    def find_neighbours(self, query_text: str) -> IntArray:
        vector = self.model.get_search_vector(self.model.encode_query(query_text))
        return self.question_index.search_nearest(vector, NEIGHBOUR_COUNT)
