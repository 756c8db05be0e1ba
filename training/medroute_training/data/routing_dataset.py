"""The training and validation data of the routing model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from medroute_core.datasets.splits import ForumRecords
from medroute_core.inference.encoder import Encoder
from medroute_core.routing.histories import MAX_ATTENDED_DIALOGUES, DoctorHistory, format_dialogue
from medroute_core.routing.roster_building import VectorsByText, encode_histories
from medroute_core.schemas.records import Consultation
from medroute_core.text.normalization import hash_question
from medroute_training.data.evaluation_set import EvaluationSet, RoutedQuestion, group_questions

_MIN_TRAIN_QUESTIONS = 10
_MAX_VALID_QUESTIONS = 2000


@dataclass(frozen=True)
class RoutingDataset:
    histories: list[DoctorHistory]
    """Built from the train split only."""
    valid: list[RoutedQuestion]
    stop_words: Sequence[str]

    @classmethod
    def from_dataset(
        cls,
        forum: ForumRecords,
        stop_words: Sequence[str],
        feedback_consultations: Iterable[Consultation] = (),
    ) -> Self:
        valid_set = EvaluationSet.from_dataset(forum, ["train"], "valid", feedback_consultations)
        # Sorting by hash makes the sample uniform and deterministic.
        valid = sorted(valid_set.questions, key=lambda question: hash_question(question.text))
        return cls(valid_set.histories, valid[:_MAX_VALID_QUESTIONS], stop_words)

    @cached_property
    def recent_histories(self) -> list[DoctorHistory]:
        """The histories, truncated to the consultations that gradients are computed on."""
        return [
            replace(history, consultations=history.consultations[:MAX_ATTENDED_DIALOGUES])
            for history in self.histories
        ]

    @cached_property
    def train(self) -> list[RoutedQuestion]:
        entries = (entry for history in self.recent_histories for entry in history.consultations)
        return group_questions(entries, self.histories)

    @cached_property
    def profiles(self) -> list[str]:
        return [history.doctor.description for history in self.histories]

    @cached_property
    def dialogues(self) -> list[list[str]]:
        return [
            [format_dialogue(entry, self.stop_words) for entry in history.consultations]
            for history in self.recent_histories
        ]

    def describe_missing_data(self) -> str | None:
        """Return the unmet requirement for training, or None if the data is sufficient."""
        if sum(bool(history.consultations) for history in self.histories) < 2:
            return "it needs two active doctors whose doctor_id is on consultations"
        if len(self.train) < _MIN_TRAIN_QUESTIONS or not self.valid:
            return f"it needs {_MIN_TRAIN_QUESTIONS} questions for training and some for validation"
        return None

    def encode_texts(self, encoder: Encoder, *, use_full_histories: bool = False) -> VectorsByText:
        histories = self.histories if use_full_histories else self.recent_histories
        valid_texts = [question.text for question in self.valid]
        valid_vectors = encoder.encode_texts(valid_texts, "Encoding validation questions")
        return {
            **dict(zip(valid_texts, valid_vectors, strict=True)),
            **encode_histories(histories, encoder.encode_texts, self.stop_words),
        }
