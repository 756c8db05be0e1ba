"""Pages through the cases, urgent ones first and then the oldest."""

import heapq
from base64 import urlsafe_b64decode, urlsafe_b64encode

from pydantic import TypeAdapter

from medroute_core.errors import QueryError
from medroute_index.cases.schemas import CasePage, CaseSummary, QueueOptions
from medroute_index.store.cases import get_case_status
from medroute_index.store.tables import CASE_ERASURES, CLOSED_CASES, OPEN_CASES, Case, StoreState

type _SortKey = tuple[bool, float, str]

_CURSOR: TypeAdapter[_SortKey] = TypeAdapter(_SortKey)


def list_cases(state: StoreState, options: QueueOptions, *, include_text: bool) -> CasePage:
    """The cursor is a sort key, so a change between two pages skips and repeats no case."""
    cases = state[CLOSED_CASES if options.status == "closed" else OPEN_CASES]
    keys = [
        (True, -case.created_at.timestamp(), case_id)
        if options.newest_first
        else (case.urgent_reason is None, case.created_at.timestamp(), case_id)
        for case_id, case in cases.items()
        if _is_selected(case, options) and case_id not in state[CASE_ERASURES]
    ]
    cursor = _parse_cursor(options.after) if options.after else None
    later_keys = (key for key in keys if cursor is None or key > cursor)
    page = heapq.nsmallest(options.limit + 1, later_keys)
    has_next, page = len(page) > options.limit, page[: options.limit]
    return CasePage(
        cases=[
            CaseSummary.from_case(case_id, cases[case_id], include_text=include_text)
            for *_, case_id in page
        ],
        total=len(keys),
        next=urlsafe_b64encode(_CURSOR.dump_json(page[-1])).decode() if has_next else None,
    )


def _is_selected(case: Case, options: QueueOptions) -> bool:
    status = get_case_status(case)
    needs_staff = status == "waiting" or (status == "assigned" and case.urgent_reason is not None)
    return (
        options.status in (None, status)
        and options.doctor_id in (None, case.doctor_id)
        and (needs_staff or not options.needs_staff)
    )


def _parse_cursor(cursor: str) -> _SortKey:
    try:
        return _CURSOR.validate_json(urlsafe_b64decode(cursor))
    except ValueError:
        raise QueryError("after: is not the `next` of an earlier page") from None
