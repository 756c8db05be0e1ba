"""A table's source file, and detection of its header row."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from medroute_core.datasets.column_mapping import ColumnResolver, normalize_column_name
from medroute_core.datasets.decoding import detect_encoding, open_text
from medroute_core.errors import DataError, MissingColumnError

MAX_ROWS_BEFORE_HEADER = 50

type Row = Mapping[object, object] | str
"""The cells by column name, or an error message."""
type Rows = Iterator[tuple[int, Row]]


@dataclass
class TableSource:
    path: Path
    columns: ColumnResolver
    explicit_encoding: str | None
    column_names: list[str] = field(default_factory=list)
    """The header, or the closest candidate for it; set by `find_header`."""

    @cached_property
    def encoding(self) -> str:
        return self.explicit_encoding or detect_encoding(self.path)

    def iter_lines(self) -> Iterator[str]:
        with open_text(self.path, self.encoding) as file:
            yield file.readline().removeprefix("\ufeff")
            yield from file

    def find_best_header(self, rows: Iterable[Sequence[object]]) -> tuple[int, list[str]]:
        """Return the index of the row with the fewest missing columns, and their names."""
        missing_by_row = map(self.columns.find_missing, islice(rows, MAX_ROWS_BEFORE_HEADER))
        return min(
            enumerate(missing_by_row),
            key=lambda candidate: len(candidate[1]),
            default=(0, self.columns.required_names),
        )

    def find_header(self, rows: Iterable[Sequence[object]]) -> int:
        head = list(islice(rows, MAX_ROWS_BEFORE_HEADER))
        header_index, missing_names = self.find_best_header(head)
        self.column_names = [str(name) for name in head[header_index]] if head else []
        if missing_names:
            raise MissingColumnError(
                f"{self.path}: no header row has the column {' or '.join(missing_names)}; "
                "map other names, or the positions in a file with no header, in a columns file "
                "(--columns)"
            )
        return header_index


def get_file_format(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_empty(value: object) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def map_rows_to_header(
    source: TableSource, header_row_number: int, rows: Iterator[Sequence[object] | str]
) -> Rows:
    header = list(first_row := next(rows, ()))
    if source.columns.is_positional:
        header = list(range(1, len(header) + 1))
        source.find_header([header])
        header_row_number, rows = header_row_number - 1, chain([first_row], rows)
    name_counts = Counter(map(normalize_column_name, header))
    if duplicates := sorted(name for name in source.columns.used_names if name_counts[name] > 1):
        raise DataError(
            f"{source.path}, row {header_row_number}: two columns are named {duplicates[0]}"
        )
    source.column_names = list(map(str, header))
    while header and is_empty(header[-1]):
        header.pop()
    for row_number, cells in enumerate(rows, header_row_number + 1):
        if isinstance(cells, str):
            yield row_number, cells
        elif all(map(is_empty, cells)) or cells == header:
            continue  # Concatenated exports repeat the header.
        elif len(cells) < len(header) or not all(map(is_empty, cells[len(header) :])):
            is_short = len(cells) < len(header)
            comparison, character = (
                ("fewer", "a line break") if is_short else ("more", "the separator")
            )
            message = (
                f"has {comparison} cells than the header's {len(header)}; "
                f"a cell with {character} in it needs quotes"
            )
            yield row_number, message
        else:
            yield row_number, dict(zip(header, cells, strict=False))
