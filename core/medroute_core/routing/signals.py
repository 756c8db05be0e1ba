"""The ranking signals of a question and a doctor, and their calibration to a probability."""

from collections.abc import Callable

import numpy as np

from medroute_core.routing.roster import PRIOR_SIGNALS, Roster
from medroute_core.schemas.model_manifest import Calibration, Triage, Weights
from medroute_core.system.arrays import FloatArray, IntArray, compute_sigmoid

CANDIDATE_COUNT = 100
ROUTING_SIGNALS = tuple(Weights.model_fields)

type Head = Callable[..., FloatArray]


def compute_signals(
    roster: Roster, head: Head, text: str, vector: FloatArray, rows: IntArray
) -> FloatArray:
    """Return a row for each doctor in `rows` and a column for each of ROUTING_SIGNALS."""
    terms, weights = roster.tfidf.transform_text(text)
    membership = roster.membership[rows]
    columns = {
        "head": head(questions=vector[None], doctors=roster.embeddings[rows][None])[0],
        "centroid": roster.centroids[rows] @ vector,
        "department": membership @ (roster.department_centroids @ vector),
        "words": (weights @ roster.doctor_terms[terms])[rows],
        "department_words": membership @ (weights @ roster.department_terms[terms]),
        **{name: getattr(roster, name)[rows] for name in PRIOR_SIGNALS},
    }
    return np.column_stack([columns[name] for name in ROUTING_SIGNALS])


def to_weight_vector(weights: Weights) -> FloatArray:
    return np.array([getattr(weights, name) for name in ROUTING_SIGNALS])


def compute_softmax_log_odds(logits: FloatArray, log_normalizer: float | FloatArray) -> FloatArray:
    """Return the log-odds of each softmax probability, given the log-sum-exp `log_normalizer`."""
    probabilities = np.clip(np.exp(logits - log_normalizer), 1e-12, 1 - 1e-6)
    return np.asarray(np.log(probabilities / (1 - probabilities)))


def calibrate_scores(log_odds: FloatArray, calibration: Calibration) -> FloatArray:
    return compute_sigmoid(calibration.slope * log_odds + calibration.intercept)


class TopicClassifier:
    def __init__(self, triage: Triage) -> None:
        self._weights = np.array(triage.topic_weights)
        self._bias = triage.topic_bias

    def predict_probability(self, vector: FloatArray) -> float:
        """Return the probability that the text is on topic for the forum."""
        return float(compute_sigmoid(vector @ self._weights + self._bias))
