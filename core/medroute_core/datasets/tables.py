"""A file of an export, as a stream of records."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from gzip import BadGzipFile
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from medroute_core.datasets.cells import (
    DATE_FIELDS,
    decode_binary,
    get_cell_parser,
    is_id_field,
    is_null_marker,
    is_spreadsheet_error,
)
from medroute_core.datasets.column_mapping import (
    ColumnResolver,
    TableMapping,
    normalize_column_name,
)
from medroute_core.datasets.dates import AmbiguousDateError, DateColumn
from medroute_core.datasets.decoding import UNDECODABLE
from medroute_core.datasets.formats import FORMATS, TEXT_FORMATS
from medroute_core.datasets.problems import MAX_INVALID_ROW_FRACTION, RowProblem, count_rows
from medroute_core.datasets.source import Row, TableSource, get_file_format, is_empty
from medroute_core.datasets.visibility import (
    DELETION_RULES,
    AmbiguousVisibilityError,
    DefaultRules,
    VisibilityFilter,
)
from medroute_core.errors import DataError, get_validation_message
from medroute_core.schemas.records import Doctor

_DEFAULT_MAPPING = TableMapping()


@dataclass(slots=True)
class ParsedRow[R]:
    number: int
    cells: dict[str, list[object]]
    """The non-null cells of each field."""
    values: dict[str, Any]
    """The value of each valid field. Empty if the row could not be split into cells."""
    is_hidden: bool = False
    record: R | None = None
    """None if the row is hidden or invalid."""

    def join_cells(self, *fields: str) -> str:
        """Return the source text of `fields`, without lone surrogates."""
        text = "\n".join(str(cell) for field in fields for cell in self.cells.get(field, ()))
        return text if text.isascii() else text.encode(errors="ignore").decode()


class Table[R: BaseModel]:
    """Rereads the file on each iteration, and skips hidden rows and invalid ones (`problems`)."""

    def __init__(
        self,
        path: Path,
        record_type: type[R],
        mapping: TableMapping = _DEFAULT_MAPPING,
        unique_field: str | None = None,
        first_occurrences: dict[str, tuple[Path, int]] | None = None,
        max_invalid_fraction: float = MAX_INVALID_ROW_FRACTION,
        visibility_rules: DefaultRules = DELETION_RULES,
    ) -> None:
        """Tables that share `first_occurrences` enforce `unique_field` across all their rows."""
        if not path.is_file():
            raise DataError(f"{path}: no such file")
        if get_file_format(path) not in FORMATS:
            raise DataError(f"{path}: unsupported file format; use one of {', '.join(FORMATS)}")
        self.path = path
        self._record_type = record_type
        self._unique_field = unique_field
        self._first_occurrences = first_occurrences
        self._max_invalid_fraction = max_invalid_fraction
        columns = ColumnResolver(record_type, mapping)
        self.source = TableSource(path, columns, mapping.encoding)
        self._visibility_filter = VisibilityFilter(mapping, columns.field_names, visibility_rules)
        self._parsers = {field: get_cell_parser(field) for field in record_type.model_fields}
        date_column = DateColumn(self._iter_date_cells, mapping.date_order)
        self._parsers |= dict.fromkeys(DATE_FIELDS, date_column.parse_date)
        self._required_fields = {
            name for name, field in record_type.model_fields.items() if field.is_required()
        }
        self._get_columns_by_field = lru_cache(64)(self._resolve_columns)
        self.problems: dict[RowProblem, None] = {}
        self.row_count = 0
        """The number of rows, valid or not; set by a complete iteration, like the next."""
        self.hidden_row_count = 0

    @property
    def ignored_columns(self) -> list[str]:
        return [
            name
            for name in self.source.column_names
            if (key := normalize_column_name(name))
            and key not in self.source.columns.used_names
            and not self._visibility_filter.reads_column(key)
        ]

    def has_column(self, field: str) -> bool:
        """Valid once the header has been read."""
        return field in self._resolve_columns(tuple(self.source.column_names))

    def iter_records(self) -> Iterator[R]:
        """Yield the valid records, then raise if invalid rows exceed `max_invalid_fraction`."""
        yield from (record for _, record in self.iter_numbered_records())
        self.require_usable()

    @property
    def is_usable(self) -> bool:
        visible_row_count = self.row_count - self.hidden_row_count
        return count_rows(self.problems) <= self._max_invalid_fraction * visible_row_count

    def require_usable(self) -> None:
        if not self.is_usable:
            limit = self._max_invalid_fraction
            hint = f", over the limit of {limit:.0%}; `medroute check` lists them" if limit else ""
            raise DataError(
                f"{next(iter(self.problems))}. In all, {count_rows(self.problems)} of its "
                f"{self.row_count} rows are invalid{hint}"
            )

    def iter_numbered_records(self) -> Iterator[tuple[int, R]]:
        return ((row.number, row.record) for row in self.iter_parsed_rows() if row.record)

    def iter_parsed_rows(self) -> Iterator[ParsedRow[R]]:
        """Yield every row, including the hidden and the invalid ones."""
        first_occurrences = {} if self._first_occurrences is None else self._first_occurrences
        row_count = hidden_row_count = 0
        for row_number, row in self._iter_rows():
            row_count += 1
            if isinstance(row, str):
                self._add_problem(row_number, "", row)
                yield ParsedRow(row_number, {}, {})
                continue
            parsed_row = self._parse_row(row_number, row)
            hidden_row_count += parsed_row.is_hidden
            record = parsed_row.record
            if record and not self._check_uniqueness(row_number, record, first_occurrences):
                parsed_row.record = None
            yield parsed_row
        self.row_count, self.hidden_row_count = row_count, hidden_row_count

    def _check_uniqueness(
        self, row_number: int, record: R, first_occurrences: dict[str, tuple[Path, int]]
    ) -> bool:
        if not self._unique_field or getattr(record, self._unique_field) is None:
            return True
        location = (self.path, row_number)
        first_path, first_row = first_occurrences.setdefault(
            getattr(record, self._unique_field), location
        )
        if (first_path, first_row) == location:
            return True
        file_suffix = "" if first_path == self.path else f" of {first_path.name}"
        message = f"repeats the id in row {first_row}{file_suffix}"
        self._add_problem(row_number, self._unique_field, message)
        return False

    def _iter_rows(self) -> Iterator[tuple[int, Row]]:
        if not self.path.stat().st_size:
            raise DataError(f"{self.path}: the file is empty; did the export fail?")
        try:
            for row_number, row in FORMATS[get_file_format(self.path)](self.source):
                if isinstance(row, str) or not all(map(is_empty, row.values())):
                    yield row_number, row
        except BadGzipFile, EOFError, zlib.error:
            raise DataError(f"{self.path}: not gzip, or truncated") from None
        except UnicodeError:
            raise DataError(f"{self.path}: {self._decode_error_message}") from None

    def _parse_row(self, row_number: int, row: Mapping[object, object]) -> ParsedRow[R]:
        parsed_row: ParsedRow[R] = ParsedRow(row_number, self._extract_cells(row), {})
        try:
            parsed_row.is_hidden = self._visibility_filter.is_hidden(row)
        except AmbiguousVisibilityError as error:
            raise DataError(f"{self.path}, row {row_number}, {error}") from None
        message_by_field = {}
        for field, cells in parsed_row.cells.items():
            try:
                if not is_empty(value := self._parse_cells(field, cells)):
                    parsed_row.values[field] = value
            except ValueError as error:
                message_by_field[field] = str(error)
            except AmbiguousDateError:
                raise DataError(
                    f"{self.path}, row {row_number}, column {field}: "
                    "the order of day and month is ambiguous; "
                    'in a columns file, set date_order = "dmy", "mdy" or "ymd"'
                ) from None
        self._add_derived_values(parsed_row)
        if parsed_row.is_hidden:
            return parsed_row
        try:
            record = self._record_type.model_validate(parsed_row.values)
        except ValidationError as error:
            for detail in error.errors():
                field, message = str(detail["loc"][0]), get_validation_message(detail)
                if detail["type"] == "missing":
                    has_column = self._get_columns_by_field(tuple(row)).get(field)
                    message = "is empty" if has_column else "is missing"
                message_by_field.setdefault(field, message)
        for field, message in message_by_field.items():
            parsed_row.values.pop(field, None)
            self._add_problem(row_number, field, message)
        parsed_row.record = None if message_by_field else record
        return parsed_row

    def _add_derived_values(self, row: ParsedRow[R]) -> None:
        """A subclass adds the fields that have no column to `row.values`."""

    def _parse_cells(self, field: str, cells: list[object]) -> object:
        for cell in cells:
            if isinstance(cell, str | list) and UNDECODABLE in _get_text(cell):
                raise ValueError(self._decode_error_message)
            if is_spreadsheet_error(cell):
                raise ValueError("is a spreadsheet formula error")
        parse = self._parsers[field]
        if len(cells) == 1:
            return parse(cells[0])
        if field in DATE_FIELDS:
            return parse(_join_date_cells(cells))
        # Each column has its own markup, so cells are parsed before they are joined.
        separator = ":" if is_id_field(field) else "\n"
        return separator.join(str(value) for value in map(parse, cells) if not is_empty(value))

    def _extract_cells(self, row: Mapping[object, object]) -> dict[str, list[object]]:
        cells: dict[str, list[object]] = {}
        for field, names in self._get_columns_by_field(tuple(row)).items():
            for name in names:
                cell = decode_binary(row[name])
                is_optional = field not in self._required_fields or len(names) > 1
                if not (is_empty(cell) or (is_optional and is_null_marker(field, cell))):
                    cells.setdefault(field, []).append(cell)
        return cells

    def _resolve_columns(self, names: tuple[object, ...]) -> dict[str, list[object]]:
        """Map each field to those of `names` that supply it."""
        name_by_key = {normalize_column_name(name): name for name in names}
        return {
            field: field_names
            for field, keys in self.source.columns.names_by_field.items()
            if (field_names := [name_by_key[key] for key in keys if key in name_by_key])
        }

    def _iter_date_cells(self) -> Iterator[object]:
        rows = (
            self._extract_cells(row) for _, row in self._iter_rows() if not isinstance(row, str)
        )
        return (
            _join_date_cells(row[field]) for row in rows for field in DATE_FIELDS if field in row
        )

    def _add_problem(self, row_number: int, column: str, message: str) -> None:
        self.problems[RowProblem(str(self.path), row_number, column, message)] = None

    @property
    def _decode_error_message(self) -> str:
        if get_file_format(self.path) not in TEXT_FORMATS:
            return "has bytes that are not utf-8"
        encoding = self.source.encoding
        return f"has bytes that are not {encoding}; repair them, or pass the correct --encoding"


def _get_text(cell: str | list[object]) -> str:
    """Return `cell`, or the concatenated values of a list of turns."""
    if isinstance(cell, str):
        return cell
    turns = (turn for turn in cell if isinstance(turn, dict))
    return "".join(str(decode_binary(value)) for turn in turns for value in turn.values())


def _join_date_cells(cells: list[object]) -> str:
    return " ".join(map(str, cells))


def open_doctors_table(path: Path, mapping: TableMapping) -> Table[Doctor]:
    """Allow no invalid row: a skipped row might be the one that deactivates a doctor."""
    return Table(path, Doctor, mapping, "doctor_id", max_invalid_fraction=0)
