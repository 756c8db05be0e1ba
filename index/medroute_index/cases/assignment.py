"""Chooses a case's doctor, by weighing fit against open load."""

from collections.abc import Collection, Sequence

from medroute_core.schemas.api import RecommendedDoctor
from medroute_core.text.normalization import normalize_text
from medroute_index.store.doctors import Workloads

LOAD_EXPONENT = 3
"""In a steady state, a doctor's load is proportional to this root of their score."""


def choose_doctor(
    ranking: Sequence[RecommendedDoctor], workloads: Workloads, excluded_ids: Collection[str] = ()
) -> str | None:
    """Return the eligible doctor with the highest load-discounted score, or None.

    Load never moves a case out of the department of the best eligible doctor.
    """
    doctors = [
        doctor
        for doctor in ranking
        if doctor.doctor_id not in excluded_ids and workloads.is_eligible(doctor.doctor_id)
    ]
    if not doctors:
        return None
    department = normalize_text(doctors[0].department or "")
    return max(
        (doctor for doctor in doctors if normalize_text(doctor.department or "") == department),
        key=lambda doctor: (
            doctor.score / (1 + workloads.get_load(doctor.doctor_id)) ** LOAD_EXPONENT
        ),
    ).doctor_id
