"""The stages that train the matching model, in order."""

import copy
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from medroute_core.inference.encoder import Encoder
from medroute_core.matching.similarity import SimilarityModel, predict_probabilities
from medroute_core.matching.verdicts import MIN_LIKELY_PROBABILITY
from medroute_core.schemas.model_manifest import (
    CROSS_ENCODER_DIRECTORY,
    DRUG_NAMES_FILE,
    MatchingSpec,
)
from medroute_core.schemas.records import Consultation, Pair
from medroute_core.system.arrays import BoolArray, FloatArray, sample_evenly
from medroute_training.encoder.torch_encoder import TorchEncoder
from medroute_training.export.onnx_export import export_encoder
from medroute_training.export.quantization import quantize_encoder
from medroute_training.matching.answers import build_answer_pairs
from medroute_training.matching.cross_encoder import TorchCrossEncoder
from medroute_training.matching.drug_names import write_drug_names
from medroute_training.matching.dual_encoder import concatenate_encoders, copy_for_tuning
from medroute_training.matching.fine_tuning import fine_tune_on_pairs
from medroute_training.matching.scorer import fit_pair_scorer

log = logging.getLogger(__name__)

_MIN_HELD_OUT_PAIRS = 200
_MAX_HELD_OUT_PAIRS = 1500
_BASELINE_SAMPLE_SIZE = 200
_MAX_BASELINE_COSINE = 0.95

type FitModel = Callable[[Sequence[Pair], str], SimilarityModel]
"""Takes training pairs and a progress bar description."""


@dataclass(frozen=True)
class MatchingDataset:
    train: list[Pair]
    valid: list[Pair]
    labelled: list[Pair]
    """The pairs of every split. Test pairs are used only to exclude their questions."""
    consultations: list[Consultation]
    questions: list[str]
    """Typical inputs of the encoder, none of them from the test split."""


def train_matching(
    encoder: TorchEncoder,
    cross_encoder: TorchCrossEncoder | None,
    dataset: MatchingDataset,
    output_directory: Path,
    rng: np.random.Generator,
) -> tuple[MatchingSpec, dict[str, float]]:
    """Without pairs, the pretrained encoder is exported with the default pair scorer."""
    output_directory.mkdir(exist_ok=True)
    spec = MatchingSpec(
        encoder=encoder.spec,
        has_tuned_half=bool(dataset.train) and not cross_encoder,
        baseline_cosine=_measure_baseline_cosine(encoder, dataset.questions),
    )
    metrics: dict[str, float] = {}
    if dataset.train:
        if cross_encoder:
            _pretrain_on_answers(cross_encoder, dataset, rng)

        def fit_model(pairs: Sequence[Pair], description: str) -> SimilarityModel:
            if cross_encoder:
                tuned_cross_encoder = copy.deepcopy(cross_encoder)
                tuned_cross_encoder.train_until_converged(pairs, dataset.valid, rng, description)
                return SimilarityModel(spec, encoder, tuned_cross_encoder)
            tuned_encoder = copy_for_tuning(encoder)
            fine_tune_on_pairs(tuned_encoder, pairs, rng, description)
            return SimilarityModel(spec, concatenate_encoders(encoder, tuned_encoder))

        model, features, labels = _fit_with_held_out_features(fit_model, dataset, rng)
        spec.pair_scorer = fit_pair_scorer(features, labels)
        metrics = _compute_metrics(predict_probabilities(features, spec.pair_scorer), labels)
        if isinstance(model.cross_encoder, TorchCrossEncoder):
            model.cross_encoder.export_onnx(output_directory / CROSS_ENCODER_DIRECTORY)
            spec.cross_encoder = model.cross_encoder.encoder.spec
        assert isinstance(model.encoder, TorchEncoder)
        encoder = model.encoder

    def measure_quality(exported_encoder: Encoder) -> float:
        """The mean probability of the true label, which is less noisy than the accuracy."""
        model = SimilarityModel(spec, exported_encoder)
        features, labels = _compute_features(model, dataset.valid)
        return float(1 - np.abs(predict_probabilities(features, spec.pair_scorer) - labels).mean())

    export_encoder(encoder, output_directory)
    spec.encoder = quantize_encoder(
        output_directory,
        encoder.spec,
        dataset.questions,
        measure_quality if spec.has_tuned_half else None,
    )
    write_drug_names(output_directory / DRUG_NAMES_FILE)
    return spec, metrics


def _measure_baseline_cosine(encoder: Encoder, questions: Sequence[str]) -> float:
    """Return the median cosine between distinct questions, or 0 if there are too few."""
    sample = sample_evenly(list(dict.fromkeys(questions)), _BASELINE_SAMPLE_SIZE)
    if len(sample) < 10:
        return 0
    vectors = encoder.encode_texts(sample, None)
    cosines = (vectors @ vectors.T)[np.triu_indices(len(sample), 1)]
    return min(float(np.median(cosines)), _MAX_BASELINE_COSINE)


def _pretrain_on_answers(
    cross_encoder: TorchCrossEncoder, dataset: MatchingDataset, rng: np.random.Generator
) -> None:
    if answer_pairs := build_answer_pairs(dataset.consultations, dataset.labelled, rng):
        cross_encoder.train_intermediate_task(answer_pairs, rng, "Learning from answers")
    else:
        log.warning("Skipping the paper's first stage: it needs answered consultations, or --qa.")


def _fit_with_held_out_features(
    fit_model: FitModel, dataset: MatchingDataset, rng: np.random.Generator
) -> tuple[SimilarityModel, FloatArray, BoolArray]:
    """If the valid split is small, two-fold cross-validation adds held-out pairs."""
    folds = []
    if len(dataset.valid) < _MIN_HELD_OUT_PAIRS:
        for fold_number, (train, held_out) in enumerate(_iter_folds(dataset.train, rng), 1):
            fold_model = fit_model(train, f"Calibrating, fold {fold_number} of 2")
            folds.append(_compute_features(fold_model, held_out))
    model = fit_model(dataset.train, "Learning from question pairs")
    features, labels = zip(*folds, _compute_features(model, dataset.valid), strict=True)
    return model, np.concatenate(features), np.concatenate(labels)


def _iter_folds(
    pairs: Sequence[Pair], rng: np.random.Generator
) -> Iterator[tuple[list[Pair], list[Pair]]]:
    """Pairs that share `question_1` stay in one fold."""
    questions = list(dict.fromkeys(pair.question_1 for pair in pairs))
    selected = {
        questions[index] for index in rng.permutation(len(questions))[: len(questions) // 2]
    }
    first = [pair for pair in pairs if pair.question_1 in selected]
    second = [pair for pair in pairs if pair.question_1 not in selected]
    if first:
        yield from ((first, second), (second, first))


def _compute_features(
    model: SimilarityModel, pairs: Sequence[Pair]
) -> tuple[FloatArray, BoolArray]:
    pairs = pairs[:_MAX_HELD_OUT_PAIRS]
    labels = np.array([pair.label for pair in pairs])
    return model.compute_features(model.prepare_pairs(pairs)), labels


def _compute_metrics(probabilities: FloatArray, labels: BoolArray) -> dict[str, float]:
    metrics = {"pair_accuracy": float(np.mean((probabilities > 0.5) == labels))}
    if (is_likely := probabilities >= MIN_LIKELY_PROBABILITY).any() and labels.any():
        metrics["likely_precision"] = float(labels[is_likely].mean())
        metrics["likely_recall"] = float(is_likely[labels].mean())
    return metrics
