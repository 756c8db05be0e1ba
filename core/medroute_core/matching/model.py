"""The matching part of a model directory, loaded for inference."""

import json
from pathlib import Path

from medroute_core.inference.cross_encoder import OnnxCrossEncoder
from medroute_core.inference.encoder import OnnxEncoder
from medroute_core.matching.similarity import SimilarityModel
from medroute_core.matching.verifier import Verifier
from medroute_core.schemas.device import Device
from medroute_core.schemas.model_manifest import (
    CROSS_ENCODER_DIRECTORY,
    DRUG_NAMES_FILE,
    MATCHING_DIRECTORY,
    VERIFIERS_DIRECTORY,
    MatchingSpec,
    PairScorerSpec,
)
from medroute_core.text.language import Language


class MatchingModel(SimilarityModel):
    encoder: OnnxEncoder

    def __init__(self, model_directory: Path, spec: MatchingSpec, device: Device) -> None:
        self._directory = directory = model_directory / MATCHING_DIRECTORY
        cross_encoder = None
        # The default scorer, which format 1 gets, does not use the cross-encoder.
        if spec.cross_encoder and spec.pair_scorer != PairScorerSpec():
            cross_directory = directory / CROSS_ENCODER_DIRECTORY
            cross_encoder = OnnxCrossEncoder(cross_directory, spec.cross_encoder, device)
        drug_names_path = directory / DRUG_NAMES_FILE
        drug_names = json.loads(drug_names_path.read_bytes()) if drug_names_path.exists() else {}
        super().__init__(
            spec, OnnxEncoder(directory, spec.encoder, device), cross_encoder, drug_names
        )

    def load_verifiers(self) -> dict[Language, Verifier]:
        directory = self._directory / VERIFIERS_DIRECTORY
        return {
            language: Verifier(directory / language, spec, self.encoder.device)
            for language, spec in self.spec.verifiers.items()
        }
