"""Computes which doctors can be recommended at the current time."""

import time
from collections.abc import Collection, Mapping

import numpy as np

from medroute_core.errors import QueryError
from medroute_core.routing.roster import Roster
from medroute_core.schemas.records import Doctor
from medroute_core.system.arrays import BoolArray
from medroute_core.text.normalization import normalize_text
from medroute_index.store.doctors import Workloads


class Eligibility:
    """`doctors` includes the inactive ones, so a department with no active doctor stays valid."""

    def __init__(
        self,
        roster: Roster,
        doctors: Mapping[str, Doctor],
        workloads: Workloads,
    ) -> None:
        active_ids = {doctor.doctor_id for doctor in doctors.values() if doctor.active}
        self._roster = roster
        self._eligible_timestamps = np.array(
            [
                workloads.get_eligible_timestamp(doctor_id) if doctor_id in active_ids else np.inf
                for doctor_id in roster.row_by_id
            ]
        )
        self._departments = {doctor.department for doctor in doctors.values() if doctor.department}

    def get_eligible_mask(
        self, department: str | None = None, excluded_ids: Collection[str] = ()
    ) -> BoolArray:
        mask = self._eligible_timestamps <= time.time()
        if department is not None:
            if normalize_text(department) not in map(normalize_text, self._departments):
                valid_names = ", ".join(sorted(self._departments)) or "none"
                raise QueryError(f"department: unknown; valid values: {valid_names}")
            mask &= self._roster.departments == normalize_text(department)
        row_by_id = self._roster.row_by_id
        mask[[row_by_id[doctor_id] for doctor_id in excluded_ids if doctor_id in row_by_id]] = False
        return mask
