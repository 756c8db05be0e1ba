"""Fills the demo's queue with fictional cases."""

import csv
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from medroute_core.system.parallel import map_in_parallel
from medroute_index.cases.intake import assess_question
from medroute_index.cases.schemas import NewCase
from medroute_index.query.context import QueryContext
from medroute_index.settings import Settings
from medroute_index.store.cases import iter_case_updates
from medroute_index.store.tables import CASE_ERASURES, CLOSED_CASES, OPEN_CASES, Case
from medroute_index.workspace import Workspace

_ASSIGNMENT_DELAY = timedelta(minutes=3)
_CLOSING_DELAY = timedelta(hours=2)


def add_sample_cases(cases_path: Path, settings: Settings) -> None:
    """Store the cases of `cases_path` in one write, unless the store already has a case."""
    workspace = Workspace(settings)
    state = workspace.state_cache.state
    if len(state[OPEN_CASES]) + len(state[CLOSED_CASES]) + len(state[CASE_ERASURES]):
        return
    print("Filling the queue with fictional cases.", flush=True)
    with (
        workspace.repository.open_snapshot(workspace.require_active_snapshot()) as snapshot,
        cases_path.open(encoding="utf-8", newline="") as cases_file,
    ):
        context = QueryContext.from_snapshot(snapshot, state, settings)
        cases = list(map_in_parallel(partial(_create_case, context), csv.DictReader(cases_file)))
    cases.sort(key=lambda case: case.created_at)
    workspace.state_cache.update_state(
        lambda _: [
            update
            for number, case in enumerate(cases, 1)
            for update in iter_case_updates(f"sample-{number:02}", None, case)
        ]
    )


def _create_case(context: QueryContext, row: Mapping[str, str]) -> Case:
    """The verdict and the doctor are the model's. The age and the status come from `row`."""
    case, recommendation = assess_question(NewCase(query=row["query"]), context)
    doctors, status = recommendation.doctors, row["status"]
    created_at = datetime.now(UTC) - timedelta(minutes=int(row["minutes_ago"]))
    fields: dict[str, object] = {"created_at": created_at}
    is_settled = status == "closed" and case.verdict == "duplicate"
    if status != "waiting" and not is_settled and doctors:
        assigned_at = created_at + _ASSIGNMENT_DELAY
        fields["doctor_id"] = doctors[0].doctor_id
        fields["assigned_at"] = fields["first_assigned_at"] = assigned_at
    if status == "closed":
        fields["outcome"] = "settled" if is_settled else "answered"
        fields["closed_at"] = created_at + _CLOSING_DELAY
    return case.model_copy(update=fields)
