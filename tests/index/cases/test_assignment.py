from collections import Counter
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from medroute_index.cases.assignment import choose_doctor
from medroute_index.store.doctors import Workloads
from medroute_index.store.tables import StoreState


def assign_cases(scores, case_count, departments=None, capacity=None):
    """Return each doctor's load after `case_count` cases with the same ranking."""
    departments = departments or [None] * len(scores)
    ranking = [
        SimpleNamespace(doctor_id=str(index), score=score, department=department)
        for index, (score, department) in enumerate(zip(scores, departments, strict=True))
    ]
    cases = {}
    for index in range(case_count):
        workloads = Workloads(StoreState("", {"open_cases": cases}), capacity)
        cases[index] = SimpleNamespace(doctor_id=choose_doctor(ranking, workloads))
    return Counter(case.doctor_id for case in cases.values())


def test_a_dominant_doctor_gets_the_first_case_but_not_most_cases():
    scores = [0.5] + [0.025] * 20
    assert assign_cases(scores, 1) == {"0": 1}
    assert assign_cases(scores, 150)["0"] <= 0.15 * 150


def test_a_case_leaves_the_best_department_only_when_it_is_full():
    departments = ["Neurology", "Cardiology", "neurology"]
    assert assign_cases([0.4, 0.3, 0.1], 20, departments).keys() == {"0", "2"}
    assert assign_cases([0.4, 0.3, 0.1], 7, departments, 2) == {"0": 2, "1": 2, "2": 2, None: 1}


@given(st.lists(st.floats(0, 1), min_size=1, max_size=6), st.integers(0, 3), st.integers(0, 20))
def test_every_free_slot_is_used_and_none_beyond_capacity(scores, capacity, case_count):
    loads = assign_cases(sorted(scores, reverse=True), case_count, capacity=capacity)
    assert loads.pop(None, 0) == max(0, case_count - capacity * len(scores))
    assert max(loads.values(), default=0) <= capacity
