"""Writes a snapshot's catalogue and texts."""

import shutil
import sys
from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from zlib import crc32

from medroute_core.matching.context_checks import is_self_contained
from medroute_core.privacy.masker import MaskedText
from medroute_core.schemas.records import Consultation, Turn, join_doctor_turns
from medroute_core.text.greetings import compute_fingerprint
from medroute_core.text.normalization import hash_question, normalize_text
from medroute_index.snapshots import texts
from medroute_index.snapshots.archive import ArchiveRecord
from medroute_index.snapshots.catalogue import CatalogueEntry, TextsFile, write_catalogue
from medroute_index.snapshots.manifest import CATALOGUE_FILE, TEXTS_DIRECTORY
from medroute_index.snapshots.preference import Preference, is_substantive, measure_answer


class ArchiveWriter(ExitStack):
    """Spools texts to unlinked temporary files, so a killed build leaves no text on disk."""

    def __init__(
        self, directory: Path, mask_texts: Callable[[Sequence[str]], list[MaskedText]]
    ) -> None:
        super().__init__()
        self._directory, self._mask_texts = directory, mask_texts
        self._spool_files: list[IO[bytes]] = []
        self._texts_files: list[TextsFile] = []
        self._entries: list[CatalogueEntry] = []
        self._answer_lengths = array("H")
        self._row_by_fingerprint: dict[bytes, int] = {}
        self.questions: list[str] = []
        """The distinct answered questions, indexed by question row."""

    @property
    def consultation_count(self) -> int:
        return len(self._entries)

    @property
    def newest_asked_at(self) -> datetime | None:
        timestamps = (entry.timestamp for entry in self._entries if entry.timestamp)
        newest = max((timestamp for timestamp in timestamps if timestamp > 0), default=None)
        return datetime.fromtimestamp(newest, UTC) if newest else None

    def add_consultation(self, consultation: Consultation) -> None:
        fingerprint, question_row = compute_fingerprint(consultation.question), None
        raw_texts = [consultation.question, consultation.answer]
        raw_texts += [turn.text for turn in consultation.turns]
        masked_texts = self._mask_texts(raw_texts)
        question, answer, *turn_texts = (masked.text for masked in masked_texts)
        turns = tuple(
            turn if text == turn.text else Turn(role=turn.role, text=text)
            for turn, text in zip(consultation.turns, turn_texts, strict=True)
        )
        if answer := answer or join_doctor_turns(turns):
            question_row = self._row_by_fingerprint.setdefault(fingerprint, len(self.questions))
            if question_row == len(self.questions):
                self.questions.append(question)
        record = ArchiveRecord(
            consultation_id=consultation.consultation_id,
            question=question,
            answer=answer,
            turns=turns,
            doctor_id=consultation.doctor_id,
            asked_at=consultation.asked_at,
            is_mask_certain=masked_texts[0].is_certain and question != consultation.question,
        )
        self_contained = bool(answer) and is_self_contained(consultation)
        entry = CatalogueEntry(
            consultation_id=consultation.consultation_id,
            fingerprint=fingerprint,
            text_hash=hash_question(consultation.question),
            question_row=question_row,
            is_self_contained=self_contained,
            timestamp=consultation.timestamp,
            preference=Preference.ACCEPTED * consultation.accepted
            + Preference.SELF_CONTAINED * self_contained
            + Preference.BY_DOCTOR * bool(consultation.doctor_id),
            category=sys.intern(normalize_text(consultation.category or "")) or None,
            post_id=consultation.post_id,
            span=self._spool_record(f"{record.model_dump_json(exclude_defaults=True)}\n".encode()),
        )
        self._entries.append(entry)
        self._answer_lengths.append(measure_answer(answer))

    def write_catalogue(self) -> None:
        longest_lengths: Counter[int | None] = Counter()
        for entry, length in zip(self._entries, self._answer_lengths, strict=True):
            longest_lengths[entry.question_row] = max(longest_lengths[entry.question_row], length)
        entries = (
            entry._replace(preference=entry.preference + Preference.SUBSTANTIVE)
            if is_substantive(length, longest_lengths[entry.question_row])
            else entry
            for entry, length in zip(self._entries, self._answer_lengths, strict=True)
        )
        write_catalogue(self._directory / CATALOGUE_FILE, entries, self._texts_files)

    def write_texts(self) -> None:
        """Call after `write_catalogue`, because erasure locates texts through the catalogue."""
        (self._directory / TEXTS_DIRECTORY).mkdir()
        for file_index, spool in enumerate(self._spool_files):
            spool.seek(0)
            path = self._directory / texts.get_file_name(file_index)
            with spool, path.open("wb") as file:
                shutil.copyfileobj(spool, file)

    def _spool_record(self, record: bytes) -> texts.Span:
        row = len(self._entries) + 1
        if not self._spool_files or self._spool_files[-1].tell() > texts.MAX_FILE_BYTES:
            new_file = TemporaryFile(dir=self._directory)  # noqa: SIM115
            self._spool_files.append(self.enter_context(new_file))
            self._texts_files.append(TextsFile(row, row, 0))
        first_row, _, crc = self._texts_files[-1]
        self._texts_files[-1] = TextsFile(first_row, row, crc32(record, crc))
        spool = self._spool_files[-1]
        span = texts.Span(len(self._spool_files) - 1, spool.tell(), len(record), crc32(record))
        spool.write(record)
        return span
