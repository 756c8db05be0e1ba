"""Fit the signal weights and the score calibration on the validation questions."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax, logsumexp

from medroute_core.routing.histories import DoctorHistory
from medroute_core.routing.roster import PRIOR_SIGNALS, Roster
from medroute_core.routing.roster_building import VectorsByText
from medroute_core.routing.signals import (
    CANDIDATE_COUNT,
    ROUTING_SIGNALS,
    Head,
    compute_signals,
    compute_softmax_log_odds,
    to_weight_vector,
)
from medroute_core.schemas.model_manifest import Calibration, Weights
from medroute_core.system.arrays import BoolArray, FloatArray, IntArray
from medroute_core.system.progress import track_progress
from medroute_training.data.evaluation_set import RoutedQuestion, build_relevance_mask

RETRIEVAL_SIGNALS = ("centroid", "department", *PRIOR_SIGNALS)

# The initial weights and the mean of the prior, which dominates when there are few questions.
_PRIOR_WEIGHTS = Weights(
    head=0.4,
    centroid=5,
    department=1,
    words=8,
    department_words=1.5,
    activity=0.5,
    novelty=0.7,
    distinctness=0.3,
)
_WEIGHT_GRID = [step / 20 for step in range(61)]
_MAX_FIRST_CHOICE_SHARE = 0.5
# Simulated cold-start doctors rank higher than real ones, because the encoder was trained on their
# questions. With this factor, real ones reached the target exposure on haodf's valid split.
_COLD_START_EXPOSURE_FACTOR = 1.35


@dataclass(frozen=True)
class SignalTable:
    signals: FloatArray
    """Shape: (question, doctor, signal)."""
    relevance_mask: BoolArray

    def compute_logits(self, weights: Weights) -> FloatArray:
        return np.asarray(self.signals @ to_weight_vector(weights))

    def select_doctors(self, doctor_mask: BoolArray) -> SignalTable:
        """Return the table of the doctors in `doctor_mask` and the questions that they answered."""
        selection = np.ix_(self.relevance_mask[:, doctor_mask].any(axis=1), doctor_mask)
        return SignalTable(self.signals[selection], self.relevance_mask[selection])


def compute_signal_table(
    roster: Roster, head: Head, questions: Sequence[RoutedQuestion], vectors: VectorsByText
) -> SignalTable:
    doctor_rows = np.arange(len(roster.doctors))
    signals = [
        compute_signals(roster, head, question.text, vectors[question.text], doctor_rows)
        for question in track_progress(questions, "Scoring validation questions")
    ]
    return SignalTable(np.stack(signals), build_relevance_mask(questions, len(doctor_rows)))


def fit_weights(
    table: SignalTable, enabled_signals: Collection[str], novelty_weight: float = 0
) -> Weights:
    """Fit the weights of `enabled_signals` with a softmax over doctors; `novelty_weight` is fixed.

    Weights are non-negative. In a random split, a doctor with many training questions seems to
    have fewer left for validation, a negative correlation that future questions do not have.
    """
    prior = to_weight_vector(_PRIOR_WEIGHTS.model_copy(update={"novelty": novelty_weight}))
    targets = table.relevance_mask / table.relevance_mask.sum(axis=1, keepdims=True)

    def compute_loss_and_gradient(multipliers: FloatArray) -> tuple[float, FloatArray]:
        log_probabilities = log_softmax(table.signals @ (multipliers * prior), axis=1)
        loss = ((multipliers - 1) ** 2).sum() / 2 - (log_probabilities * targets).sum()
        weight_gradient = np.tensordot(np.exp(log_probabilities) - targets, table.signals, 2)
        return float(loss), multipliers - 1 + prior * weight_gradient

    bounds = [
        (1, 1) if name == "novelty" else (0, None if name in enabled_signals else 0)
        for name in ROUTING_SIGNALS
    ]
    initial_multipliers = np.array([float(name in enabled_signals) for name in ROUTING_SIGNALS])
    result = minimize(
        compute_loss_and_gradient, initial_multipliers, jac=True, bounds=bounds, method="L-BFGS-B"
    )
    return Weights(**dict(zip(ROUTING_SIGNALS, (result.x * prior).tolist(), strict=True)))


def build_history_mask(histories: Sequence[DoctorHistory]) -> BoolArray:
    return np.array([bool(history.consultation_count) for history in histories])


def fit_likelihood_weights(table: SignalTable, histories: Sequence[DoctorHistory]) -> Weights:
    """Return the weights that predict who answers, with no adjustment of any doctor's exposure."""
    return fit_weights(table.select_doctors(build_history_mask(histories)), ROUTING_SIGNALS)


@dataclass(frozen=True)
class Fusion:
    signal_table: SignalTable
    has_history: BoolArray
    """Only these doctors are fitted on: the others may never have been offered a question."""
    cold_start_rows: list[int]
    cold_start_table: SignalTable
    """The same questions, with the histories of the doctors in `cold_start_rows` removed."""

    def fit_signal_weights(self, enabled_signals: Collection[str] = ROUTING_SIGNALS) -> Weights:
        table = self.signal_table.select_doctors(self.has_history)
        weights = fit_weights(table, enabled_signals, _PRIOR_WEIGHTS.novelty)
        if self.cold_start_rows:
            weights = fit_weights(table, enabled_signals, self._find_novelty_weight(weights))
        return weights

    def _find_novelty_weight(self, weights: Weights) -> float:
        """Return the lowest novelty weight at which removing a history costs a doctor no exposure.

        Under maximum likelihood, a doctor with only a profile is rarely ranked first, and so would
        never acquire a history.
        """

        def compute_exposure(table: SignalTable, novelty_weight: float) -> float:
            logits = table.compute_logits(weights.model_copy(update={"novelty": novelty_weight}))
            ranks = compute_ranks(logits)
            return float((1 / ranks[:, self.cold_start_rows] ** 2).sum())

        def reaches_target_exposure(novelty_weight: float) -> bool:
            exposure_with_history = compute_exposure(self.signal_table, novelty_weight)
            cold_start_exposure = compute_exposure(self.cold_start_table, novelty_weight)
            return cold_start_exposure >= _COLD_START_EXPOSURE_FACTOR * exposure_with_history

        return _find_lowest_weight(reaches_target_exposure)


def add_balance_weight(table: SignalTable, weights: Weights) -> Weights:
    """Limit how often the most active doctor is first: to half, or the share that they answered.

    Under maximum likelihood, a doctor who answers half of the questions is first for all of them.
    """
    row = table.signals[0, :, ROUTING_SIGNALS.index("balance")].argmin()
    max_share = max(_MAX_FIRST_CHOICE_SHARE, table.relevance_mask[:, row].mean())

    def is_within_share(balance_weight: float) -> bool:
        logits = table.compute_logits(weights.model_copy(update={"balance": balance_weight}))
        return bool(np.mean(logits.argmax(axis=1) == row) <= max_share)

    return weights.model_copy(update={"balance": _find_lowest_weight(is_within_share)})


def _find_lowest_weight(is_sufficient: Callable[[float], bool]) -> float:
    index = bisect_left(_WEIGHT_GRID, True, key=is_sufficient)
    return _WEIGHT_GRID[min(index, len(_WEIGHT_GRID) - 1)]


def compute_ranks(logits: FloatArray) -> IntArray:
    return (-logits).argsort(axis=1).argsort(axis=1) + 1


def select_candidates(
    table: SignalTable, retrieval_weights: Weights, weights: Weights
) -> tuple[FloatArray, BoolArray]:
    """Return the logits and the relevance mask of the candidates under `retrieval_weights`."""
    order = np.argsort(-table.compute_logits(retrieval_weights), axis=1)
    rows = order[:, :CANDIDATE_COUNT]
    logits = table.compute_logits(weights)
    return np.take_along_axis(logits, rows, 1), np.take_along_axis(table.relevance_mask, rows, 1)


def fit_calibration(logits: FloatArray, relevance_mask: BoolArray) -> Calibration:
    """Fit Platt scaling, regularized towards the identity. A positive slope preserves the order."""
    log_odds = compute_softmax_log_odds(logits, logsumexp(logits, axis=1, keepdims=True))

    def compute_loss_and_gradient(coefficients: FloatArray) -> tuple[float, FloatArray]:
        calibrated = coefficients[0] * log_odds + coefficients[1]
        deviation = coefficients - [1, 0]
        log_likelihood = log_expit(np.where(relevance_mask, calibrated, -calibrated)).sum()
        errors = expit(calibrated) - relevance_mask
        gradient = np.array([(errors * log_odds).sum(), errors.sum()]) + 2 * deviation
        return float(-log_likelihood + deviation @ deviation), gradient

    identity, bounds = np.array([1.0, 0.0]), [(0.05, None), (None, None)]
    slope, intercept = minimize(compute_loss_and_gradient, identity, jac=True, bounds=bounds).x
    return Calibration(slope=slope, intercept=intercept)
