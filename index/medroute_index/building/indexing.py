"""Writes the model, the roster and the question index to a snapshot directory."""

import logging
import shutil
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from medroute_core.errors import ModelError
from medroute_core.inference.encoder import OnnxEncoder
from medroute_core.inference.vector_index import VectorIndex
from medroute_core.matching.model import MatchingModel
from medroute_core.routing.histories import DoctorHistory
from medroute_core.routing.model import RoutingModel
from medroute_core.schemas.device import Device
from medroute_core.schemas.model_manifest import (
    MATCHING_DIRECTORY,
    MODEL_SUBDIRECTORIES,
    ROUTING_DIRECTORY,
    MatchingSpec,
    ModelManifest,
    RoutingSpec,
)
from medroute_core.system.arrays import FloatArray
from medroute_core.text.completion import WordCompleter
from medroute_index.building.validation import require_finite
from medroute_index.building.vector_cache import EncodeChunks, VectorCache
from medroute_index.snapshots.manifest import (
    MODEL_DIRECTORY,
    QUESTION_INDEX_FILE,
    ROSTER_DIRECTORY,
    WORD_COUNTS_FILE,
    compute_checksums,
    compute_digest,
)

log = logging.getLogger(__name__)


def copy_model(model_directory: Path, snapshot_directory: Path) -> tuple[ModelManifest, str]:
    """Return the model's manifest and digest."""
    manifest = ModelManifest.read_manifest(model_directory)
    target_directory = snapshot_directory / MODEL_DIRECTORY
    target_directory.mkdir()
    # Copied as bytes: serializing an older format again would change the model's digest.
    shutil.copyfile(model_directory / manifest.FILE, target_directory / manifest.FILE)
    for subdirectory in MODEL_SUBDIRECTORIES:
        for source in filter(Path.is_file, (model_directory / subdirectory).rglob("*")):
            destination = target_directory / source.relative_to(model_directory)
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, destination)
    if ModelManifest.read_manifest(model_directory) != manifest:
        raise ModelError(f"{model_directory}: was replaced during the copy; build again")
    return manifest, compute_digest(compute_checksums(target_directory))


@dataclass
class Indexer:
    snapshot_directory: Path
    model_digest: str
    cache_directory: Path
    device: Device
    ray_address: str | None
    caches: list[VectorCache] = field(default_factory=list)

    def index_doctors(self, histories: Sequence[DoctorHistory], spec: RoutingSpec) -> None:
        if new_doctor_count := sum(not history.consultation_count for history in histories):
            # This is also the only symptom of doctor ids that differ between the tables.
            log.info("%d of %d doctors have no consultation.", new_doctor_count, len(histories))
        model = RoutingModel(self.snapshot_directory / MODEL_DIRECTORY, spec, self.device)
        cache = self._open_cache(model.encoder, ROUTING_DIRECTORY)

        def encode_texts(texts: Sequence[str], description: str) -> FloatArray:
            vectors = cache.get_or_encode(texts, description)
            require_finite("the doctors' vectors", vectors)
            return vectors

        roster = model.build_roster(histories, encode_texts)
        require_finite("the doctors' embeddings", roster.embeddings)
        roster.write_directory(self.snapshot_directory / ROSTER_DIRECTORY)

    def index_questions(self, questions: Sequence[str], spec: MatchingSpec) -> None:
        model = MatchingModel(self.snapshot_directory / MODEL_DIRECTORY, spec, self.device)
        model.encoder.tokenizer.require_readable(questions)
        cache = self._open_cache(model.encoder, MATCHING_DIRECTORY)
        vectors = model.encode_texts(questions, "Encoding answered questions", cache.get_or_encode)
        require_finite("the questions' vectors", vectors)
        VectorIndex.from_vectors(vectors).write_file(self.snapshot_directory / QUESTION_INDEX_FILE)
        completer = WordCompleter.from_questions(list(questions))
        completer.write_file(self.snapshot_directory / WORD_COUNTS_FILE)

    def drop_unused_vectors(self, retained_model_digests: Collection[str]) -> None:
        for cache in self.caches:
            cache.drop_unused()
        for path in self.cache_directory.glob("*"):
            if path.name.partition("-")[0] not in retained_model_digests:
                path.unlink()

    def _open_cache(self, encoder: OnnxEncoder, subdirectory: str) -> VectorCache:
        def encode_locally(chunks: Sequence[Sequence[str]]) -> Iterator[tuple[int, FloatArray]]:
            return enumerate(encoder.encode_texts(chunk, None) for chunk in chunks)

        encode_chunks: EncodeChunks = encode_locally
        if self.ray_address:
            from medroute_index.building.ray_encoding import create_ray_encoder

            encode_chunks = create_ray_encoder(
                self.ray_address,
                self.snapshot_directory / MODEL_DIRECTORY / subdirectory,
                encoder.spec,
                self.device,
            )
        file_name = f"{self.model_digest}-{subdirectory}-{encoder.device}-{encoder.precision}.bin"
        path = self.cache_directory / file_name
        self.caches.append(VectorCache(path, encoder.spec.width, encode_chunks))
        return self.caches[-1]
