import ir_measures
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ir_measures import AP, ERR, RR, P, R, Success

from medroute_training.evaluation import metrics

MEASURES = {
    "p_at_1": P @ 1,
    "hit_at_5": Success @ 5,
    "mrr": RR,
    "map": AP,
    "err_at_5": ERR @ 5,
    "recall_at_100": R @ 100,
}


def to_trec_mapping(matrix):
    """Convert a question-by-doctor matrix to `{query_id: {document_id: value}}`."""
    return {
        str(query_id): {str(document_id): value for document_id, value in enumerate(row)}
        for query_id, row in enumerate(matrix.tolist(), 1)
    }


@settings(max_examples=15)
@given(st.integers(2, 150), st.floats(0, 0.5), st.integers(0, 99))
def test_metrics_agree_with_the_trec_tools(doctor_count, relevant_fraction, seed):
    rng = np.random.default_rng(seed)
    relevance_mask = rng.random((12, doctor_count)) < relevant_fraction
    relevance_mask[:, 0] = True
    scores = rng.random(relevance_mask.shape)
    qrels = to_trec_mapping(relevance_mask.astype(int))
    run = to_trec_mapping(scores)
    expected = ir_measures.calc_aggregate(MEASURES.values(), qrels, run)
    actual = metrics.compute_question_metrics(metrics.compute_ranks(scores, rng), relevance_mask)
    for name, measure in MEASURES.items():
        assert actual[name].mean() == pytest.approx(expected[measure], abs=1e-4), name


@pytest.mark.parametrize("true_doctor", [0, 49])
def test_a_constant_scorer_performs_at_chance_level(true_doctor):
    rng = np.random.default_rng(0)
    relevance_mask = np.tile(np.arange(50) == true_doctor, (5000, 1))
    ranks = metrics.compute_ranks(np.zeros((5000, 50)), rng)
    actual = metrics.summarize_metrics(ranks, relevance_mask, [None] * 50, rng)
    assert actual["p_at_1"].value == pytest.approx(1 / 50, abs=0.006)
    assert actual["mrr"].value == pytest.approx(np.mean(1 / np.arange(1, 51)), abs=0.007)
    assert "right_department" not in actual


def test_department_accuracy_skips_doctors_without_a_department():
    ranks = np.array([[1, 2, 3, 4]] * 3)
    relevance_mask = np.eye(4, dtype=bool)[1:]
    accuracy = metrics.compute_department_accuracy(
        ranks, relevance_mask, ["Eyes", "eyes", "Skin", None]
    )
    assert accuracy.tolist() == [1, 0]


def test_gini_is_zero_for_equal_counts_and_maximal_for_a_single_doctor():
    assert metrics.compute_gini(np.array([3, 3, 3, 3])) == 0
    assert metrics.compute_gini(np.array([0, 12, 0, 0])) == 0.75


@pytest.mark.parametrize(("sample_size", "true_mean"), [(10, 0.1), (1000, 0.2)])
def test_confidence_intervals_have_about_95_percent_coverage(sample_size, true_mean):
    rng = np.random.default_rng(0)
    estimates = [
        metrics.estimate_mean(1.0 * (rng.random(sample_size) < true_mean)) for _ in range(1000)
    ]
    is_covered = [abs(estimate.value - true_mean) <= estimate.margin for estimate in estimates]
    assert 0.92 < np.mean(is_covered) < 0.995
