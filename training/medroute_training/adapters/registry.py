"""The adapters that ship with medroute. `pretraining/` trains them and selects the thresholds."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from medroute_core.schemas.api import UrgentReason
from medroute_core.schemas.model_manifest import ClassifierFlag
from medroute_core.text.language import Language

URGENT_REASONS: list[UrgentReason] = [
    reason for reason in get_args(UrgentReason) if reason != "listed_sign"
]
CLASSIFIER_FLAGS: tuple[ClassifierFlag, ...] = get_args(ClassifierFlag.__value__)
MAX_TOKENS = 192


@dataclass(frozen=True)
class Adapter:
    name: str
    base_model: str

    @property
    def directory(self) -> Path:
        return Path(__file__).with_name("weights") / self.name


@dataclass(frozen=True)
class ThresholdAdapter(Adapter):
    threshold: float


@dataclass(frozen=True)
class ClassifierAdapter(Adapter):
    thresholds: tuple[float, ...]
    """In the order of `CLASSIFIER_FLAGS`."""


VERIFIERS: dict[Language, ThresholdAdapter] = {
    "english": ThresholdAdapter("verifier-english", "cross-encoder/nli-deberta-v3-base", 3.0),
    "chinese": ThresholdAdapter("verifier-chinese", "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli", 1.5),
}
ENGLISH_CLASSIFIER = ClassifierAdapter(
    "classifier-english", "sentence-transformers/all-MiniLM-L6-v2", (-0.5, -1, 0.5, 1, -1)
)
ENGLISH_GATE = ThresholdAdapter("gate-english", ENGLISH_CLASSIFIER.base_model, -3.05)
MULTILINGUAL_CLASSIFIER = ClassifierAdapter(
    "classifier-multilingual",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    (0, 1, 0.5, 1, -0.5),
)
