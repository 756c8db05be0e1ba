"""The consultation history of each active doctor."""

import heapq
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import NamedTuple, Self

from medroute_core.schemas.records import Consultation, Doctor
from medroute_core.text.patterns import build_alternation

MAX_HISTORY_CONSULTATIONS = 400
MAX_ATTENDED_DIALOGUES = 100
_HALF_LIFE_SECONDS = 180 * 24 * 3600


class HistoryEntry(NamedTuple):
    """The consultation fields that routing uses. A build holds millions of these in memory."""

    consultation_id: str
    doctor_id: str | None
    question: str
    replies: str

    @classmethod
    def from_consultation(cls, consultation: Consultation) -> Self:
        replies = " ".join(consultation.replies)
        return cls(
            consultation.consultation_id, consultation.doctor_id, consultation.question, replies
        )


type _HeapItem = tuple[float, int, HistoryEntry]
"""Timestamp, input index and entry. The oldest item is the smallest."""


@dataclass(frozen=True)
class DoctorHistory:
    doctor: Doctor
    consultations: Sequence[HistoryEntry] = ()
    """Newest first, at most MAX_HISTORY_CONSULTATIONS."""
    consultation_count: int = 0
    activity: float = 0
    """The consultation count, with each weighted by an exponential decay of its age."""


def collect_histories(
    doctors: Iterable[Doctor], consultations: Iterable[Consultation]
) -> list[DoctorHistory]:
    """Read `consultations` in one pass. Among undated rows, a later row counts as newer."""
    active_doctors = [doctor for doctor in doctors if doctor.active]
    doctor_ids = [doctor.doctor_id for doctor in active_doctors]
    heaps: dict[str, list[_HeapItem]] = {doctor_id: [] for doctor_id in doctor_ids}
    timestamps: dict[str, list[float | None]] = {doctor_id: [] for doctor_id in doctor_ids}
    for index, consultation in enumerate(consultations):
        if (doctor_id := consultation.doctor_id) in heaps:
            timestamp = consultation.timestamp
            timestamps[doctor_id].append(timestamp)
            sort_time = -math.inf if timestamp is None else timestamp
            entry = HistoryEntry.from_consultation(consultation)
            heapq.heappush(heaps[doctor_id], (sort_time, index, entry))
            if len(heaps[doctor_id]) > MAX_HISTORY_CONSULTATIONS:
                heapq.heappop(heaps[doctor_id])

    # Use the 99th percentile: one mistyped year would shift the maximum.
    all_timestamps = chain.from_iterable(timestamps.values())
    sorted_times = sorted(timestamp for timestamp in all_timestamps if timestamp is not None)
    reference_time = sorted_times[int(0.99 * (len(sorted_times) - 1))] if sorted_times else 0
    return [
        DoctorHistory(
            doctor,
            [entry for *_, entry in sorted(heaps[doctor_id], reverse=True)],
            len(timestamps[doctor_id]),
            sum(_compute_decay(timestamp, reference_time) for timestamp in timestamps[doctor_id]),
        )
        for doctor_id, doctor in zip(doctor_ids, active_doctors, strict=True)
    ]


def _compute_decay(timestamp: float | None, reference_time: float) -> float:
    if timestamp is None:
        return 1
    return math.pow(0.5, max(0, reference_time - timestamp) / _HALF_LIFE_SECONDS)


def format_dialogue(consultation: HistoryEntry, stop_words: Sequence[str]) -> str:
    """Join the turns in order, removing `stop_words` from the replies but not the question."""
    replies = consultation.replies
    if stop_words:
        replies = _compile_stop_words(tuple(stop_words)).sub("", replies)
    return " ".join([consultation.question, *replies.split()])


@cache
def _compile_stop_words(words: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(build_alternation(words, _build_word_pattern), re.IGNORECASE)


def _build_word_pattern(word: str) -> str:
    # Chinese has no spaces between words, so only ASCII words require word boundaries.
    return rf"(?<![\w'’-]){re.escape(word)}(?![\w'’-])" if word.isascii() else re.escape(word)
