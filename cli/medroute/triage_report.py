"""Terminal and HTML output of the triage report."""

from datetime import timedelta

from medroute.terminal import console, create_table, sanitize_text
from medroute_core.system.templates import render_template
from medroute_index.cases.report import TriageReport

_MAX_LISTED_DOCTORS = 20


def summarize_report(report: TriageReport) -> list[str]:
    period = f"from {report.since:%F %R} to {report.until:%F %R} UTC"
    lines = [f"{report.cases} cases {period}, {report.urgent} of them urgent."]
    if report.settled_share is not None:
        lines.append(f"Settled from the archive: {report.settled_share:.0%} of the closed cases.")
    if times := report.time_to_assignment:
        median, p90 = (
            timedelta(seconds=round(value)) for value in (times.median_seconds, times.p90_seconds)
        )
        lines.append(f"Time to assignment: median {median}, and 90% within {p90}.")
    return lines


def print_triage_report(report: TriageReport) -> None:
    console.print(*summarize_report(report), sep="\n")
    doctors = report.doctors[:_MAX_LISTED_DOCTORS]
    tables: list[tuple[tuple[str, ...], list[tuple[object, ...]]]] = [
        (("Outcome", "Cases"), list(report.outcomes.items()) if report.cases else []),
        (
            ("Busiest doctors", "Open", "Answered", "Passed"),
            [(load.doctor_id, load.open, load.answered, load.passed) for load in doctors],
        ),
        (
            ("Frequent questions with no answer", "Cases"),
            [(group.query, group.cases) for group in report.unanswered_groups],
        ),
    ]
    for headers, rows in tables:
        if rows:
            table = create_table(*headers)
            for row in rows:
                table.add_row(*(sanitize_text(str(cell)) for cell in row))
            console.print("", table)


def render_triage_html(report: TriageReport) -> str:
    return render_template(
        "medroute",
        "triage_report.html",
        report=report,
        summary=summarize_report(report),
        doctor_limit=_MAX_LISTED_DOCTORS,
    )
