"""Evaluate a model on the rows that training held out."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from medroute_core.datasets.splits import split_pairs
from medroute_core.errors import DataError, ModelError
from medroute_core.matching.model import MatchingModel
from medroute_core.routing.model import RoutingModel
from medroute_core.schemas.device import Device
from medroute_core.schemas.model_manifest import ModelManifest
from medroute_core.schemas.records import Split
from medroute_core.screening.screener import load_screener
from medroute_core.system.arrays import FloatArray, IntArray
from medroute_index.settings import Settings
from medroute_training.data.evaluation_set import EvaluationSet
from medroute_training.data.routing_dataset import RoutingDataset
from medroute_training.data.sources import DataSources, list_answered_questions
from medroute_training.evaluation import baselines, metrics
from medroute_training.evaluation.model_comparison import (
    RowOutcomes,
    compare_outcomes,
    list_lost_capabilities,
    open_reference_model,
)
from medroute_training.evaluation.pairs import evaluate_pairs, find_misclassified_pairs
from medroute_training.evaluation.results import (
    METRIC_LABELS,
    CalibrationBin,
    ComparedMetric,
    Evaluation,
    Method,
    RoutingResults,
)
from medroute_training.evaluation.served import SERVED_METHOD, ServedScores, score_with_recommender
from medroute_training.evaluation.slices import compute_slices
from medroute_training.matching.duplicate_groups import DuplicateGroups
from medroute_training.routing.stop_words import STOP_WORDS

_CALIBRATION_BIN_COUNT = 5
_MAX_DISTRACTOR_QUESTIONS = 20_000


def evaluate(
    data: str | Path,
    model: str | Path,
    *,
    split: Literal["valid", "test"] = "test",
    against: str | Path | None = None,
    pairs: str | Path | None = None,
    other_seeds: Sequence[str | Path] = (),
    paper_table: bool = False,
    head_sweep: bool = False,
    encoder: str | Path | None = None,
    seed: int = 0,
    columns: str | Path | None = None,
    encoding: str | None = None,
    home: str | Path | None = None,
    device: Device | None = None,
) -> Evaluation:
    """Evaluate `model` on `split` of `data`, with doctor histories from the earlier splits.

    `against` is a model directory, or "active" for the active snapshot's model, to compare with on
    the same rows. The active index is not modified.
    """
    if split not in ("valid", "test"):
        raise DataError("the split must be valid or test")
    model, device = Path(model), Settings.from_overrides(device=device).device
    manifest = ModelManifest.read_manifest(model)
    sources = DataSources(home, columns, encoding)
    forum, labelled_pairs = sources.load_data(data, pairs)
    evaluation = Evaluation(split=split, routing=None, pairs=None)

    history_splits: list[Split] = ["train", "valid"] if split == "test" else ["train"]
    evaluation_set = (
        EvaluationSet.from_dataset(forum, history_splits, split) if forum else EvaluationSet([], [])
    )
    sources.log_invalid_rows()
    held_out_pairs = split_pairs(labelled_pairs)[split]

    def score_routing(directory: Path) -> ServedScores | None:
        spec = ModelManifest.read_manifest(directory).routing
        has_histories = any(history.consultation_count for history in evaluation_set.histories)
        if not (spec and evaluation_set.questions and has_histories):
            return None
        return score_with_recommender(evaluation_set, RoutingModel(directory, spec, device))

    def collect_outcomes(directory: Path, served: ServedScores | None) -> RowOutcomes:
        outcomes: dict[ComparedMetric, FloatArray] = {}
        if served:
            ranks = _compute_seeded_ranks(served.scores[SERVED_METHOD], seed)
            outcomes["mrr"] = metrics.compute_reciprocal_rank(ranks, evaluation_set.relevance_mask)
            outcomes["triage_rate"] = served.needs_triage
        if held_out_pairs and ModelManifest.read_manifest(directory).matching:
            matching_model = _load_matching_model(directory, device)
            is_correct = ~find_misclassified_pairs(matching_model, held_out_pairs)
            outcomes["pair_accuracy"] = is_correct.astype(float)
        return outcomes

    if against is None:
        served = score_routing(model)
    else:
        with open_reference_model(against, home) as reference:
            lost = list_lost_capabilities(manifest, ModelManifest.read_manifest(reference))
            reference_outcomes = collect_outcomes(reference, score_routing(reference))
        outcomes = collect_outcomes(model, served := score_routing(model))
        evaluation.comparison = compare_outcomes(outcomes, reference_outcomes, lost, str(against))

    if forum and manifest.routing and served:
        evaluation.routing = routing_results = _summarize_routing(evaluation_set, served, seed)
        if paper_table or head_sweep:
            from medroute_training.evaluation.comparisons import PaperComparisons

            dataset = RoutingDataset.from_dataset(forum, STOP_WORDS)
            if missing_data := dataset.describe_missing_data():
                raise DataError(f"{data}: can't train the paper's models: {missing_data}")
            spec = manifest.routing.encoder
            comparisons = PaperComparisons(
                dataset, evaluation_set, str(encoder or spec.name), spec.max_tokens, seed
            )
            if paper_table:
                scores = comparisons.score_table()
                routing_results.paper_table = _summarize_methods(evaluation_set, scores, seed)
            if head_sweep:
                scores = comparisons.score_head_sweep()
                routing_results.head_sweep = _summarize_methods(evaluation_set, scores, seed)

    if manifest.matching and held_out_pairs:
        main_model, *other_models = (
            _load_matching_model(Path(directory), device) for directory in (model, *other_seeds)
        )
        distinct_questions = list(dict.fromkeys(list_answered_questions(forum)))
        groups = DuplicateGroups(labelled_pairs, distinct_questions[-_MAX_DISTRACTOR_QUESTIONS:])
        screener = load_screener(Path(model), manifest, main_model.encoder.tokenizer, None, device)
        evaluation.pairs = evaluate_pairs(
            held_out_pairs, groups, main_model, screener, other_models
        )
    if not (evaluation.routing or evaluation.pairs or evaluation.comparison):
        raise DataError(f"{data}: has no {split} rows for a task that this model was trained on")
    return evaluation


def _summarize_routing(
    evaluation_set: EvaluationSet, served: ServedScores, seed: int
) -> RoutingResults:
    scores_by_method = {
        **served.scores,
        "TF-IDF": baselines.TfidfBaseline(evaluation_set).score_by_centroid(),
        "Popularity": baselines.score_by_popularity(evaluation_set),
    }
    ranks_by_method = {
        name: _compute_seeded_ranks(scores_by_method[name], seed)
        for name in (SERVED_METHOD, "TF-IDF", "Popularity")
    }
    bins = _compute_calibration_bins(evaluation_set, served)
    total_error = sum(bin_.questions * abs(bin_.score - bin_.answered.value) for bin_ in bins)
    return RoutingResults(
        questions=len(evaluation_set.questions),
        doctors=len(evaluation_set.histories),
        methods=_summarize_methods(evaluation_set, scores_by_method, seed),
        slices=compute_slices(evaluation_set, ranks_by_method),
        calibration=bins,
        calibration_error=total_error / len(evaluation_set.questions),
        triage_rate=metrics.estimate_mean(served.needs_triage),
    )


def _compute_seeded_ranks(scores: FloatArray, seed: int) -> IntArray:
    return metrics.compute_ranks(scores, np.random.default_rng(seed))


def _summarize_methods(
    evaluation_set: EvaluationSet, scores_by_method: Mapping[str, FloatArray], seed: int
) -> list[Method]:
    departments = [history.doctor.department for history in evaluation_set.histories]
    relevance_mask, rng = evaluation_set.relevance_mask, np.random.default_rng(seed)
    methods = []
    for name, scores in scores_by_method.items():
        ranks = _compute_seeded_ranks(scores, seed)
        estimates = metrics.summarize_metrics(ranks, relevance_mask, departments, rng)
        ordered_estimates = {key: estimates[key] for key in METRIC_LABELS if key in estimates}
        methods.append(Method(name=name, metrics=ordered_estimates))
    return methods


def _compute_calibration_bins(
    evaluation_set: EvaluationSet, served: ServedScores
) -> list[CalibrationBin]:
    question_rows = np.arange(len(evaluation_set.questions))
    top_hits = evaluation_set.relevance_mask[question_rows, served.top_doctor_rows].astype(float)
    return [
        CalibrationBin(
            questions=len(rows),
            score=float(served.top_scores[rows].mean()),
            answered=metrics.estimate_mean(top_hits[rows]),
        )
        for rows in np.array_split(served.top_scores.argsort(), _CALIBRATION_BIN_COUNT)
        if len(rows)
    ]


def _load_matching_model(model_directory: Path, device: Device) -> MatchingModel:
    spec = ModelManifest.read_manifest(model_directory).matching
    if spec is None:
        raise ModelError(f"{model_directory}: was not trained to find similar questions")
    return MatchingModel(model_directory, spec, device)
