"""The file names in a model directory, and the manifest that describes it."""

from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import BaseModel, ValidationError

from medroute_core.errors import MedrouteError, ModelError
from medroute_core.schemas.api import UrgentReason
from medroute_core.schemas.format_version import check_format_version
from medroute_core.text.language import Language

ROUTING_DIRECTORY = "routing"
MATCHING_DIRECTORY = "matching"
CLASSIFIER_DIRECTORY = "classifier"
MODEL_SUBDIRECTORIES = (ROUTING_DIRECTORY, MATCHING_DIRECTORY, CLASSIFIER_DIRECTORY)
QUERY_ENCODER_DIRECTORY = "query_encoder"
GATE_DIRECTORY = "gate"
CROSS_ENCODER_DIRECTORY = "cross"
VERIFIERS_DIRECTORY = "verifiers"
ENCODER_FILE = "encoder.onnx"
INT8_ENCODER_FILE = "encoder.int8.onnx"
TOKENIZER_FILE = "tokenizer.json"
ATTENTION_FILE = "attention.onnx"
HEAD_FILE = "head.onnx"
DRUG_NAMES_FILE = "drug_names.json"

type ClassifierFlag = Literal[
    "urgent", "unseen", "bare_topic", "personal_answer", "emergency_referral"
]


class Manifest(BaseModel):
    """The versioned description of a directory."""

    FILE: ClassVar[str]
    FORMAT: ClassVar[int]
    ERROR: ClassVar[type[MedrouteError]]

    format: int

    @classmethod
    def read_manifest(cls, directory: Path) -> Self:
        path = directory / cls.FILE
        if not path.is_file():
            raise cls.ERROR(f"{directory}: not a medroute {path.stem} (it has no {cls.FILE})")
        content = path.read_bytes()
        try:
            stored_version = Manifest.model_validate_json(content).format
            check_format_version(stored_version, cls.FORMAT, path, cls.ERROR)
            return cls.model_validate_json(content)
        except ValidationError:
            raise cls.ERROR(f"{path}: corrupt (not a valid manifest)") from None

    def write_manifest(self, directory: Path) -> None:
        (directory / self.FILE).write_text(self.model_dump_json(indent=1), encoding="utf-8")


class EncoderSpec(BaseModel):
    name: str
    """The pretrained encoder that training started from."""
    width: int
    max_tokens: int
    padding_id: int
    unknown_id: int | None
    prompt: str = ""
    """Prepended to every text."""
    int8_probe: list[float] | None = None
    """The int8 graph's vector for `PROBE_TEXT`. None if the model has no int8 graph."""


class Weights(BaseModel):
    """A weight for each of the signals in `medroute_core.routing.signals`."""

    head: float = 0
    centroid: float = 0
    department: float = 0
    words: float = 0
    department_words: float = 0
    activity: float = 0
    novelty: float = 0
    distinctness: float = 0
    balance: float = 0


class Calibration(BaseModel):
    """A linear map from raw to calibrated log-odds."""

    slope: float = 1
    intercept: float = 0


class Triage(BaseModel):
    topic_weights: list[float]
    topic_bias: float
    """With `topic_weights`, a logistic model of whether a question is on topic for the forum."""
    least_similarity: float
    """The minimum similarity of a doctor's centroid to the question, to count as a good fit."""


class RoutingSpec(BaseModel):
    encoder: EncoderSpec
    stop_words: list[str]
    retrieval_weights: Weights
    weights: Weights
    weights_without_head: Weights
    """Fitted separately, so that evaluation can measure the head's contribution fairly."""
    calibration: Calibration
    triage: Triage
    has_query_encoder: bool = False
    """Queries use a static encoder, distilled from `encoder`. The other fields are fitted to it."""


class PairScorerSpec(BaseModel):
    """A logistic model of whether two questions ask the same thing.

    The defaults need no labelled pairs. `matching.similarity.PAIR_FEATURES` names the weights.
    """

    weights: tuple[float, float, float, float] = (12, 0, 0, 0)
    intercept: float = -7.5


class VerifierSpec(BaseModel):
    encoder: EncoderSpec
    threshold: float
    """The minimum log-odds of entailment, in each direction, for a duplicate."""


class MatchingSpec(BaseModel):
    """Format 1 has only the encoders. Its pair scorer and thresholds are ignored."""

    encoder: EncoderSpec
    cross_encoder: EncoderSpec | None = None
    has_tuned_half: bool = False
    """A vector is the pretrained encoder's, for search, followed by the fine-tuned encoder's."""
    baseline_cosine: float = 0
    """The mean cosine of two random questions, which makes thresholds hold for any encoder."""
    pair_scorer: PairScorerSpec = PairScorerSpec()
    verifiers: dict[Language, VerifierSpec] = {}


class ClassifierSpec(BaseModel):
    encoder: EncoderSpec
    is_multilingual: bool
    thresholds: dict[ClassifierFlag, float]
    """The minimum logit of each flag, in the order of the graph's first outputs."""
    urgent_reasons: list[UrgentReason]
    """The graph's remaining outputs."""
    gate_threshold: float | None = None
    """The urgency gate's minimum logit for the classifier to run. None if there is no gate."""


class ModelManifest(Manifest):
    FILE = "model.json"
    FORMAT = 2
    ERROR = ModelError

    preset: str
    seed: int
    routing: RoutingSpec | None
    matching: MatchingSpec | None
    metrics: dict[str, float]
    """Measured on the held-out rows that training also used for model selection."""
    classifier: ClassifierSpec | None = None
    """None in format 1."""
