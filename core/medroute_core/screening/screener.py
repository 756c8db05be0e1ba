"""Decides whether a query is urgent, and whether a text can be reused for another patient."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from medroute_core.inference.tokenization import TextTokenizer
from medroute_core.schemas.api import Caution, UrgentReason
from medroute_core.schemas.device import Device
from medroute_core.schemas.model_manifest import ModelManifest
from medroute_core.screening.classifier import TextClassifier
from medroute_core.screening.urgent_signs import UrgentSigns
from medroute_core.text.greetings import clean_question

_ATTACHMENT = re.compile(r"\[(?:image|video|attachment)\]|https?://|\.(?:jpe?g|png|pdf)\b", re.I)


@dataclass(frozen=True)
class UrgencyScreening:
    urgent_reason: UrgentReason | None
    is_unreadable: bool


@dataclass(frozen=True)
class Screening(UrgencyScreening):
    cautions: list[Caution]
    """Why no archived answer settles the query, even one to the same text."""


class Screener(ABC):
    @abstractmethod
    def screen_query(self, query: str) -> Screening:
        """`query` must be masked: a name or phone number raises the classifier's urgency logit."""

    def screen_urgency(self, query: str, mask_text: Callable[[str], str]) -> UrgencyScreening:
        """Screen an unmasked `query` without the cautions, which is faster with a gate."""
        return self.screen_query(mask_text(query))

    @abstractmethod
    def screen_answer(self, question: str, answer: str) -> list[Caution]:
        """Return why `answer` does not hold for another patient who asks `question`."""


def format_consultation(question: str, answer: str) -> str:
    """Return the classifier's input for an answer, which is judged against its question."""
    return f"Q: {clean_question(question)} A: {answer}"


def load_screener(
    model_directory: Path,
    manifest: ModelManifest,
    tokenizer: TextTokenizer,
    signs_path: Path | None,
    device: Device = "cpu",
) -> Screener:
    """`tokenizer` is that of one of the model's encoders."""
    if manifest.classifier is None:
        return RuleScreener(tokenizer, signs_path)
    classifier = TextClassifier(model_directory, manifest.classifier, device)
    return ClassifierScreener(classifier, signs_path)


class ClassifierScreener(Screener):
    """The forum's own urgent signs, from `signs_path`, add to the classifier."""

    def __init__(self, classifier: TextClassifier, signs_path: Path | None) -> None:
        self._classifier = classifier
        self._signs = UrgentSigns.from_file(signs_path) if signs_path else None

    def screen_query(self, query: str) -> Screening:
        text = clean_question(query)
        urgent_reason: UrgentReason | None = None
        cautions: list[Caution] = []
        chunks = self._classifier.tokenize_text(text)
        if is_readable := self._classifier.can_read(text, chunks):
            flags, urgent_reason = self._classifier.classify_chunks(chunks)
            if "unseen" in flags or _ATTACHMENT.search(text):
                cautions.append("unseen")
            elif "bare_topic" in flags:
                cautions.append("bare_topic")
        else:
            cautions.append("unverified")
        return Screening(urgent_reason or self._match_signs(query), not is_readable, cautions)

    def screen_urgency(self, query: str, mask_text: Callable[[str], str]) -> UrgencyScreening:
        if self._classifier.is_clearly_harmless(clean_question(query)):
            return UrgencyScreening(self._match_signs(query), is_unreadable=False)
        return super().screen_urgency(query, mask_text)

    def _match_signs(self, query: str) -> UrgentReason | None:
        return "listed_sign" if self._signs and self._signs.matches_text(query) else None

    def screen_answer(self, question: str, answer: str) -> list[Caution]:
        chunks = self._classifier.tokenize_text(format_consultation(question, answer))
        flags = self._classifier.classify_chunks(chunks).flags
        return [flag for flag in ("personal_answer", "emergency_referral") if flag in flags]


class RuleScreener(Screener):
    """For a format 1 model, which has no classifier. It errs towards a caution."""

    _REFERENCE = re.compile(
        r"\b(?:th(?:is|ese)|photo|picture|image|attach|upload|my (?:\w+ ){0,2}(?:result|report))"
        r"|\b(?:take|use|give|stop) (?:it|them)\b|这|[如见附看]图|图片|照片|附件|报告|片子",
        re.I,
    )
    _MAX_TOPIC_BYTES = 20

    def __init__(self, tokenizer: TextTokenizer, signs_path: Path | None) -> None:
        self._tokenizer = tokenizer
        self._signs = UrgentSigns.from_file(signs_path)

    def screen_query(self, query: str) -> Screening:
        text = clean_question(query)
        cautions: list[Caution] = []
        if self._REFERENCE.search(text) or _ATTACHMENT.search(text):
            cautions.append("unseen")
        elif len(text.encode()) <= self._MAX_TOPIC_BYTES and "?" not in text:
            cautions.append("bare_topic")
        urgent_reason: UrgentReason | None = (
            "listed_sign" if self._signs.matches_text(query) else None
        )
        return Screening(urgent_reason, not self._tokenizer.tokenize_text(text).readable, cautions)

    def screen_answer(self, question: str, answer: str) -> list[Caution]:
        return []
