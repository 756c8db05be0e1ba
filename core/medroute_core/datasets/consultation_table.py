"""A table with one row for each consultation. Ids are derived if it has no id column."""

import json
import re
import unicodedata
from collections.abc import Iterator
from datetime import UTC
from hashlib import blake2b
from pathlib import Path
from typing import override

from medroute_core.datasets.column_mapping import (
    ColumnResolver,
    TableMapping,
    normalize_column_name,
)
from medroute_core.datasets.source import Rows
from medroute_core.datasets.tables import ParsedRow, Table
from medroute_core.datasets.visibility import POST_RULES
from medroute_core.errors import MissingColumnError
from medroute_core.schemas.records import Consultation

ID_COLUMN = re.compile(
    r"(?:q|question|post|thread|topic|consult|consultation|case|ticket|record|row|answer|dialog)"
    r"(?:id|no|number|key)|id|uuid|guid|pk|(?:问题|咨询|帖子)?(?:编号|id)"
)
"""The normalized names of the columns that are probably a row's id."""
_ID_FIELD = "consultation_id"


class ConsultationTable(Table[Consultation]):
    def __init__(
        self,
        path: Path,
        mapping: TableMapping,
        first_occurrences: dict[str, tuple[Path, int]] | None = None,
    ) -> None:
        super().__init__(
            path, Consultation, mapping, _ID_FIELD, first_occurrences, visibility_rules=POST_RULES
        )
        self._mapping = mapping
        self._derives_ids = mapping.columns.get(_ID_FIELD) == []
        self.hidden_ids: set[str] = set()
        """The ids that only hidden rows have; set by a complete iteration."""

    @override
    def iter_parsed_rows(self) -> Iterator[ParsedRow[Consultation]]:
        hidden_ids, visible_ids = set(), set()
        for row in super().iter_parsed_rows():
            if row.is_hidden and _ID_FIELD in row.values:
                hidden_ids.add(str(row.values[_ID_FIELD]))
            elif row.record:
                visible_ids.add(row.record.consultation_id)
            yield row
        self.hidden_ids = hidden_ids - visible_ids

    @override
    def _iter_rows(self) -> Rows:
        try:
            yield from super()._iter_rows()
        except MissingColumnError:  # Raised before the first row.
            if self._derives_ids or _ID_FIELD in self._mapping.columns:
                raise
            self._enable_derived_ids()
            yield from super()._iter_rows()

    def _enable_derived_ids(self) -> None:
        mapping = self._mapping.model_copy(update={_ID_FIELD: []})
        columns = ColumnResolver(Consultation, mapping)
        for name in self.ignored_columns:
            if ID_COLUMN.fullmatch(normalize_column_name(name)):
                raise MissingColumnError(
                    f"{self.path}: no header row has the column {_ID_FIELD}; in a columns file "
                    f'(--columns), set {_ID_FIELD} = "{name}", or {_ID_FIELD} = [] to derive ids'
                )
        self.source.columns, self._derives_ids = columns, True

    @override
    def _add_derived_values(self, row: ParsedRow[Consultation]) -> None:
        values, source_question = row.values, row.join_cells("question")
        if source_question != values.get("question"):
            values["source_question"] = source_question
        if self._derives_ids:
            asked_at = values.get("asked_at")
            time = asked_at and asked_at.replace(tzinfo=asked_at.tzinfo or UTC).timestamp()
            values["post_id"] = _hash_values(source_question, time)
            answer_digest = _hash_values(values.get("doctor_id"), row.join_cells("answer", "turns"))
            values[_ID_FIELD] = f"{values['post_id']}-{answer_digest[:8]}"

    @override
    def _add_problem(self, row_number: int, column: str, message: str) -> None:
        # A repeated derived id is a copy of an earlier row, which is skipped without an error.
        if not (self._derives_ids and column == _ID_FIELD):
            super()._add_problem(row_number, column, message)


def _hash_values(*values: object) -> str:
    """Ignore whitespace and accent composition, which differ between exports of the same text."""
    texts = [" ".join(unicodedata.normalize("NFC", str(value or "")).split()) for value in values]
    return blake2b(json.dumps(texts).encode(), digest_size=8).hexdigest()
