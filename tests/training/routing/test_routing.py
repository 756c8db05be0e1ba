import math

import numpy as np
import pytest
import torch
from scipy.special import logsumexp, softmax
from torch.nn.functional import normalize

from medroute_core.datasets.forum import ForumDataset
from medroute_core.routing.signals import (
    ROUTING_SIGNALS,
    calibrate_scores,
    compute_softmax_log_odds,
    to_weight_vector,
)
from medroute_core.schemas.model_manifest import Weights
from medroute_training.data.routing_dataset import RoutingDataset
from medroute_training.encoder.torch_encoder import TorchEncoder
from medroute_training.evaluation.comparisons import NEURAL_VARIANTS
from medroute_training.routing import fusion
from medroute_training.routing.attention import MultiHeadAttention
from medroute_training.routing.embedding_cache import EmbeddingCache
from medroute_training.routing.encoder_comparison import estimate_mrr_change
from medroute_training.routing.fine_tuning import compute_leave_one_out_cosines
from medroute_training.routing.heads import PaperHead
from medroute_training.routing.ranker import Ranker
from medroute_training.routing.ranker_training import (
    PAPER_CONFIG,
    compute_weighted_bce,
    train_ranker,
)
from support import read_sample_rows, write_forum


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


def make_unit_vectors(*shape):
    return normalize(torch.randn(*shape, 12), dim=-1)


def test_attention_equals_pytorchs_multi_head_attention():
    attention = MultiHeadAttention(12, heads=6).eval()
    reference = torch.nn.MultiheadAttention(12, 6, bias=False, batch_first=True)
    reference.in_proj_weight.data = torch.cat(
        [attention.query.weight, attention.key.weight, attention.value.weight]
    )
    reference.out_proj.weight.data = attention.output.weight
    profiles, dialogues = make_unit_vectors(4), make_unit_vectors(4, 5)
    present = torch.arange(5) <= torch.arange(4)[:, None]
    scale = 12**0.5
    expected, _ = reference(scale * profiles[:, None], scale * dialogues, dialogues, ~present)
    torch.testing.assert_close(attention(profiles, dialogues, present), expected[:, 0])


@pytest.mark.parametrize("name", NEURAL_VARIANTS)
def test_padding_changes_no_doctor_embedding(name):
    pooling = NEURAL_VARIANTS[name].pooling(12).eval()
    profiles, dialogues = make_unit_vectors(3), make_unit_vectors(3, 4)
    present = torch.arange(4) < torch.arange(3)[:, None]
    other_padding = torch.where(present[..., None], dialogues, make_unit_vectors(3, 4))
    torch.testing.assert_close(
        pooling(profiles, dialogues, present), pooling(profiles, other_padding, present)
    )


def test_a_training_question_never_attends_to_its_own_dialogue_or_a_copy(tmp_path, tiny_encoder):
    doctors, rows = read_sample_rows()
    rows = rows[:60]
    rows += [
        {**row, "consultation_id": f"copy{i}", "doctor_id": "d01"} for i, row in enumerate(rows)
    ]
    rows = [{**row, "answer": "", "turns": []} for row in rows]
    forum = ForumDataset(write_forum(tmp_path, doctors=doctors, consultations=rows))
    dataset = RoutingDataset.from_dataset(forum, ())
    cache = EmbeddingCache(dataset, dataset.encode_texts(TorchEncoder(str(tiny_encoder()), 64)))
    ranker = Ranker(MultiHeadAttention(32), PaperHead(32))

    # With no replies, a dialogue's vector is its question's, so leakage shows as equal rows.
    attended_dialogues, leaks = [], []
    ranker.register_forward_pre_hook(
        lambda _, inputs: attended_dialogues.append(inputs[1][inputs[2]])
    )

    def record_leakage(head, inputs):
        if head.training:
            leaks.append(bool((inputs[0][:, None] == attended_dialogues[-1]).all(dim=-1).any()))

    ranker.head.register_forward_pre_hook(record_leakage)
    train_ranker(ranker, cache, PAPER_CONFIG)
    assert leaks
    assert not any(leaks)
    _, dialogues, present = cache.get_doctor_inputs(torch.arange(24))
    assert (cache.train[0] == dialogues[present]).all(dim=-1).sum() == 2


def test_fine_tuning_excludes_a_text_from_the_centroids_it_is_compared_with():
    text_vectors, query_vectors = make_unit_vectors(3), make_unit_vectors(3)
    text_weights = torch.tensor([[1.0, 0], [2, 0], [0, 1]])
    cosines, defined_mask = compute_leave_one_out_cosines(
        query_vectors, text_vectors, text_weights, text_weights.T @ text_vectors
    )
    torch.testing.assert_close(
        cosines[0],
        torch.stack([query_vectors[0] @ text_vectors[1], query_vectors[0] @ text_vectors[2]]),
    )
    assert defined_mask.tolist() == [[True, True], [True, True], [True, False]]


def test_the_loss_weights_the_positive_doctor_by_five():
    assert compute_weighted_bce(torch.zeros(2, 11)) == pytest.approx((5 + 10) * math.log(2) / 11)


def sample_relevance_mask(logits, rng):
    chosen_columns = [rng.choice(len(row), p=row) for row in softmax(logits, axis=1)]
    return np.eye(logits.shape[1], dtype=bool)[chosen_columns]


def test_fusion_recovers_the_true_weights_and_constrains_them_to_be_non_negative():
    rng = np.random.default_rng(0)
    signals = rng.normal(size=(3000, 10, len(ROUTING_SIGNALS)))
    true_weights = np.array([1, 0, 0, 2, 0, -1, 0, 0.5, 0])
    weights = fusion.fit_weights(
        fusion.SignalTable(signals, sample_relevance_mask(signals @ true_weights, rng)),
        ROUTING_SIGNALS,
    )
    assert weights.activity == 0
    assert weights.words / weights.head == pytest.approx(2, abs=0.2)
    assert weights.centroid < 0.1


def test_the_novelty_weight_offsets_the_cold_start_penalty():
    rng = np.random.default_rng(0)
    centroid, novelty = ROUTING_SIGNALS.index("centroid"), ROUTING_SIGNALS.index("novelty")
    signals = np.zeros((1000, 40, len(ROUTING_SIGNALS)))
    signals[..., centroid] = rng.normal(0, 0.2, (1000, 40))
    relevance_mask = sample_relevance_mask(5 * signals[..., centroid], rng)
    cold_start_signals = signals.copy()
    cold_start_signals[:, :4, centroid] -= 0.3
    cold_start_signals[:, :4, novelty] = 1
    signal_table = fusion.SignalTable(signals, relevance_mask)
    cold_start_table = fusion.SignalTable(cold_start_signals, relevance_mask)
    has_history, cold_start_rows = np.ones(40, bool), [0, 1, 2, 3]
    signal_fusion = fusion.Fusion(signal_table, has_history, cold_start_rows, cold_start_table)
    weights = signal_fusion.fit_signal_weights()
    assert 5 * 0.3 - 0.1 < weights.novelty < 5 * 0.3 + 0.4


@pytest.mark.parametrize(("activity_lead", "expects_balance"), [(1, False), (3.5, True)])
def test_the_most_active_doctor_is_first_no_more_often_than_they_answer(
    activity_lead, expects_balance
):
    rng = np.random.default_rng(0)
    signals = np.zeros((2000, 20, len(ROUTING_SIGNALS)))
    signals[..., ROUTING_SIGNALS.index("centroid")] = rng.normal(0, 0.7, (2000, 20))
    signals[:, 3, ROUTING_SIGNALS.index("activity")] = activity_lead
    signals[:, 3, ROUTING_SIGNALS.index("balance")] = -activity_lead
    weights = Weights(centroid=1, activity=1)
    relevance_mask = sample_relevance_mask(signals @ to_weight_vector(weights), rng)
    table = fusion.SignalTable(signals, relevance_mask)
    balanced_weights = fusion.add_balance_weight(table, weights)
    assert (balanced_weights.balance > 0) == expects_balance
    if expects_balance:
        assert np.mean(table.compute_logits(weights).argmax(axis=1) == 3) > 0.95
        first_share = np.mean(table.compute_logits(balanced_weights).argmax(axis=1) == 3)
        assert 0 <= relevance_mask[:, 3].mean() - first_share < 0.1


def test_the_estimated_mrr_change_agrees_with_labels_and_needs_few_questions():
    rng = np.random.default_rng(0)
    true_logits = rng.normal(0, 1.5, (20_000, 30))
    noisy_logits = true_logits + rng.normal(0, 0.4, true_logits.shape)
    rank_changes = 1 / fusion.compute_ranks(noisy_logits) - 1 / fusion.compute_ranks(true_logits)
    labelled_changes = rank_changes[sample_relevance_mask(true_logits, rng)]
    sample_rows = np.arange(20_000).reshape(-1, 50)
    estimates = [estimate_mrr_change(true_logits[rows], noisy_logits[rows]) for rows in sample_rows]
    assert np.mean(estimates) == pytest.approx(labelled_changes.mean(), abs=0.004)
    assert np.std(estimates) < labelled_changes[sample_rows].mean(axis=1).std() / 5


def test_calibration_corrects_overconfident_scores():
    rng = np.random.default_rng(0)
    true_logits = rng.normal(size=(3000, 30))
    relevance_mask, logits = sample_relevance_mask(true_logits, rng), 3 * true_logits
    log_odds = compute_softmax_log_odds(logits, logsumexp(logits, axis=1, keepdims=True))
    scores = calibrate_scores(log_odds, fusion.fit_calibration(logits, relevance_mask))
    accuracy = relevance_mask[np.arange(3000), logits.argmax(axis=1)].mean()
    assert scores.max(axis=1).mean() == pytest.approx(accuracy, abs=0.03)
    assert softmax(logits, axis=1).max(axis=1).mean() > accuracy + 0.2
