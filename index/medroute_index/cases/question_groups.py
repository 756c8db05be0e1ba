"""Groups the cases that ask about the same thing."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel, Field

from medroute_core.system.arrays import normalize_rows
from medroute_index.store.tables import Case

_MAX_GROUPED_CASES = 3000
_MAX_GROUPS = 10
_MAX_LISTED_CASES = 5
_MIN_RELATIVE_COSINE = 0.65
"""On a scale from the mean cosine of two cases to 1, so that it holds for any encoder."""
_MAX_BASELINE_COSINE = 0.75
_MIN_BASELINE_CASES = 30


class QuestionGroup(BaseModel):
    cases: int
    query: str | None = Field(description="The most central question. It needs a staff key.")
    case_ids: list[str] = Field(description="Up to 5 of the cases, that question's first.")


def group_questions(cases: Mapping[str, Case], *, include_text: bool) -> list[QuestionGroup]:
    """Return the largest groups of two or more among the newest `cases` that have their text."""
    ids = [case_id for case_id, case in cases.items() if case.vector]
    ids = sorted(ids, key=lambda case_id: cases[case_id].created_at)[-_MAX_GROUPED_CASES:]
    if not ids:
        return []
    spaces = {key: (cases[key].vector_space, len(cases[key].vector or b"")) for key in ids}
    ((common_space, _),) = Counter(spaces.values()).most_common(1)
    ids = [case_id for case_id in ids if spaces[case_id] == common_space]
    codes = np.frombuffer(b"".join(cases[case_id].vector or b"" for case_id in ids), np.int8)
    vectors = normalize_rows(codes.reshape(len(ids), -1).astype(np.float32))
    cosines = vectors @ vectors.T
    baseline = float(np.median(cosines)) if len(ids) >= _MIN_BASELINE_CASES else 0
    baseline = min(baseline, _MAX_BASELINE_COSINE)
    is_neighbour = cosines >= baseline + _MIN_RELATIVE_COSINE * (1 - baseline)
    groups = []
    for _ in range(_MAX_GROUPS):
        centre = int(is_neighbour.sum(axis=1).argmax())
        members = np.flatnonzero(is_neighbour[centre])
        if len(members) < 2:
            break
        listed_rows = dict.fromkeys([centre, *members[:_MAX_LISTED_CASES].tolist()])
        groups.append(
            QuestionGroup(
                cases=len(members),
                query=cases[ids[centre]].query if include_text else None,
                case_ids=[ids[row] for row in listed_rows][:_MAX_LISTED_CASES],
            )
        )
        is_neighbour[members] = is_neighbour[:, members] = False
    return groups
