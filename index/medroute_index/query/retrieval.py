"""Retrieves the nearest answered questions from a snapshot and from the live consultations."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from medroute_core.inference.vector_index import VectorIndex
from medroute_core.system.arrays import FloatArray
from medroute_index.snapshots.archive import Archive, ArchiveRecord
from medroute_index.snapshots.preference import Preference, is_substantive, measure_answer

if TYPE_CHECKING:
    from medroute_index.query.live_archive import LiveArchive


class Answer(NamedTuple):
    record: ArchiveRecord
    is_self_contained: bool
    is_accepted: bool = False


class Hit(NamedTuple):
    """A question, with the answer to show."""

    fingerprint: bytes
    vector: FloatArray
    answer: Answer
    answer_count: int


@dataclass(frozen=True)
class Retriever:
    """The consultations that one query may match. `archive` already has the filter applied."""

    archive: Archive
    live: LiveArchive | None = None
    category: str | None = None
    excluded_ids: Collection[str] = ()

    def retrieve_hits(
        self,
        index: VectorIndex,
        vector: FloatArray | None,
        count: int,
        fingerprint: bytes,
        text_hash: bytes,
    ) -> list[Hit]:
        """Return the query's own question, then the `count` nearest to `vector`.

        Its own question is looked up, because long questions with one prefix have the same vector.
        """
        mask = self.archive.searchable_mask
        own_row = self.archive.catalogue.find_question_row(fingerprint)
        if own_row is not None and mask is not None and not mask[own_row]:
            own_row = None
        rows = [] if vector is None else index.search_nearest(vector, count, mask).tolist()
        rows = list(dict.fromkeys(rows if own_row is None else [own_row, *rows]))
        hits = {}
        for row, row_vector in zip(rows, index.get_vectors(np.array(rows, np.int64)), strict=True):
            answers = self.archive.iter_answers(row, text_hash if row == own_row else None)
            if best := next(answers, None):
                entry, record = best
                is_accepted = entry.preference >= Preference.ACCEPTED
                answer = Answer(record, bool(entry.is_self_contained), is_accepted)
                answer_count = self.archive.count_answers(row)
                hits[entry.fingerprint] = Hit(entry.fingerprint, row_vector, answer, answer_count)
        if not (self.live and self.live.entries):
            return list(hits.values())

        for hit in self._iter_live_hits(self.live, vector, count, fingerprint):
            hits[hit.fingerprint] = _merge_hits(hit, hits.get(hit.fingerprint))
        own_hits = [hits.pop(fingerprint)] if fingerprint in hits else []
        if vector is None:
            return own_hits
        nearest = sorted(hits.values(), key=lambda hit: -float(hit.vector @ vector))
        return [*own_hits, *nearest][:count]

    def _iter_live_hits(
        self, live: LiveArchive, vector: FloatArray | None, count: int, fingerprint: bytes
    ) -> Iterator[Hit]:
        fingerprints = [fingerprint]
        if vector is not None:
            nearest = live.search_nearest(vector, count, self.category, self.excluded_ids)
            fingerprints += [entry.consultation.wording for entry in nearest]
        for key in dict.fromkeys(fingerprints):
            hit = None
            for entry in reversed(live.list_copies(key, self.excluded_ids)):
                if self.category in (None, entry.consultation.category):
                    answer = Answer(entry.record, entry.consultation.is_self_contained)
                    hit = _merge_hits(Hit(key, entry.matching_vector, answer, 1), hit)
            if hit:
                yield hit


def _merge_hits(newer: Hit, older: Hit | None) -> Hit:
    """Choose between two answers to one question, in the order of a snapshot's preference."""
    if older is None:
        return newer
    longest_length = max(measure_answer(hit.answer.record.answer) for hit in (newer, older))

    def get_preference(hit: Hit) -> tuple[bool, ...]:
        record, is_self_contained, is_accepted = hit.answer
        has_substance = is_substantive(measure_answer(record.answer), longest_length)
        return is_accepted, is_self_contained, has_substance, bool(record.doctor_id)

    best = max(newer, older, key=get_preference)
    return best._replace(answer_count=newer.answer_count + older.answer_count)
