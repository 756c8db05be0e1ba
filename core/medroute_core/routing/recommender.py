"""Recommends doctors for a question: retrieval, scoring, calibration and evidence lookup."""

from collections.abc import Container
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from medroute_core.inference.encoder import EncodedText
from medroute_core.inference.vector_index import VectorIndex
from medroute_core.routing.model import RoutingModel
from medroute_core.routing.roster import Roster
from medroute_core.routing.signals import (
    CANDIDATE_COUNT,
    ROUTING_SIGNALS,
    calibrate_scores,
    compute_signals,
    compute_softmax_log_odds,
    to_weight_vector,
)
from medroute_core.schemas.api import RecommendedDoctor, RecommendRequest
from medroute_core.schemas.model_manifest import Weights
from medroute_core.system.arrays import BoolArray, FloatArray, IntArray
from medroute_core.system.timing import time_stage


@dataclass(frozen=True)
class Candidates:
    rows: IntArray
    """Roster rows, in retrieval order."""
    signals: FloatArray

    def compute_logits(self, weights: Weights) -> FloatArray:
        return np.asarray(self.signals @ to_weight_vector(weights))


@dataclass(frozen=True)
class Ranking:
    rows: IntArray
    """Roster rows, by descending score."""
    scores: FloatArray
    needs_triage: bool


class DoctorSelection(NamedTuple):
    doctors: list[RecommendedDoctor]
    needs_triage: bool
    truncated: bool
    vector: FloatArray
    """The query's routing vector."""


class Recommender:
    def __init__(self, model: RoutingModel, roster: Roster) -> None:
        self.model = model
        self.roster = roster
        self._weights = to_weight_vector(model.spec.weights)
        self._doctor_index = VectorIndex.build_exact(
            roster.compute_retrieval_vectors(model.spec.retrieval_weights)
        )

    def recommend_doctors(
        self,
        request: RecommendRequest,
        eligible_mask: BoolArray,
        erased_ids: Container[str],
    ) -> DoctorSelection:
        with time_stage("encode"):
            question = self.model.query_encoder.encode_text(request.query)
        with time_stage("rank"):
            ranking = self.rank_doctors(question, None if eligible_mask.all() else eligible_mask)
        with time_stage("evidence"):
            top_rows = zip(ranking.rows[: request.top_k], ranking.scores, strict=False)
            doctors = [
                self._attach_evidence(row, score, question, erased_ids) for row, score in top_rows
            ]
        return DoctorSelection(doctors, ranking.needs_triage, question.truncated, question.vector)

    def rank_doctors(
        self, question: EncodedText, eligible_mask: BoolArray | None = None
    ) -> Ranking:
        spec = self.model.spec
        if eligible_mask is not None and not eligible_mask.any():
            return Ranking(np.empty(0, dtype=np.int64), np.empty(0), needs_triage=True)
        rows = unfiltered_rows = eligible_rows = self._search_doctors(question)
        if eligible_mask is not None:
            eligible_rows = self._search_doctors(question, eligible_mask)
            rows = np.concatenate([eligible_rows, unfiltered_rows[~eligible_mask[unfiltered_rows]]])
        signals = self._compute_signals(question, rows)
        all_logits = signals @ self._weights
        logits = all_logits[: len(eligible_rows)]
        order = np.argsort(-logits, kind="stable")

        # Normalize over the unfiltered candidates, so that excluding a doctor raises no score.
        if eligible_mask is not None:
            all_logits = all_logits[np.isin(rows, unfiltered_rows)]
        log_odds = compute_softmax_log_odds(logits[order], np.logaddexp.reduce(all_logits))
        classifier = self.model.topic_classifier
        topic_probability = (
            classifier.predict_probability(question.vector) if question.readable else 0
        )
        scores = topic_probability * calibrate_scores(log_odds, spec.calibration)
        max_similarity = signals[: len(eligible_rows), ROUTING_SIGNALS.index("centroid")].max()
        needs_triage = topic_probability < 0.5 or max_similarity < spec.triage.least_similarity
        return Ranking(eligible_rows[order], scores, bool(needs_triage))

    def retrieve_candidates(self, question: EncodedText) -> Candidates:
        rows = self._search_doctors(question)
        return Candidates(rows, self._compute_signals(question, rows))

    def _search_doctors(
        self, question: EncodedText, candidate_mask: BoolArray | None = None
    ) -> IntArray:
        query_vector = np.append(question.vector, np.float32(1))
        return self._doctor_index.search_nearest(query_vector, CANDIDATE_COUNT, candidate_mask)

    def _compute_signals(self, question: EncodedText, rows: IntArray) -> FloatArray:
        return compute_signals(self.roster, self.model.head, question.text, question.vector, rows)

    def _attach_evidence(
        self, row: int, score: float, question: EncodedText, erased_ids: Container[str]
    ) -> RecommendedDoctor:
        doctor = self.roster.doctors[row]
        return RecommendedDoctor(
            doctor_id=doctor.doctor_id,
            name=doctor.name,
            department=doctor.department,
            score=round(float(score), 6),
            evidence=self.roster.find_evidence(row, question.vector, erased_ids),
        )
