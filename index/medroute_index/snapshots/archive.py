"""Reads a snapshot's consultations from disk on demand, excluding the erased ones."""

import copy
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime
from functools import lru_cache, partial
from io import BytesIO, FileIO
from pathlib import Path
from typing import Self
from zlib import crc32

import numpy as np
from pydantic import BaseModel

from medroute_core.privacy.erasure_filter import EMPTY_ERASURE_FILTER, ErasureFilter
from medroute_core.privacy.masker import UNCERTAIN_PLACEHOLDER
from medroute_core.schemas.records import Turn
from medroute_core.system.arrays import BoolArray, IntArray
from medroute_index.snapshots import texts
from medroute_index.snapshots.catalogue import Catalogue, CatalogueEntry, TextsFile
from medroute_index.snapshots.manifest import CATALOGUE_FILE, make_corruption_error

_CATEGORY_CACHE_SIZE = 256


class ArchivedConsultation(BaseModel):
    consultation_id: str
    question: str
    answer: str = ""
    """The doctor's turns, if the export has no answer."""
    turns: tuple[Turn, ...] = ()
    doctor_id: str | None = None
    asked_at: datetime | None = None


class ArchiveRecord(ArchivedConsultation):
    is_mask_certain: bool = False
    """`MaskedText.is_certain` of the question. It is stored only if the question was masked."""

    @property
    def has_uncertain_mask(self) -> bool:
        return not self.is_mask_certain and bool(UNCERTAIN_PLACEHOLDER.search(self.question))


class Archive:
    """Immutable and thread-safe."""

    def __init__(self, directory: Path, question_count: int) -> None:
        self._directory = directory
        self._question_count = question_count
        self.catalogue = Catalogue(directory / CATALOGUE_FILE)
        self._erasure_filter = EMPTY_ERASURE_FILTER
        self._category: str | None = None
        self._list_category_rows = lru_cache(_CATEGORY_CACHE_SIZE)(
            partial(_list_category_rows, self.catalogue)
        )
        self.erased_ids = frozenset[str]()
        self.withdrawn_ids = frozenset[str]()
        """The erased and the removed consultations, which can't be read."""
        self._excluded_ids = frozenset[str]()
        """The withdrawn consultations, and those that can be read but are not matches."""
        self._excluded_counts: Counter[int] = Counter()
        """The number of excluded copies of each question row."""
        self.searchable_mask: BoolArray | None = None
        """True for each question with a copy that is not excluded; None if nothing is excluded."""

    def with_exclusions(
        self,
        erasure_filter: ErasureFilter,
        removed_ids: Collection[str] = (),
        retired_ids: Collection[str] = (),
    ) -> Self:
        """Return a copy with these exclusions. Those in `retired_ids` can still be read by id."""
        archive = copy.copy(self)
        if erasure_filter != self._erasure_filter:
            erased_entries = self.catalogue.find_erased_entries(erasure_filter)
            archive._erasure_filter = erasure_filter
            archive.erased_ids = frozenset(entry.consultation_id for entry in erased_entries)
        archive.withdrawn_ids = archive.erased_ids.union(removed_ids)
        archive._set_excluded_ids(archive.withdrawn_ids.union(retired_ids))
        return archive

    def with_filter(self, category: str | None, excluded_ids: Collection[str]) -> Self:
        """Return a copy for one query. `category` is normalized."""
        archive = copy.copy(self)
        if excluded_ids:
            archive._set_excluded_ids(self._excluded_ids.union(excluded_ids))
        if category is not None:
            mask = np.zeros(self._question_count, dtype=bool)
            mask[self._list_category_rows(category)] = True
            archive = archive.with_searchable_mask(mask)
            archive._category = category
        return archive

    def with_searchable_mask(self, mask: BoolArray) -> Self:
        """Return a copy in which only the question rows of `mask` can match."""
        archive = copy.copy(self)
        archive.searchable_mask = (
            mask if self.searchable_mask is None else mask & self.searchable_mask
        )
        return archive

    def _set_excluded_ids(self, excluded_ids: frozenset[str]) -> None:
        """Update only the rows whose copies have changed."""
        counts, changed_rows = self._excluded_counts.copy(), set()
        for entry in map(self.catalogue.find_entry, excluded_ids ^ self._excluded_ids):
            # A model without matching indexes no question.
            if entry and entry.question_row is not None and self._question_count:
                counts[entry.question_row] += 1 if entry.consultation_id in excluded_ids else -1
                changed_rows.add(entry.question_row)
        self._excluded_ids, self._excluded_counts = excluded_ids, counts
        if changed_rows:
            mask = np.ones(self._question_count, dtype=bool)
            if self.searchable_mask is not None:
                mask[:] = self.searchable_mask
            for row in changed_rows:
                mask[row] = self.count_answers(row) > 0
            self.searchable_mask = mask

    def count_answers(self, question_row: int) -> int:
        return self.catalogue.count_copies(question_row) - self._excluded_counts[question_row]

    def find_consultation(self, consultation_id: str) -> ArchiveRecord | None:
        entry = self.catalogue.find_entry(consultation_id)
        return self.read_entry(entry) if entry else None

    def iter_answers(
        self, question_row: int, text_hash: bytes | None = None
    ) -> Iterator[tuple[CatalogueEntry, ArchiveRecord]]:
        """Yield the copies that are not excluded, in the order of `Catalogue.iter_copies`."""
        for entry in self.catalogue.iter_copies(question_row, text_hash):
            is_in_category = self._category in (None, entry.category)
            is_allowed = is_in_category and entry.consultation_id not in self._excluded_ids
            if is_allowed and (record := self.read_entry(entry)):
                yield entry, record

    def read_entry(self, entry: CatalogueEntry) -> ArchiveRecord | None:
        """Return None if `entry` is withdrawn, which includes an overwrite by another process."""
        if entry.consultation_id in self.withdrawn_ids:
            return None
        path = f"{self._directory}/{texts.get_file_name(entry.span.file_index)}"
        try:
            with FileIO(path) as file:
                content = entry.span.read_bytes(file)
        except (FileNotFoundError, IsADirectoryError) as error:
            raise make_corruption_error(Path(path)) from error
        if entry.span.matches_checksum(content):
            return ArchiveRecord.model_validate_json(content)
        if texts.is_being_overwritten(content):
            return None
        raise make_corruption_error(Path(path))

    def verify_texts(self) -> list[CatalogueEntry]:
        """Check that each text is intact or erased, and return the overwritten entries."""
        overwritten_entries: list[CatalogueEntry] = []
        for file_index, file in enumerate(self.catalogue.list_files()):
            path = self._directory / texts.get_file_name(file_index)
            for entry, text in self._iter_changed_texts(path, file):
                if texts.is_overwritten(text):
                    overwritten_entries.append(entry)
                # An erased text may be only partially overwritten, which is not corruption.
                elif entry.consultation_id not in self.erased_ids:
                    raise make_corruption_error(path)
        return overwritten_entries

    def check_texts_file(self, path: Path, file: TextsFile) -> None:
        """Like `verify_texts`, but accept an overwrite by an erasure that is not yet known."""
        if not all(
            texts.is_being_overwritten(text) for _, text in self._iter_changed_texts(path, file)
        ):
            raise make_corruption_error(path)

    def _iter_changed_texts(
        self, path: Path, file: TextsFile
    ) -> Iterator[tuple[CatalogueEntry, bytes]]:
        if not path.is_file():
            raise make_corruption_error(path)
        if crc32(content := path.read_bytes()) == file.crc:
            return
        buffer = BytesIO(content)
        for entry in self.catalogue.iter_file_entries(file):
            if len(text := entry.span.read_bytes(buffer)) != entry.span.byte_count:
                raise make_corruption_error(path)
            if not entry.span.matches_checksum(text):
                yield entry, text


def _list_category_rows(catalogue: Catalogue, category: str) -> IntArray:
    return np.array(catalogue.list_category_rows(category), np.int32)
