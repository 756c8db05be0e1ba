"""Terminal output of the `check` report."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

from medroute.terminal import sanitize_text
from medroute_core.datasets.problems import MAX_INVALID_ROW_FRACTION, RowProblem
from medroute_training.data.check import CheckReport

_MAX_LISTED_ROWS = 10


def print_check_report(report: CheckReport) -> None:
    for table in report.tables:
        details = [
            f"{table.rows} rows",
            table.encoding,
            f"{table.bad_rows} invalid" * bool(table.bad_rows),
            f"{table.hidden_rows} left out as deleted, hidden or private" * bool(table.hidden_rows),
        ]
        print(f"{table.file}: {', '.join(filter(None, details))}")
        if table.ignored_columns:
            print(f"  Ignored columns: {sanitize_text(', '.join(table.ignored_columns))}")
    _print_section("Files that are not read", list(map(sanitize_text, report.unread_files)))
    _print_section("Unreadable files", list(map(sanitize_text, report.unreadable)))
    _print_section("Invalid rows", _format_problems(report.bad_rows))
    _print_section("Warnings", _format_problems(report.warnings))
    proposed_lines = (report.proposed_columns or "").splitlines()
    _print_section("Proposed columns.toml", list(map(sanitize_text, proposed_lines)))
    capabilities = [
        f"no   {capability.name}: {capability.lacks}"
        if capability.lacks
        else f"yes  {capability.name}"
        for capability in report.abilities
    ]
    _print_section("Sufficient for", capabilities)
    print(f"\n{_format_summary(report)}")
    if report.training_minutes:
        duration = _format_duration(report.training_minutes)
        print(f"Training takes about {duration} on this machine's CPU.")


def _print_section(title: str, lines: Sequence[str]) -> None:
    if lines:
        print(f"\n{title}", *lines, sep="\n  ")


def _format_problems(problems: Sequence[RowProblem]) -> list[str]:
    groups = defaultdict(list)
    for problem in problems:
        groups[problem.file, problem.column, re.sub(r"row \d+", "", problem.cause)].append(problem)
    return [_format_problem_group(group) for group in groups.values()]


def _format_problem_group(group: Sequence[RowProblem]) -> str:
    first = group[0]
    rows = ", ".join(str(problem.row) for problem in group[:_MAX_LISTED_ROWS])
    if len(group) > _MAX_LISTED_ROWS:
        rows += f" and {len(group) - _MAX_LISTED_ROWS} more (see --json)"
    column = f", column {first.column}" if first.column else ""
    cause = first.cause if len(group) == 1 else re.sub(r"row \d+", "an earlier row", first.cause)
    return f"{first.file}, row{'s' * (len(group) > 1)} {rows}{column}: {cause}"


def _format_summary(report: CheckReport) -> str:
    if not report.usable:
        return (
            "Training and builds will reject this export. They skip at most "
            f"{MAX_INVALID_ROW_FRACTION:.0%} of a table's rows, and none of the doctors."
        )
    if report.misaligned_answers:
        return f"Builds will reject this export: {report.misaligned_answers}."
    if report.bad_rows:
        return "Training and builds will skip the invalid rows."
    return "No row is invalid."


def _format_duration(minutes: float) -> str:
    return f"{minutes / 60:.1f} hours" if minutes >= 90 else f"{math.ceil(minutes)} min"
