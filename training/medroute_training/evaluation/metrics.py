"""Ranking metrics over all doctors, with ties broken at random."""

from collections.abc import Sequence

import numpy as np

from medroute_core.routing.signals import CANDIDATE_COUNT
from medroute_core.schemas.records import normalize_departments
from medroute_core.system.arrays import BoolArray, FloatArray, IntArray
from medroute_training.evaluation.results import Estimate

_Z_SCORE_95 = 1.96
_BOOTSTRAP_SAMPLE_COUNT = 200
# TREC's and RankLib's convention for a relevance grade of 1, which the paper's ERR@5 follows.
_ERR_STOP_PROBABILITY = 1 / 16


def compute_ranks(scores: FloatArray, rng: np.random.Generator) -> IntArray:
    """Return each doctor's 1-based rank for each question. Ties are independent of the labels."""
    order = np.lexsort((rng.random(scores.shape), -scores), axis=1)
    return np.asarray(order.argsort(axis=1) + 1, dtype=np.int32)


def compute_reciprocal_rank(ranks: IntArray, relevance_mask: BoolArray) -> FloatArray:
    return np.asarray((relevance_mask / ranks).max(axis=1))


def compute_question_metrics(ranks: IntArray, relevance_mask: BoolArray) -> dict[str, FloatArray]:
    hits = np.take_along_axis(relevance_mask, ranks.argsort(axis=1), axis=1)
    sorted_ranks, cumulative_hits = np.arange(1, hits.shape[1] + 1), hits.cumsum(axis=1)
    reach_probabilities = (1 - _ERR_STOP_PROBABILITY) ** (cumulative_hits[:, :5] - 1)
    stop_probabilities = hits[:, :5] * reach_probabilities * _ERR_STOP_PROBABILITY
    return {
        "p_at_1": hits[:, 0].astype(float),
        "hit_at_5": hits[:, :5].any(axis=1).astype(float),
        "mrr": compute_reciprocal_rank(ranks, relevance_mask),
        "map": (hits * cumulative_hits / sorted_ranks).sum(axis=1) / hits.sum(axis=1),
        "err_at_5": (stop_probabilities / sorted_ranks[:5]).sum(axis=1),
        "recall_at_100": hits[:, :CANDIDATE_COUNT].sum(axis=1) / hits.sum(axis=1),
    }


def compute_department_accuracy(
    ranks: IntArray, relevance_mask: BoolArray, departments: Sequence[str | None]
) -> FloatArray:
    """Return 1 where the top-ranked doctor is in the department of a relevant doctor, else 0.

    Questions with no relevant doctor whose department is known are omitted.
    """
    names = normalize_departments(departments)
    labelled_mask = relevance_mask & (names != "")
    is_correct = (labelled_mask & (names[ranks.argmin(axis=1), None] == names)).any(axis=1)
    return np.asarray(is_correct[labelled_mask.any(axis=1)], dtype=float)


def compute_gini(counts: FloatArray) -> float:
    """Return 0 when all `counts` are equal, and nearly 1 when only one is nonzero."""
    sorted_counts, doctor_count = np.sort(counts), len(counts)
    rank_weights = 2 * np.arange(1, doctor_count + 1) - doctor_count - 1
    return float(rank_weights @ sorted_counts / (doctor_count * sorted_counts.sum()))


def estimate_exposure_gini(ranks: IntArray, rng: np.random.Generator) -> Estimate:
    """Estimate the Gini coefficient of the doctors' top-5 counts, with a bootstrap interval."""
    in_top_5, question_count = (ranks <= 5).astype(np.float32), len(ranks)
    probabilities = np.full(question_count, 1 / question_count)
    sample_weights = rng.multinomial(question_count, probabilities, _BOOTSTRAP_SAMPLE_COUNT)
    ginis = [compute_gini(counts) for counts in sample_weights.astype(np.float32) @ in_top_5]
    margin = _Z_SCORE_95 * float(np.std(ginis))
    return Estimate(value=compute_gini(in_top_5.sum(axis=0)), margin=margin)


def estimate_mean(values: FloatArray, max_value: float = 1) -> Estimate:
    """Estimate the mean of `values`, which range from 0 to about `max_value`.

    The interval adds two pseudo-observations at each end (Agresti and Coull), so that a small
    sample of equal values does not get a margin of zero.
    """
    padded_values = np.concatenate([values, [0, 0, max_value, max_value]])
    margin = _Z_SCORE_95 * padded_values.std() / len(padded_values) ** 0.5
    return Estimate(value=float(values.mean()), margin=margin)


def estimate_paired_difference(values: FloatArray, reference_values: FloatArray) -> Estimate:
    """Estimate the mean of `values - reference_values`, which are in [0, 1] and share their rows.

    The interval adds the pseudo-observations -1 and 1 (Bonett and Price), so that a few rows
    that all move in one direction are not significant.
    """
    differences = values - reference_values
    padded_differences = np.concatenate([differences, [-1, 1]])
    margin = _Z_SCORE_95 * padded_differences.std() / len(padded_differences) ** 0.5
    return Estimate(value=float(differences.mean()), margin=margin)


def summarize_metrics(
    ranks: IntArray,
    relevance_mask: BoolArray,
    departments: Sequence[str | None],
    rng: np.random.Generator,
) -> dict[str, Estimate]:
    metrics = compute_question_metrics(ranks, relevance_mask)
    metrics["right_department"] = compute_department_accuracy(ranks, relevance_mask, departments)
    estimates = {name: estimate_mean(values) for name, values in metrics.items() if len(values)}
    estimates["err_at_5"] = estimate_mean(metrics["err_at_5"], max_value=_ERR_STOP_PROBABILITY)
    return {**estimates, "gini": estimate_exposure_gini(ranks, rng)}
