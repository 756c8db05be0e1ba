"""The layout in which Lu et al. (2022) published their Chunyu data."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, override

from medroute_core.datasets.column_mapping import TableMapping, TableName
from medroute_core.datasets.consultation_table import ConsultationTable
from medroute_core.datasets.tables import Table, open_doctors_table
from medroute_core.schemas.records import Consultation, Split, Turn

PROFILES_FILE = "dr_profile.jsonl"

_PROFILE_MAPPING = TableMapping.model_validate({"doctor_id": "id", "profile": "goodat"})
_DIALOGUE_MAPPING = TableMapping.model_validate(
    {
        "consultation_id": "dialog_id",
        "doctor_id": "dr_id",
        "question": "q",
        "answer": "parsed_dialog",
    }
)


class _DialogueTable(ConsultationTable):
    @override
    def iter_numbered_records(self) -> Iterator[tuple[int, Consultation]]:
        for row_number, consultation in super().iter_numbered_records():
            # The turns are concatenated without roles, so no part can be shown as an answer.
            text = consultation.answer.removeprefix(consultation.question)
            turn = Turn(role="unknown", text=text)
            update = {"answer": "", "turns": (turn,), "split": self.path.stem}
            yield row_number, consultation.model_copy(update=update)


def open_tables(directory: Path) -> dict[TableName, list[Table[Any]]]:
    first_occurrences: dict[str, tuple[Path, int]] = {}
    dialogues: list[Table[Any]] = [
        _DialogueTable(directory / f"{split}.csv", _DIALOGUE_MAPPING, first_occurrences)
        for split in get_args(Split)
    ]
    profiles = open_doctors_table(directory / PROFILES_FILE, _PROFILE_MAPPING)
    return {"doctors": [profiles], "consultations": dialogues}
