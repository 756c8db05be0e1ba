"""Doctor histories, and held-out questions labelled with the doctors who answered them."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from medroute_core.datasets.splits import ForumRecords, split_consultations
from medroute_core.privacy.masker import Masker
from medroute_core.routing.histories import DoctorHistory, HistoryEntry, collect_histories
from medroute_core.schemas.records import Consultation, Split
from medroute_core.system.arrays import BoolArray
from medroute_core.text.greetings import compute_fingerprint
from medroute_core.text.normalization import hash_question

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RoutedQuestion:
    text: str
    doctors: tuple[int, ...]
    """The indices, in the list of histories, of the doctors who answered `text`."""


@dataclass(frozen=True)
class EvaluationSet:
    histories: list[DoctorHistory]
    questions: list[RoutedQuestion]

    @classmethod
    def from_dataset(
        cls,
        forum: ForumRecords,
        history_splits: Collection[Split],
        held_out_split: Split,
        feedback_consultations: Iterable[Consultation] = (),
    ) -> Self:
        """Build the histories from `history_splits` and the questions from `held_out_split`.

        `feedback_consultations` join the histories unless `forum` has the same question, so they
        change no split and leak no held-out label.
        """
        masker = Masker()

        def compute_masked_fingerprint(consultation: Consultation) -> bytes:
            # Feedback is masked with its snapshot's settings, and the export is unmasked.
            return compute_fingerprint(masker.mask_text(consultation.question))

        new_feedback = {
            compute_masked_fingerprint(consultation): consultation
            for consultation in feedback_consultations
        }
        feedback_count = len(new_feedback)
        held_out_entries: list[HistoryEntry] = []

        def iter_history_consultations() -> Iterable[Consultation]:
            for split, consultation in split_consultations(forum):
                if new_feedback:
                    new_feedback.pop(compute_masked_fingerprint(consultation), None)
                if split in history_splits:
                    yield consultation
                elif split == held_out_split:
                    held_out_entries.append(HistoryEntry.from_consultation(consultation))
            yield from new_feedback.values()

        histories = collect_histories(forum.read_doctors(), iter_history_consultations())
        if feedback_count:
            doctor_ids = {history.doctor.doctor_id for history in histories}
            used_count = sum(record.doctor_id in doctor_ids for record in new_feedback.values())
            log.info(
                "Feedback: using %d of %d assignments; the rest repeat a question of the export or "
                "name a doctor who is not active",
                used_count,
                feedback_count,
            )
        return cls(histories, group_questions(held_out_entries, histories))

    @property
    def relevance_mask(self) -> BoolArray:
        return build_relevance_mask(self.questions, len(self.histories))


def group_questions(
    entries: Iterable[HistoryEntry], histories: Sequence[DoctorHistory]
) -> list[RoutedQuestion]:
    """Return one item for each distinct question that a doctor in `histories` answered."""
    row_by_id = {history.doctor.doctor_id: row for row, history in enumerate(histories)}
    groups: dict[bytes, tuple[str, set[int]]] = {}
    for entry in entries:
        if entry.doctor_id in row_by_id:
            question_hash = hash_question(entry.question)
            _, doctor_rows = groups.setdefault(question_hash, (entry.question, set()))
            doctor_rows.add(row_by_id[entry.doctor_id])
    return [RoutedQuestion(text, tuple(sorted(rows))) for text, rows in groups.values()]


def build_relevance_mask(questions: Sequence[RoutedQuestion], doctor_count: int) -> BoolArray:
    """Return a (question, doctor) mask that is true where the doctor answered the question."""
    mask = np.zeros((len(questions), doctor_count), dtype=bool)
    for row, question in enumerate(questions):
        mask[row, list(question.doctors)] = True
    return mask
