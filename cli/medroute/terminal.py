"""Terminal output of query results."""

import re
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from medroute_core.schemas.api import Match, Recommendation, SimilarQuestions

# Markup is disabled and control characters are removed, so patient text can't inject formatting.
console = Console(markup=False, emoji=False, highlight=False)
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]+")
_MAX_DISPLAY_CHARACTERS = 600


def sanitize_text(text: str | None) -> str:
    text = _CONTROL_CHARACTERS.sub(" ", text or "")
    return text if len(text) <= _MAX_DISPLAY_CHARACTERS else f"{text[:_MAX_DISPLAY_CHARACTERS]}…"


def create_table(*headers: str, title: str | None = None) -> Table:
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, show_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    return table


def print_rows(
    headers: Sequence[str], rows: Sequence[Sequence[object]], empty_message: str
) -> None:
    """Print without line wrapping, so that ids can be copied."""
    table = create_table(*headers)
    for row in rows:
        table.add_row(*(sanitize_text(str(cell)) for cell in row))
    wide_console = Console(markup=False, emoji=False, highlight=False, width=10_000)
    wide_console.print(table if rows else empty_message)


def print_recommendation(result: Recommendation) -> None:
    columns = {
        "Doctor": [doctor.doctor_id for doctor in result.doctors],
        "Name": [doctor.name or "" for doctor in result.doctors],
        "Department": [doctor.department or "" for doctor in result.doctors],
        "Score": [f"{doctor.score:.3f}" for doctor in result.doctors],
        "Evidence": [
            " ".join(evidence.consultation_id for evidence in doctor.evidence)
            for doctor in result.doctors
        ],
    }
    nonempty_columns = {header: cells for header, cells in columns.items() if any(cells)}
    table = create_table(*nonempty_columns)
    for row in zip(*nonempty_columns.values(), strict=True):
        table.add_row(*map(sanitize_text, row))
    console.print(table if result.doctors else "No doctor in the index is eligible.")
    if result.needs_triage:
        console.print("Needs triage: no doctor is a good fit.", style="bold yellow")
    _print_warnings(result)


def print_similar_questions(result: SimilarQuestions) -> None:
    for match in result.matches:
        console.print(
            f"{sanitize_text(match.consultation_id)}  score {match.score:.3f}  {match.verdict}",
            style="bold",
        )
        for label, text in (("Q", match.question), ("A", match.answer)):
            console.print(Padding(f"{label}: {sanitize_text(text)}", (0, 2), expand=False))
        if differences := _format_differences(match):
            console.print(Padding(differences, (0, 2), expand=False), style="dim")
        console.print()
    if result.needs_doctor:
        has_duplicate = any(match.duplicate for match in result.matches)
        reason = "the question is urgent" if has_duplicate else "no archived answer settles it"
        console.print(f"Needs a doctor: {reason}.", style="bold yellow")
    _print_warnings(result)


def _format_differences(match: Match) -> str:
    words_by_label: dict[str, Sequence[str]] = {
        "Only in the query": match.differences.query,
        "Only in the match": match.differences.match,
        "Other answers": [str(match.answer_count - 1)] if match.answer_count > 1 else [],
        "Cautions": [caution.replace("_", " ") for caution in match.cautions],
    }
    return "\n".join(
        f"{name}: {sanitize_text(', '.join(words))}"
        for name, words in words_by_label.items()
        if words
    )


def _print_warnings(result: Recommendation | SimilarQuestions) -> None:
    if result.urgent_reason:
        console.print(f"Urgent: {result.urgent_reason.replace('_', ' ')}.", style="bold red")
    if result.unreadable:
        console.print("The model can't read the question's language.", style="bold yellow")
    if result.truncated:
        console.print("The question exceeds the token limit and was truncated.", style="yellow")
