"""The pretrained encoders and the training method of each --preset value."""

from collections.abc import Mapping
from dataclasses import dataclass

from medroute_core.text.language import Language

type EncoderByLanguage = Mapping[Language, str]


@dataclass(frozen=True)
class Preset:
    routing_encoders: EncoderByLanguage
    matching_encoders: EncoderByLanguage
    """Sentence encoders, because the dataset may have no labelled pairs to fine-tune on."""
    max_tokens: int
    follows_paper: bool = False


_MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MINILM_ENCODERS: EncoderByLanguage = {
    "english": "sentence-transformers/all-MiniLM-L6-v2",
    "chinese": _MULTILINGUAL_ENCODER,
    "other": _MULTILINGUAL_ENCODER,
}
_MPNET_ENCODERS: EncoderByLanguage = {
    **_MINILM_ENCODERS,
    "english": "sentence-transformers/all-mpnet-base-v2",
}
_BERT_ENCODERS: EncoderByLanguage = {
    "english": "google-bert/bert-base-uncased",
    "chinese": "google-bert/bert-base-chinese",
    "other": "google-bert/bert-base-multilingual-cased",
}
_LARGE_ROUTING_ENCODERS: EncoderByLanguage = {
    **_MPNET_ENCODERS,
    "chinese": _BERT_ENCODERS["chinese"],
}

PRESETS = {
    "fast": Preset(_MINILM_ENCODERS, _MINILM_ENCODERS, max_tokens=256),
    "accurate": Preset(_LARGE_ROUTING_ENCODERS, _MPNET_ENCODERS, max_tokens=384),
    "paper": Preset(_BERT_ENCODERS, _MINILM_ENCODERS, max_tokens=512, follows_paper=True),
}
