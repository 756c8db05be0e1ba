"""Exports feedback in the format that `train` reads, and erases feedback."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from medroute_core.datasets.spreadsheets import write_csv
from medroute_core.errors import DataError, QueryError
from medroute_core.system.atomic_write import check_output_directory, write_directory_atomically
from medroute_index.store import feedback
from medroute_index.store.erasures import load_erasure_filter
from medroute_index.store.tables import (
    CASE_ERASURES,
    CLOSED_CASES,
    FEEDBACK,
    LIVE_CONSULTATIONS,
    Feedback,
)
from medroute_index.workspace import Workspace

_COLUMNS_BY_FILE = {
    "pairs.csv": ["question_1", "question_2", "label", "consultation_id", "feedback_id"],
    "consultations.csv": ["consultation_id", "question", "doctor_id", "asked_at"],
    "doctors.csv": ["doctor_id"],
}


class FeedbackExportSummary(BaseModel):
    pairs: int
    choices: int


def export_feedback(
    out: str | Path, *, overwrite: bool = False, home: str | Path | None = None
) -> FeedbackExportSummary:
    """Write feedback and case outcomes to directory `out`, as pairs and as consultations."""
    output_directory = Path(out)
    workspace = Workspace.from_directory(home)
    workspace.require_active_snapshot()  # A mistyped --home must not produce an empty export.
    check_output_directory(
        output_directory,
        overwrite=overwrite,
        is_replaceable=_is_feedback_export,
        content_name="exported feedback",
        error_type=DataError,
    )
    state = workspace.state_cache.state
    erasure_filter = load_erasure_filter(state)
    records = [
        (feedback_id, record)
        for feedback_id, record in state[FEEDBACK].items()
        if not feedback.is_feedback_erased(record, erasure_filter)
    ]
    records += _iter_case_outcomes(workspace)
    records.sort(key=lambda item: item[1].recorded_at)
    pair_rows: list[Sequence[object]] = []
    choice_rows: list[Sequence[object]] = []
    for feedback_id, record in records:
        if record.kind == "chosen":
            asked_at = record.recorded_at.isoformat(timespec="seconds")
            choice_rows.append((feedback_id, record.query, record.doctor_id, asked_at))
        else:
            label = int(record.kind == "same")
            pair_rows.append(
                (record.question, record.query, label, record.consultation_id, feedback_id)
            )
    doctor_rows = dict.fromkeys((record.doctor_id,) for _, record in records if record.doctor_id)
    tables: list[Iterable[Sequence[object]]] = [pair_rows, choice_rows, doctor_rows]
    with write_directory_atomically(output_directory) as staging_directory:
        staging_directory.chmod(0o700)
        for (file_name, columns), rows in zip(_COLUMNS_BY_FILE.items(), tables, strict=True):
            write_csv(staging_directory / file_name, [columns, *rows])
    return FeedbackExportSummary(pairs=len(pair_rows), choices=len(choice_rows))


def _iter_case_outcomes(workspace: Workspace) -> Iterator[tuple[str, Feedback]]:
    """An answered case counts as a chosen doctor, and a settled one as a pair marked the same."""
    state, repository = workspace.state_cache.state, workspace.repository
    cases = {
        key: case for key, case in state[CLOSED_CASES].items() if key not in state[CASE_ERASURES]
    }
    if not cases:
        return
    with repository.open_snapshot(workspace.require_active_snapshot()) as snapshot:
        for case_id, case in cases.items():
            if case.query is None:
                continue
            fields: dict[str, Any] = {
                "recorded_at": case.created_at,
                "query": case.query,
                "asked": case.fingerprints[0],
            }
            if case.outcome == "answered" and case.doctor_id:
                yield f"case-{case_id}", Feedback(kind="chosen", doctor_id=case.doctor_id, **fields)
            elif case.outcome == "settled" and (key := case.consultation_id):
                match = state[LIVE_CONSULTATIONS].get(key) or snapshot.archive.find_consultation(
                    key
                )
                if match:
                    fields |= {"consultation_id": key, "question": match.question}
                    yield f"case-{case_id}", Feedback(kind="same", **fields)


def erase_feedback(
    feedback_id: str | None = None,
    *,
    before: datetime | None = None,
    home: str | Path | None = None,
) -> int:
    """Erase the record `feedback_id`, or the text of every record older than `before`.

    Returns the number of erased records.
    """
    workspace = Workspace.from_directory(home)
    workspace.require_active_snapshot()
    if feedback_id and not before:
        feedback.delete_feedback(workspace.state_cache, feedback_id)
        return 1
    if before and not feedback_id:
        return feedback.delete_feedback_before(workspace.state_cache, before)
    raise QueryError("pass either a feedback id or --before DATE, but not both")


def _is_feedback_export(directory: Path) -> bool:
    """Compare the headers too: a forum export has the same file names, and must not be replaced."""
    if {path.name for path in directory.glob("*")} != _COLUMNS_BY_FILE.keys():
        return False
    return all(
        (directory / file_name).read_bytes().startswith(f"\ufeff{','.join(columns)}\r\n".encode())
        for file_name, columns in _COLUMNS_BY_FILE.items()
    )
