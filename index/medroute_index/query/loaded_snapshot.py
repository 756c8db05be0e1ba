"""The models and indexes of a snapshot, loaded into memory."""

from medroute_core.inference.vector_index import MAX_EXACT_SEARCH_ROWS, VectorIndex
from medroute_core.matching.model import MatchingModel
from medroute_core.routing.model import RoutingModel
from medroute_core.routing.recommender import Recommender
from medroute_core.routing.roster import Roster
from medroute_core.schemas.model_manifest import ModelManifest
from medroute_core.screening.screener import load_screener
from medroute_core.text.completion import WordCompleter
from medroute_index.query.matcher import Matcher
from medroute_index.settings import Settings
from medroute_index.snapshots.manifest import (
    MODEL_DIRECTORY,
    QUESTION_INDEX_FILE,
    ROSTER_DIRECTORY,
    WORD_COUNTS_FILE,
)
from medroute_index.snapshots.snapshot import Snapshot


class LoadedSnapshot:
    """The query components that do not depend on the store. The caller closes `snapshot`."""

    def __init__(self, snapshot: Snapshot, settings: Settings) -> None:
        self.snapshot = snapshot
        self.manifest = snapshot.manifest
        self.settings = settings
        model_directory = snapshot.directory / MODEL_DIRECTORY
        self.model_manifest = model_manifest = ModelManifest.read_manifest(model_directory)
        self.recommender: Recommender | None = None
        """Uses the roster as it was built; `DoctorDirectory.recommender` has the live changes."""
        self.matcher: Matcher | None = None

        matching_model = None
        if model_manifest.routing and self.manifest.doctors:
            routing_model = RoutingModel(model_directory, model_manifest.routing, settings.device)
            roster = Roster.from_directory(snapshot.directory / ROSTER_DIRECTORY)
            self.recommender = Recommender(routing_model, roster)
            encoder = routing_model.encoder
        if model_manifest.matching and self.manifest.questions:
            matching_model = MatchingModel(
                model_directory, model_manifest.matching, settings.device
            )
            encoder = matching_model.encoder
        self.device = encoder.device
        self.screener = load_screener(
            model_directory, model_manifest, encoder.tokenizer, settings.urgent_signs, self.device
        )
        if matching_model:
            index = VectorIndex.from_file(snapshot.directory / QUESTION_INDEX_FILE)
            # Searching a small index is faster than a round trip to the GPU.
            if self.device == "cuda" and index.faiss_index.ntotal > MAX_EXACT_SEARCH_ROWS:
                # Imported lazily, because it requires the gpu extra.
                from medroute_core.inference.gpu.search import GpuVectorIndex

                index = GpuVectorIndex(index)
            completer = (
                WordCompleter.from_file(snapshot.directory / WORD_COUNTS_FILE)
                if WORD_COUNTS_FILE in self.manifest.checksums
                else None
            )
            self.matcher = Matcher(matching_model, index, self.screener, completer)
