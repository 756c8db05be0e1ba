"""Finds and opens the tables in an export's directory."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from medroute_core.datasets import paper_layout
from medroute_core.datasets.column_mapping import (
    TABLE_NAMES,
    ColumnMapping,
    TableMapping,
    TableName,
)
from medroute_core.datasets.consultation_table import ConsultationTable
from medroute_core.datasets.formats import FORMATS
from medroute_core.datasets.source import get_file_format
from medroute_core.datasets.tables import Table, open_doctors_table
from medroute_core.datasets.threads.join import (
    open_categories_table,
    open_posts_table,
    open_threads_table,
)
from medroute_core.errors import DataError
from medroute_core.schemas.records import Pair

type Tables = dict[TableName, list[Table[Any]]]

_TABLE_OPENERS: dict[TableName, Callable[[Path, TableMapping], Table[Any]]] = {
    "doctors": open_doctors_table,
    "consultations": ConsultationTable,
    "pairs": lambda path, mapping: Table(path, Pair, mapping),
    "posts": open_posts_table,
    "threads": open_threads_table,
    "categories": open_categories_table,
}
_DEFAULT_TABLES = ("doctors", "consultations", "pairs")
"""The tables that are read without a mapping."""


class NoTablesError(DataError):
    pass


def find_tables(directory: Path, mapping: ColumnMapping) -> Tables:
    if not directory.is_dir():
        raise DataError(
            f"{directory}: no such directory; pass the directory that contains the tables"
        )
    tables: Tables = {}
    for name in TABLE_NAMES:
        table_mapping = getattr(mapping, name)
        path = _find_table_path(directory, name, table_mapping)
        tables[name] = [_TABLE_OPENERS[name](path, table_mapping)] if path else []
    _validate_join(directory, tables)
    if any(tables.values()):
        return tables
    if (directory / paper_layout.PROFILES_FILE).is_file():
        return tables | paper_layout.open_tables(directory)
    raise NoTablesError(
        f"{directory}: has no table named {', '.join(_DEFAULT_TABLES)} ({', '.join(FORMATS)}); "
        "map other file names in a columns file (--columns), which `medroute check` proposes"
    )


def _validate_join(directory: Path, tables: Tables) -> None:
    if not tables["posts"]:
        if tables["threads"] or tables["categories"]:
            raise DataError(f"{directory}: [threads] and [categories] need a [posts] mapping")
    elif tables["consultations"]:
        raise DataError(
            f"{directory}: has both consultations and posts; map a table of questions as [threads]"
        )
    elif not tables["doctors"]:
        raise DataError(f"{directory}: [posts] needs a doctors table, to identify the answers")


def _find_table_path(directory: Path, name: TableName, mapping: TableMapping) -> Path | None:
    if not mapping.file:
        return _find_table_file(directory, name) if name in _DEFAULT_TABLES else None
    path = directory / mapping.file
    # `file` may omit the extension. `Table` reports a path that does not exist.
    return path if path.is_file() else _find_table_file(directory, mapping.file) or path


def _find_table_file(directory: Path, stem: str) -> Path | None:
    """Include unsupported formats: ignoring doctors.xls would silently drop a table."""
    files = (path for path in sorted(directory.iterdir()) if path.is_file())
    matching_paths = [path for path in files if path.name.lower().partition(".")[0] == stem.lower()]
    supported_paths = [path for path in matching_paths if get_file_format(path) in FORMATS]
    if len(supported_paths) > 1:
        raise DataError(
            f"{directory}: has both {supported_paths[0].name} and {supported_paths[1].name}"
        )
    return next(iter(supported_paths or matching_paths), None)
