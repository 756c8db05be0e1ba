"""The stages of routing training, in order."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from medroute_core.inference.encoder import Encoder
from medroute_core.inference.onnx_graph import OnnxGraph
from medroute_core.inference.static_encoder import StaticEncoder
from medroute_core.routing.histories import DoctorHistory
from medroute_core.routing.roster_building import VectorsByText, build_roster
from medroute_core.routing.signals import ROUTING_SIGNALS
from medroute_core.schemas.model_manifest import (
    ATTENTION_FILE,
    HEAD_FILE,
    QUERY_ENCODER_DIRECTORY,
    RoutingSpec,
    Weights,
)
from medroute_core.system.arrays import BoolArray, FloatArray
from medroute_training.data.routing_dataset import RoutingDataset
from medroute_training.encoder.torch_encoder import TorchEncoder
from medroute_training.export.onnx_export import export_encoder
from medroute_training.export.quantization import MAX_QUALITY_LOSS, quantize_encoder
from medroute_training.routing import fusion
from medroute_training.routing.attention import MultiHeadAttention
from medroute_training.routing.distillation import distil_query_encoder
from medroute_training.routing.embedding_cache import EmbeddingCache
from medroute_training.routing.encoder_comparison import EncoderComparison, encode_questions
from medroute_training.routing.fine_tuning import fine_tune_on_doctors
from medroute_training.routing.heads import MatchingHead, PaperHead
from medroute_training.routing.ranker import Ranker
from medroute_training.routing.ranker_training import DEFAULT_CONFIG, PAPER_CONFIG, train_ranker
from medroute_training.routing.self_learning import run_self_learning
from medroute_training.routing.triage import fit_triage

log = logging.getLogger(__name__)

MIN_DISTILLATION_QUESTIONS = 300
"""Fewer training questions cover too little vocabulary for a static encoder."""
_COLD_START_FRACTION = 0.12


def train_routing(
    encoder: TorchEncoder,
    dataset: RoutingDataset,
    output_directory: Path,
    rng: np.random.Generator,
    *,
    follow_paper: bool,
    freeze_encoder: bool,
) -> tuple[RoutingSpec, dict[str, float]]:
    cold_start_rows = _sample_cold_start_rows(dataset.histories, rng)
    if follow_paper:
        ranker, vectors = _train_paper_ranker(encoder, dataset, rng, freeze_encoder=freeze_encoder)
    else:
        fine_tune_on_doctors(encoder, dataset, cold_start_rows, rng)
        ranker, vectors = _train_default_ranker(encoder, dataset)

    # The remaining stages run the exported graphs through the serving code.
    output_directory.mkdir()
    ranker.export_onnx(output_directory, encoder.spec.width)
    attention = OnnxGraph(output_directory / ATTENTION_FILE)
    head = OnnxGraph(output_directory / HEAD_FILE)
    roster = build_roster(dataset.histories, vectors, attention, dataset.stop_words)
    signal_table = fusion.compute_signal_table(roster, head, dataset.valid, vectors)
    reference_weights = (
        Weights(head=1)
        if follow_paper
        else fusion.fit_likelihood_weights(signal_table, dataset.histories)
    )
    comparison = EncoderComparison(roster, head, dataset.valid, reference_weights, signal_table)

    query_encoder: Encoder = encoder
    query_vectors = vectors
    if not follow_paper and (
        student := _distil_encoder(encoder, dataset, vectors, comparison, rng)
    ):
        student.weights.write_directory(output_directory / QUERY_ENCODER_DIRECTORY)
        query_encoder = student
        query_vectors = encode_questions(student, dataset.train + dataset.valid)
        signal_table = fusion.compute_signal_table(roster, head, dataset.valid, query_vectors)

    if follow_paper:
        retrieval_weights = weights_without_head = Weights(centroid=1)
        weights = reference_weights
    else:
        cold_start_histories = [
            DoctorHistory(history.doctor) if row in cold_start_rows else history
            for row, history in enumerate(dataset.histories)
        ]
        cold_start_roster = build_roster(
            cold_start_histories, vectors, attention, dataset.stop_words
        )
        signal_fusion = fusion.Fusion(
            signal_table,
            fusion.build_history_mask(dataset.histories),
            sorted(cold_start_rows),
            fusion.compute_signal_table(cold_start_roster, head, dataset.valid, query_vectors),
        )
        retrieval_weights = signal_fusion.fit_signal_weights(fusion.RETRIEVAL_SIGNALS)
        weights_without_head, weights = (
            fusion.add_balance_weight(signal_table, signal_fusion.fit_signal_weights(signals))
            for signals in (set(ROUTING_SIGNALS) - {"head"}, ROUTING_SIGNALS)
        )

    logits, relevance_mask = fusion.select_candidates(signal_table, retrieval_weights, weights)
    triage = fit_triage(query_encoder, dataset, query_vectors, roster.centroids, rng)
    export_encoder(encoder, output_directory)
    valid_texts = [question.text for question in dataset.valid]
    spec = RoutingSpec(
        encoder=quantize_encoder(
            output_directory, encoder.spec, valid_texts, comparison.measure_mrr_change
        ),
        stop_words=list(dataset.stop_words),
        retrieval_weights=retrieval_weights,
        weights=weights,
        weights_without_head=weights_without_head,
        calibration=fusion.fit_calibration(logits, relevance_mask),
        triage=triage,
        has_query_encoder=query_encoder is not encoder,
    )
    return spec, {"routing_mrr": _compute_mrr(logits, relevance_mask)}


def _distil_encoder(
    teacher: TorchEncoder,
    dataset: RoutingDataset,
    vectors: VectorsByText,
    comparison: EncoderComparison,
    rng: np.random.Generator,
) -> StaticEncoder | None:
    """Return a static query encoder, unless it would lose more than `MAX_QUALITY_LOSS`."""
    if len(dataset.train) < MIN_DISTILLATION_QUESTIONS:
        return None
    student = distil_query_encoder(teacher, dataset, vectors, rng)
    loss = -comparison.measure_mrr_change(student)
    is_accepted = loss <= MAX_QUALITY_LOSS
    log.info(
        "The static query encoder loses %.4f of expected MRR (limit %s); queries use %s.",
        loss,
        MAX_QUALITY_LOSS,
        "it" if is_accepted else "the full encoder, which is slower",
    )
    return student if is_accepted else None


def _train_paper_ranker(
    encoder: TorchEncoder,
    dataset: RoutingDataset,
    rng: np.random.Generator,
    *,
    freeze_encoder: bool,
) -> tuple[Ranker, VectorsByText]:
    run_self_learning(encoder, dataset, rng)
    ranker = Ranker(MultiHeadAttention(encoder.spec.width), PaperHead(encoder.spec.width))
    cache = EmbeddingCache(dataset, dataset.encode_texts(encoder))
    train_ranker(ranker, cache, PAPER_CONFIG, None if freeze_encoder else encoder)
    return ranker, dataset.encode_texts(encoder, use_full_histories=True)


def _train_default_ranker(
    encoder: TorchEncoder, dataset: RoutingDataset
) -> tuple[Ranker, VectorsByText]:
    vectors = dataset.encode_texts(encoder, use_full_histories=True)
    cache = EmbeddingCache(dataset, vectors)
    attention = MultiHeadAttention(encoder.spec.width, source="both")
    attention.initialize_as_mean()
    ranker = Ranker(attention, MatchingHead.from_vectors(cache.dialogues[1:].cpu(), cache.owners))
    train_ranker(ranker, cache, DEFAULT_CONFIG)
    return ranker, vectors


def _sample_cold_start_rows(
    histories: Sequence[DoctorHistory], rng: np.random.Generator
) -> set[int]:
    """Sample doctors to treat as having no history, so that fusion learns to rank new doctors.

    The most active 10% are excluded: a new doctor is not expected to answer half of the questions.
    """
    max_activity = np.quantile([history.activity for history in histories], 0.9)
    rows = [
        row
        for row, history in enumerate(histories)
        if history.doctor.profile and history.consultations and history.activity <= max_activity
    ]
    return set(rng.permutation(rows)[: int(_COLD_START_FRACTION * len(histories))].tolist())


def _compute_mrr(logits: FloatArray, relevance_mask: BoolArray) -> float:
    hits = np.take_along_axis(relevance_mask, np.argsort(-logits, axis=1), 1)
    return float(np.mean(hits.any(axis=1) / (hits.argmax(axis=1) + 1)))
