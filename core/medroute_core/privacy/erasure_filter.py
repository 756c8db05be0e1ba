"""Identifies the erased consultations and pairs in an export or a snapshot."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Self

from medroute_core.schemas.records import Consultation, Pair
from medroute_core.schemas.stored import Erasure
from medroute_core.text.format_1 import to_format_1_text
from medroute_core.text.greetings import compute_fingerprint


@dataclass(frozen=True)
class ErasureFilter:
    by_id: Mapping[str, Erasure]

    def resolve_fingerprints(self, consultations: Iterable[Consultation]) -> Self:
        """Fill in the fingerprints of consultations erased before any snapshot contained them."""
        by_id = dict(self.by_id)
        if any(erasure.wording is None for erasure in by_id.values()):
            for consultation in consultations:
                for key in (consultation.consultation_id, consultation.post_id):
                    if key in by_id and by_id[key].wording is None:
                        fingerprint = compute_fingerprint(consultation.question)
                        by_id[key] = by_id[key].with_fingerprints([fingerprint])
        return type(self)(by_id)

    @cached_property
    def every_copy_fingerprints(self) -> set[bytes]:
        """The fingerprints of the erasures that apply to every copy of their question."""
        erasures = (erasure for erasure in self.by_id.values() if erasure.every_copy)
        return {fingerprint for erasure in erasures for fingerprint in erasure.fingerprints}

    @cached_property
    def erasure_times(self) -> dict[bytes, datetime]:
        """The time of the last erasure of each fingerprint."""
        erasures = sorted(self.by_id.values(), key=lambda erasure: erasure.erased_at)
        return {key: erasure.erased_at for erasure in erasures for key in erasure.fingerprints}

    @cached_property
    def all_fingerprints(self) -> set[bytes]:
        return set(self.erasure_times)

    def covers_consultation(self, consultation: Consultation) -> bool:
        if consultation.consultation_id in self.by_id or consultation.post_id in self.by_id:
            return True
        if not (fingerprints := self.every_copy_fingerprints):
            return False
        # An erasure of release 0.1.0 has the fingerprint of the text as that release read it.
        source = consultation.source_question
        return compute_fingerprint(consultation.question) in fingerprints or (
            source is not None and compute_fingerprint(to_format_1_text(source)) in fingerprints
        )

    def filter_pairs(self, pairs: list[Pair]) -> list[Pair]:
        """Drop each pair with an erased question, by fingerprint because a pair has no id."""
        if not (fingerprints := self.all_fingerprints):
            return pairs
        return [
            pair
            for pair in pairs
            if fingerprints.isdisjoint(map(compute_fingerprint, (pair.question_1, pair.question_2)))
        ]


EMPTY_ERASURE_FILTER = ErasureFilter({})
