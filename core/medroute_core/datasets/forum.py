"""A forum's export: a directory with tables of doctors, pairs, and consultations or posts."""

from collections.abc import Iterator
from hashlib import blake2b
from itertools import chain, filterfalse
from pathlib import Path
from typing import cast

from medroute_core.datasets.column_mapping import ColumnMapping
from medroute_core.datasets.consultation_table import ConsultationTable
from medroute_core.datasets.discovery import find_tables
from medroute_core.datasets.problems import RowProblem
from medroute_core.datasets.threads.join import ThreadJoin
from medroute_core.privacy.erasure_filter import EMPTY_ERASURE_FILTER, ErasureFilter
from medroute_core.schemas.records import Consultation, Doctor, Pair


class ForumDataset:
    """Reads lazily. A missing table has no rows, and erased consultations are excluded."""

    def __init__(
        self,
        directory: Path,
        erasure_filter: ErasureFilter = EMPTY_ERASURE_FILTER,
        mapping: ColumnMapping | None = None,
    ) -> None:
        self.directory = directory
        self.tables = find_tables(directory, mapping or ColumnMapping.from_export(directory))
        self._consultation_sources: list[ConsultationTable] | list[ThreadJoin] = (
            [ThreadJoin(self.tables, self.read_doctors)]
            if self.tables["posts"]
            else cast(list[ConsultationTable], self.tables["consultations"])
        )
        self._consultation_digest = 0
        self.erasure_filter = erasure_filter.resolve_fingerprints(
            self._iter_unfiltered_consultations()
        )

    def read_doctors(self) -> list[Doctor]:
        return [doctor for table in self.tables["doctors"] for doctor in table.iter_records()]

    def iter_consultations(self) -> Iterator[Consultation]:
        return filterfalse(
            self.erasure_filter.covers_consultation, self._iter_unfiltered_consultations()
        )

    def read_pairs(self) -> list[Pair]:
        return [pair for table in self.tables["pairs"] for pair in table.iter_records()]

    @property
    def problems(self) -> list[RowProblem]:
        """The problems in the rows read so far."""
        tables = chain.from_iterable(self.tables.values())
        return [problem for table in tables for problem in table.problems]

    @property
    def hidden_ids(self) -> set[str]:
        """The ids of the deleted, hidden and private consultations, after a complete iteration."""
        return set().union(*(source.hidden_ids for source in self._consultation_sources))

    @property
    def hidden_row_count(self) -> int:
        """Valid after a complete iteration."""
        return sum(source.hidden_row_count for source in self._consultation_sources)

    @property
    def content_digest(self) -> str:
        """An order-independent digest of the doctors and consultations, erased ones included.

        Valid after a complete iteration.
        """
        total = self._consultation_digest + sum(map(_hash_record, self.read_doctors()))
        return f"{total % 2**128:032x}"

    def _iter_unfiltered_consultations(self) -> Iterator[Consultation]:
        digest = 0
        for source in self._consultation_sources:
            for consultation in source.iter_records():
                digest += _hash_record(consultation)
                yield consultation
        self._consultation_digest = digest


def _hash_record(record: Doctor | Consultation) -> int:
    return int.from_bytes(blake2b(record.model_dump_json().encode(), digest_size=16).digest())
