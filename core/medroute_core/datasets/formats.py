"""A row reader for each file format. Row numbers match those of an editor or a spreadsheet."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

from python_calamine import CalamineError, CalamineWorkbook, CellError

from medroute_core.datasets.decoding import open_bytes
from medroute_core.datasets.source import (
    MAX_ROWS_BEFORE_HEADER,
    Row,
    Rows,
    TableSource,
    get_file_format,
    map_rows_to_header,
)
from medroute_core.datasets.spreadsheets import unescape_cell
from medroute_core.errors import DataError

_MAX_CELL_CHARACTERS = 50_000_000
"""Allows for inline images, and bounds the memory that an unclosed quote consumes."""
_SEPARATORS = "\t;|,"
"""In order of preference. The comma is last because a column name may contain one."""


def _read_delimited(source: TableSource) -> Rows:
    csv.field_size_limit(_MAX_CELL_CHARACTERS)
    lines = source.iter_lines()
    head = list(islice(lines, MAX_ROWS_BEFORE_HEADER))
    if source.columns.is_positional:
        header_index, separator = 0, _find_separator(head)
    else:
        header_index = source.find_header(map(_split_header, head))
        sniffer = csv.Sniffer()
        sniffer.preferred = list(_SEPARATORS)
        # Sniff only the header: free text causes misdetection. The comma handles a single column.
        separator = sniffer.sniff(f"{head[header_index].rstrip()},", _SEPARATORS).delimiter
    is_padded = f"{separator} " in head[header_index]
    reader = csv.reader(
        chain(head[header_index:], lines),
        delimiter=separator,
        skipinitialspace=is_padded,
        strict=True,
    )

    def iter_cells() -> Iterator[Sequence[object] | str]:
        column_count = 0
        while True:
            line_number = reader.line_num + 1
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                location = f"{source.path}, line {header_index + line_number}"
                if "field limit" in str(error):
                    raise DataError(
                        f"{location}: a cell is over the limit of "
                        f"{_MAX_CELL_CHARACTERS:,} characters"
                    ) from error
                # After a multi-line error, the rows that the quoted cell consumed are unknown.
                if reader.line_num > line_number or not column_count:
                    raise DataError(f"{location}: a quote is not closed or not doubled") from error
                yield 'has an unescaped quote; write one in a quoted cell as ""'
            else:
                column_count = column_count or len(cells)
                yield list(map(unescape_cell, [",".join(cells)] if column_count == 1 else cells))

    return map_rows_to_header(source, header_index + 1, iter_cells())


def _split_header(line: str) -> list[str]:
    return [name.strip().strip('"') for name in re.split(f"[{_SEPARATORS}]", line)]


def _find_separator(lines: list[str]) -> str:
    """Return the separator that splits most of `lines` into the same number of cells, over one."""

    def count_regular_rows(separator: str) -> int:
        widths = Counter(map(len, csv.reader(lines, delimiter=separator)))
        return max((count for width, count in widths.items() if width > 1), default=0)

    return max(_SEPARATORS, key=count_regular_rows)


def _read_json(source: TableSource) -> Rows:
    rows = _iter_json_rows(source)
    head = list(islice(rows, MAX_ROWS_BEFORE_HEADER))
    # A row may omit null fields, so a required column may first appear after `head`.
    names = [name for _, row in head if not isinstance(row, str) for name in row]
    if names and source.columns.find_missing(names):
        valid_rows = (row for _, row in _iter_json_rows(source) if not isinstance(row, str))
        names = list(dict.fromkeys(chain.from_iterable(valid_rows)))
    if names:
        source.find_header([list(dict.fromkeys(names))])
    return chain(head, rows)


def _iter_json_rows(source: TableSource) -> Rows:
    """Read a JSON array or JSON Lines, detected from the first two lines and the extension."""
    numbered_lines = enumerate(source.iter_lines(), 1)
    lines = ((line_number, line) for line_number, line in numbered_lines if line.strip())
    head = list(islice(lines, 2))
    first_characters = "".join(line.lstrip()[0] for _, line in head)
    has_json_extension = get_file_format(source.path) == ".json"
    if first_characters == "{{" or not (has_json_extension or first_characters.startswith("[")):
        for line_number, line in chain(head, lines):
            try:
                yield line_number, _to_row(json.loads(line))
            except ValueError, RecursionError:
                yield line_number, "is not JSON"
        return
    yield from enumerate(map(_to_row, _read_json_array(source)), 1)


def _read_json_array(source: TableSource) -> list[object]:
    try:
        document = json.loads("".join(source.iter_lines()))
    except json.JSONDecodeError as error:
        location = f"{source.path}, line {error.lineno}, character {error.colno}"
        raise DataError(f"{location}: not JSON ({error.msg})") from None
    except ValueError, RecursionError:
        raise DataError(
            f"{source.path}: is nested too deeply, or has a number with too many digits"
        ) from None
    if isinstance(document, dict) and not source.columns.find_missing(document):
        return [document]
    # An API response nests its rows under a key such as "data".
    values = document.values() if isinstance(document, dict) else [document]
    lists = [value for value in values if isinstance(value, list)]
    if len(lists) != 1:
        raise DataError(f"{source.path}: expected exactly one JSON list of rows")
    return lists[0]


def _to_row(value: object) -> Row:
    return value if isinstance(value, dict) else "is not a JSON object"


def _read_parquet(source: TableSource) -> Rows:
    from medroute_core.datasets.parquet import read_parquet  # pyarrow is slow to import.

    return read_parquet(source)


def _read_workbook(source: TableSource) -> Rows:
    try:
        with open_bytes(source.path) as file:
            workbook = CalamineWorkbook.from_filelike(file)
        sheets = [
            workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False, preserve_errors=True
            )
            for name in workbook.sheet_names
        ]
    except CalamineError:
        raise DataError(f"{source.path}: not an xlsx workbook, or a corrupt one") from None
    sheets = list(filter(None, sheets)) or [[]]
    missing_counts = [
        0 if source.columns.is_positional else len(source.find_best_header(rows)[1])
        for rows in sheets
    ]
    if (sheet_count := missing_counts.count(0)) > 1:
        raise DataError(f"{source.path}: {sheet_count} sheets have these columns; keep one")
    rows = sheets[missing_counts.index(min(missing_counts))]
    header_index = 0 if source.columns.is_positional else source.find_header(rows)
    cells = (
        [cell.value if isinstance(cell, CellError) else cell for cell in row]
        for row in rows[header_index:]
    )
    return map_rows_to_header(source, header_index + 1, cells)


TEXT_FORMATS: dict[str, Callable[[TableSource], Rows]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], _read_delimited),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], _read_json),
}
FORMATS = {**TEXT_FORMATS, ".parquet": _read_parquet, ".xlsx": _read_workbook}
