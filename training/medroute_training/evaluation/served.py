"""Score an evaluation set with the recommender that serves /recommend."""

from dataclasses import dataclass

import numpy as np

from medroute_core.routing.model import RoutingModel
from medroute_core.routing.recommender import Recommender
from medroute_core.schemas.model_manifest import Weights
from medroute_core.system.arrays import FloatArray, IntArray
from medroute_core.system.progress import track_progress
from medroute_training.data.evaluation_set import EvaluationSet

SERVED_METHOD = "medroute"


@dataclass(frozen=True)
class ServedScores:
    scores: dict[str, FloatArray]
    """For the model and each of its ablations. Doctors outside the candidates tie for last."""
    top_doctor_rows: IntArray
    top_scores: FloatArray
    needs_triage: FloatArray


def score_with_recommender(evaluation_set: EvaluationSet, model: RoutingModel) -> ServedScores:
    recommender = Recommender(model, model.build_roster(evaluation_set.histories))
    ablations = {
        "without the MLP head": model.spec.weights_without_head,
        "the MLP head alone": Weights(head=1),
        "FAISS alone": model.spec.retrieval_weights,
    }
    shape = (len(evaluation_set.questions), len(evaluation_set.histories))
    scores = {
        name: np.full(shape, -np.inf, dtype=np.float32) for name in (SERVED_METHOD, *ablations)
    }
    rankings = []
    questions = track_progress(evaluation_set.questions, "Ranking held-out questions")
    for row, question in enumerate(questions):
        query = model.query_encoder.encode_text(question.text)
        ranking = recommender.rank_doctors(query)
        rankings.append(ranking)
        scores[SERVED_METHOD][row, ranking.rows] = -np.arange(len(ranking.rows))
        candidates = recommender.retrieve_candidates(query)
        for name, weights in ablations.items():
            scores[name][row, candidates.rows] = candidates.compute_logits(weights)
    return ServedScores(
        dict(scores),
        np.array([ranking.rows[0] for ranking in rankings]),
        np.array([ranking.scores[0] for ranking in rankings]),
        np.array([ranking.needs_triage for ranking in rankings], dtype=float),
    )
