"""The location and kind of personal data in a text."""

from typing import Literal, NamedTuple

type PersonalDataKind = Literal["name", "address", "date", "phone", "email", "id", "link", "handle"]


class PersonalDataSpan(NamedTuple):
    start: int
    end: int
    kind: PersonalDataKind
