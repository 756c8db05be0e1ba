"""Which of several answers to one question is shown."""

from enum import IntFlag

_MIN_RELATIVE_LENGTH = 0.25
_FULL_ANSWER_BYTES = 400


class Preference(IntFlag):
    """The answer with the highest value is shown, and among equals the newest."""

    BY_DOCTOR = 1
    SUBSTANTIVE = 2
    SELF_CONTAINED = 4
    ACCEPTED = 8


def measure_answer(answer: str) -> int:
    """Return the length in UTF-8 bytes, which weights scripts about equally, up to a cap."""
    return min(len(answer[:_FULL_ANSWER_BYTES].encode()), _FULL_ANSWER_BYTES)


def is_substantive(answer_length: int, longest_length: int) -> bool:
    """A reply such as "Glad it helped" is far shorter than the question's longest answer."""
    return answer_length >= _MIN_RELATIVE_LENGTH * longest_length
