"""Reads the table of questions passed as --file."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import Field

from medroute_core.datasets.column_mapping import ColumnMapping, TableMapping
from medroute_core.datasets.tables import Table
from medroute_core.errors import MissingColumnError
from medroute_core.schemas.api import MAX_QUERY_CHARACTERS
from medroute_core.schemas.records import Id, Question, Record


class QueryRow(Record):
    id: Id | None = None
    consultation_id: Id | None = None
    question: Annotated[Question, Field(max_length=MAX_QUERY_CHARACTERS)]


type QueryRows = list[tuple[int, QueryRow]]


def read_questions(path: Path, columns: Path | None, encoding: str | None) -> QueryRows:
    """Return the numbered rows. All are validated before any query runs."""
    mapping = ColumnMapping.from_export(path, columns, encoding).consultations
    mapped_fields = mapping.columns.keys() & QueryRow.model_fields
    overrides = {field: mapping.columns[field] for field in mapped_fields}

    def read_rows(**column_names: object) -> QueryRows:
        table_mapping = TableMapping.model_validate({"encoding": mapping.encoding, **column_names})
        table = Table(path, QueryRow, table_mapping, max_invalid_fraction=0, visibility_rules={})
        rows = list(table.iter_numbered_records())
        table.require_usable()
        return rows

    try:
        return read_rows(**overrides)
    except MissingColumnError as error:
        with suppress(MissingColumnError):
            return read_rows(**overrides | {"question": "query"})  # The API's field name.
        raise error
