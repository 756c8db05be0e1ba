"""CSV for spreadsheets, with an apostrophe before text that would parse as a formula or number."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

_FORMULA_OR_NUMBER = r"\s*[=+@＝＋－＠-]|0\d+$|\d{12,}$"
_NEEDS_ESCAPE = re.compile(rf"'*(?:{_FORMULA_OR_NUMBER})")
_ESCAPED = re.compile(rf"'+(?:{_FORMULA_OR_NUMBER})")
# A spreadsheet that splits at semicolons or tabs can start a new cell after either.
_INNER_FORMULA = re.compile(r"(?<=[;\t\r\n])(?=\"*[=+@＝＋－＠-])")


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    # Without the BOM, Excel would decode Chinese text incorrectly.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([_escape_cell(str(cell)) for cell in row] for row in rows)


def _escape_cell(cell: str) -> str:
    cell = _INNER_FORMULA.sub(" ", cell)
    return f"'{cell}" if _NEEDS_ESCAPE.match(cell) else cell


def unescape_cell(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _ESCAPED.match(cell) else cell
