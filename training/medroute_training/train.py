"""Train a model on a forum export and write the model directory."""

import logging
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from medroute_core.datasets.forum import ForumDataset
from medroute_core.datasets.splits import split_pairs
from medroute_core.errors import DataError, ModelError
from medroute_core.schemas.model_manifest import (
    MATCHING_DIRECTORY,
    MODEL_SUBDIRECTORIES,
    ROUTING_DIRECTORY,
    ModelManifest,
)
from medroute_core.schemas.records import Pair, Split
from medroute_core.system.atomic_write import check_output_directory, write_directory_atomically
from medroute_core.system.parallel import get_cpu_count
from medroute_training.adapters.export import export_classifier, export_verifiers
from medroute_training.data.language import detect_language
from medroute_training.data.routing_dataset import RoutingDataset
from medroute_training.data.sources import (
    DataSources,
    describe_missing_pairs,
    list_answered_questions,
)
from medroute_training.encoder.distributed import get_process_state
from medroute_training.encoder.torch_encoder import TorchEncoder
from medroute_training.matching import cross_encoder
from medroute_training.matching.answers import iter_answered_consultations
from medroute_training.matching.stages import MatchingDataset, train_matching
from medroute_training.presets import PRESETS, EncoderByLanguage
from medroute_training.routing.stages import train_routing
from medroute_training.routing.stop_words import STOP_WORDS

log = logging.getLogger(__name__)


def train(
    data: str | Path,
    out: str | Path,
    *,
    preset: str = "fast",
    encoder: str | Path | None = None,
    pairs: str | Path | None = None,
    qa: Sequence[str | Path] = (),
    feedback: str | Path | None = None,
    seed: int = 0,
    freeze_encoder: bool = False,
    verifier: bool = True,
    overwrite: bool = False,
    columns: str | Path | None = None,
    encoding: str | None = None,
    home: str | Path | None = None,
) -> ModelManifest:
    """Train the models that `data` supports (routing, matching or both) and write them to `out`.

    Without `verifier`, only the same text is a duplicate, and the model is smaller.
    Records that are erased in the store of `home` are excluded.
    """
    if preset not in PRESETS:
        raise ModelError(f"the preset must be one of {', '.join(PRESETS)}")
    config, output_directory = PRESETS[preset], Path(out)
    if freeze_encoder and not config.follows_paper:
        raise ModelError("--freeze-encoder requires --preset paper")
    _check_model_output(output_directory, overwrite=overwrite)

    sources = DataSources(home, columns, encoding)
    feedback_dataset = sources.open_extra_dataset(feedback) if feedback else None
    forum, labelled_pairs = sources.load_data(data, pairs, feedback_dataset)
    stop_words = STOP_WORDS if config.follows_paper else ()
    routing_dataset = _build_routing_dataset(forum, stop_words, feedback_dataset)
    pairs_by_split = _split_usable_pairs(labelled_pairs)
    answered_questions = list_answered_questions(forum)
    forum_consultations = (
        list(iter_answered_consultations(forum, assign_splits=True)) if forum else []
    )
    consultations = [
        consultation
        for qa_dataset in map(sources.open_extra_dataset, qa)
        for consultation in iter_answered_consultations(qa_dataset, assign_splits=False)
    ]
    sources.log_invalid_rows()
    if pairs_by_split["train"]:
        consultations += forum_consultations
    pair_questions = [pair.question_1 for pair in pairs_by_split["train"]]
    if not routing_dataset and not answered_questions and not pair_questions:
        raise DataError(
            f"{data}: too little to train on; training requires doctors with consultations that "
            "reference their doctor_id, answered consultations, or labelled pairs"
        )
    matching_dataset = MatchingDataset(
        pairs_by_split["train"],
        pairs_by_split["valid"],
        labelled_pairs,
        consultations,
        pair_questions or [consultation.question for consultation in forum_consultations],
    )

    def load_encoder(
        default_encoders: EncoderByLanguage,
        task_name: str,
        *text_groups: list[str],
        max_tokens: int = config.max_tokens,
    ) -> TorchEncoder:
        pretrained = str(encoder or default_encoders[detect_language(list(chain(*text_groups)))])
        torch_encoder = TorchEncoder(pretrained, max_tokens, use_declared_length=bool(encoder))
        for texts in text_groups:
            torch_encoder.tokenizer.require_readable(texts)
        device_name = "GPU" if torch_encoder.device.type == "cuda" else "CPU"
        log.info("Training %s from %s, on the %s", task_name, pretrained, device_name)
        return torch_encoder

    # Everything is loaded before training starts, so that a failed download wastes no training.
    routing_questions: list[str] = []
    routing_encoder = matching_encoder = cross_encoder_base = None
    if routing_dataset:
        routing_questions = [question.text for question in routing_dataset.train]
        routing_encoder = load_encoder(config.routing_encoders, "routing", routing_questions)
    if answered_questions or pair_questions:
        matching_texts = (answered_questions, pair_questions)
        matching_encoder = load_encoder(
            config.matching_encoders, "similar questions", *matching_texts
        )
        if config.follows_paper and pair_questions:
            cross_encoder_base = load_encoder(
                config.routing_encoders,
                "the cross-encoder",
                *matching_texts,
                max_tokens=cross_encoder.MAX_TOKENS,
            )

    torch.set_num_threads(max(1, get_cpu_count() // get_process_state().num_processes))
    with _stage_model_directory(output_directory) as staging_directory:
        all_questions = routing_questions + answered_questions + pair_questions
        manifest = ModelManifest(
            format=ModelManifest.FORMAT,
            preset=preset,
            seed=seed,
            routing=None,
            matching=None,
            metrics={},
            classifier=export_classifier(all_questions, staging_directory),
        )
        verifiers = {}
        if verifier and matching_encoder:
            verifiers = export_verifiers(all_questions, staging_directory)

        torch.manual_seed(seed)
        rng = np.random.default_rng(seed)
        if routing_dataset and routing_encoder:
            manifest.routing, metrics = train_routing(
                routing_encoder,
                routing_dataset,
                staging_directory / ROUTING_DIRECTORY,
                rng,
                follow_paper=config.follows_paper,
                freeze_encoder=freeze_encoder,
            )
            manifest.metrics |= metrics
        if matching_encoder:
            manifest.matching, metrics = train_matching(
                matching_encoder,
                cross_encoder.TorchCrossEncoder(cross_encoder_base) if cross_encoder_base else None,
                matching_dataset,
                staging_directory / MATCHING_DIRECTORY,
                rng,
            )
            manifest.matching.verifiers = verifiers
            manifest.metrics |= metrics
        manifest.write_manifest(staging_directory)
        if get_process_state().is_main_process:
            _check_model_output(output_directory, overwrite=overwrite)
    return manifest


@contextmanager
def _stage_model_directory(output_directory: Path) -> Generator[Path]:
    """Yield a staging directory, which only the main process moves to `output_directory`.

    Every process trains the same model, so the other processes discard theirs.
    """
    with (
        write_directory_atomically(output_directory)
        if get_process_state().is_main_process
        else TemporaryDirectory() as staging_directory
    ):
        yield Path(staging_directory)


def _check_model_output(output_directory: Path, *, overwrite: bool) -> None:
    check_output_directory(
        output_directory,
        overwrite=overwrite,
        is_replaceable=_is_model_directory,
        content_name="a model",
        error_type=ModelError,
    )


def _is_model_directory(directory: Path) -> bool:
    """Return whether `directory` contains a model manifest and only the files of a model."""
    model_entries = {ModelManifest.FILE, *MODEL_SUBDIRECTORIES}
    has_manifest = (directory / ModelManifest.FILE).is_file()
    return has_manifest and all(path.name in model_entries for path in directory.iterdir())


def _build_routing_dataset(
    forum: ForumDataset | None, stop_words: Sequence[str], feedback_dataset: ForumDataset | None
) -> RoutingDataset | None:
    """Return None if `forum` has too little data to train routing."""
    if forum is None or not forum.read_doctors():
        return None
    feedback_consultations = feedback_dataset.iter_consultations() if feedback_dataset else ()
    dataset = RoutingDataset.from_dataset(forum, stop_words, feedback_consultations)
    if missing_data := dataset.describe_missing_data():
        log.warning("Not training routing: %s.", missing_data)
        return None
    return dataset


def _split_usable_pairs(pairs: list[Pair]) -> dict[Split, list[Pair]]:
    """Return empty splits if `pairs` are insufficient to train the pair scorer."""
    pairs_by_split = split_pairs(pairs)
    if pairs and (missing_data := describe_missing_pairs(pairs_by_split)):
        log.warning("Not training on the labelled pairs: %s.", missing_data)
        return split_pairs([])
    return pairs_by_split
