"""Loads the routing components of a model directory."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from medroute_core.inference.encoder import Encoder, EncodeTexts, OnnxEncoder
from medroute_core.inference.onnx_graph import OnnxGraph
from medroute_core.inference.static_encoder import StaticEncoder, StaticWeights
from medroute_core.routing.histories import DoctorHistory
from medroute_core.routing.roster import Roster
from medroute_core.routing.signals import TopicClassifier
from medroute_core.schemas.device import Device
from medroute_core.schemas.model_manifest import (
    ATTENTION_FILE,
    HEAD_FILE,
    QUERY_ENCODER_DIRECTORY,
    ROUTING_DIRECTORY,
    RoutingSpec,
)


class RoutingModel:
    def __init__(self, model_directory: Path, spec: RoutingSpec, device: Device) -> None:
        self._directory = model_directory / ROUTING_DIRECTORY
        self.spec = spec
        self.encoder = OnnxEncoder(self._directory, spec.encoder, device)
        """Encodes doctors' texts."""
        self.query_encoder: Encoder = self.encoder
        if spec.has_query_encoder:
            weights = StaticWeights.from_directory(self._directory / QUERY_ENCODER_DIRECTORY)
            self.query_encoder = StaticEncoder(
                self.encoder.tokenizer.backend, spec.encoder, weights
            )
        self.head = OnnxGraph(self._directory / HEAD_FILE)
        self.topic_classifier = TopicClassifier(spec.triage)

    @cached_property
    def attention(self) -> OnnxGraph:
        return OnnxGraph(self._directory / ATTENTION_FILE)

    def build_roster(
        self, histories: Sequence[DoctorHistory], encode: EncodeTexts | None = None
    ) -> Roster:
        # Slow to import, and not needed to serve queries.
        from medroute_core.routing.roster_building import build_roster, encode_histories

        questions = [entry.question for history in histories for entry in history.consultations]
        self.encoder.tokenizer.require_readable(questions)
        vectors = encode_histories(
            histories, encode or self.encoder.encode_texts, self.spec.stop_words
        )
        return build_roster(histories, vectors, self.attention, self.spec.stop_words)
