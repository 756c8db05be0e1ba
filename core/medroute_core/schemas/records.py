"""The records of a forum's export."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    TypeAdapter,
)

from medroute_core.text.characters import to_half_width
from medroute_core.text.normalization import is_blank, normalize_text


def _reject_blank(text: str) -> str:
    if is_blank(text):
        raise ValueError("is blank")
    return text


def _normalize_timezone(time: datetime) -> datetime:
    """Treat a naive `time` as UTC. Drop historical offsets' seconds, which RFC 3339 forbids."""
    offset = time.utcoffset() or timedelta()
    return time.replace(tzinfo=timezone(timedelta(minutes=offset // timedelta(minutes=1))))


NOT_BLANK = AfterValidator(_reject_blank)
NOT_BLANK_SCHEMA = Field(json_schema_extra={"minLength": 1, "pattern": r"[^\s\x00-\x1f\x7f-\x9f]"})
"""The closest approximation of `NOT_BLANK` in JSON Schema."""

Id = Annotated[str, Field(min_length=1, max_length=200)]
RequestId = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=200),
    AfterValidator(to_half_width),
]
"""An id in a request, normalized like the ids in an export."""
Question = Annotated[str, NOT_BLANK]
Split = Literal["train", "valid", "test"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True)


class Doctor(Record):
    doctor_id: Id
    profile: str = ""
    department: str | None = None
    name: str | None = None
    active: bool = True

    @property
    def description(self) -> str:
        """The department and profile: the doctor's expertise, excluding consultations."""
        return f"{self.department or ''} {self.profile}".strip()


DOCTOR_LIST = TypeAdapter(list[Doctor])


def normalize_departments(departments: Iterable[str | None]) -> NDArray[np.str_]:
    """Return the normalized name of each department, with "" for None."""
    return np.array([normalize_text(name or "") for name in departments], dtype=np.str_)


class Turn(Record):
    role: Literal["patient", "doctor", "unknown"]
    text: str


def join_doctor_turns(turns: Iterable[Turn]) -> str:
    return "\n".join(turn.text for turn in turns if turn.role == "doctor" and turn.text)


class Consultation(Record):
    consultation_id: Id
    question: Question
    doctor_id: Id | None = None
    answer: str = ""
    turns: tuple[Turn, ...] = ()
    category: str | None = None
    asked_at: Annotated[datetime, AfterValidator(_normalize_timezone)] | None = None
    split: Split | None = None
    accepted: bool = False
    post_id: str | None = None
    """The question's id, shared by all its answers. Set only if `consultation_id` is derived."""
    source_question: str | None = Field(default=None, exclude=True, repr=False)
    """The question's cells before conversion to plain text, if they differ from `question`."""

    @property
    def full_answer(self) -> str:
        """The answer, or else the doctor's turns. Empty for an unanswered consultation."""
        return self.answer or join_doctor_turns(self.turns)

    @property
    def replies(self) -> list[str]:
        """The texts that follow the question, in order."""
        texts = [turn.text for turn in self.turns]
        if texts[:1] == [self.question]:
            del texts[0]
        if self.answer and not any(turn.role == "doctor" for turn in self.turns):
            texts.append(self.answer)
        return texts

    @property
    def timestamp(self) -> float | None:
        """None for a future date, which must not rank as the newest."""
        return self.asked_at.timestamp() if self.asked_at and not self.has_future_date else None

    @property
    def has_future_date(self) -> bool:
        # A naive local time is read as UTC, so it can be up to 14 hours ahead.
        return self.asked_at is not None and self.asked_at > datetime.now(UTC) + timedelta(days=1)


DERIVED_FIELDS = frozenset({"post_id", "source_question"})
"""The fields of `Consultation` that the reader computes, and never reads from a column."""


class Pair(Record):
    question_1: Question
    question_2: Question
    label: bool
    split: Split | None = None
