"""The location and cause of each invalid row. Cell contents are never included."""

from collections.abc import Iterable
from dataclasses import dataclass

MAX_INVALID_ROW_FRACTION = 0.02


@dataclass(frozen=True, order=True)
class RowProblem:
    file: str
    row: int
    column: str
    """Empty if the problem applies to the entire row."""
    cause: str

    def __str__(self) -> str:
        column = f", column {self.column}" if self.column else ""
        return f"{self.file}, row {self.row}{column}: {self.cause}"


def count_rows(problems: Iterable[RowProblem]) -> int:
    return len({(problem.file, problem.row) for problem in problems})
