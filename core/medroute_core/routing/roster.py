"""The doctors of a snapshot, and the arrays that rank them."""

from collections.abc import Container
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from medroute_core.routing.tfidf import TfidfModel
from medroute_core.schemas.api import Evidence
from medroute_core.schemas.model_manifest import Weights
from medroute_core.schemas.records import DOCTOR_LIST, Doctor, normalize_departments
from medroute_core.system.arrays import FloatArray, IntArray, QuantizedVectors

EVIDENCE_PER_DOCTOR = 3
PRIOR_SIGNALS = ("activity", "novelty", "distinctness", "balance")
"""The signals that depend on the doctor alone."""


@dataclass(frozen=True)
class Roster:
    """Arrays have a row for each doctor, unless documented otherwise."""

    doctors: list[Doctor]
    embeddings: FloatArray
    """The profile's attention over the dialogues: the MLP head's input."""
    centroids: FloatArray
    membership: FloatArray
    """A column for each department. Inferred for a doctor without a department."""
    department_names: NDArray[np.str_]
    department_centroids: FloatArray
    """This and `department_names` have a row for each department."""
    activity: FloatArray
    novelty: FloatArray
    distinctness: FloatArray

    terms: IntArray
    idf: FloatArray
    doctor_terms: csr_array
    """A row for each term and a column for each doctor."""
    department_terms: FloatArray
    """A row for each term and a column for each department."""

    history_starts: IntArray
    """Each doctor's start offset in the next three arrays, followed by the total row count."""
    history_ids: NDArray[np.str_]
    history_codes: NDArray[np.int8]
    history_scales: FloatArray

    @cached_property
    def history_vectors(self) -> QuantizedVectors:
        return QuantizedVectors(self.history_codes, self.history_scales)

    @cached_property
    def balance(self) -> FloatArray:
        """Minus the most active doctor's lead in `activity` over the next. 0 for the others."""
        runner_up_activity = np.sort(self.activity)[-2:][0]
        return np.asarray(np.minimum(0, runner_up_activity - self.activity))

    @cached_property
    def tfidf(self) -> TfidfModel:
        return TfidfModel(self.terms, self.idf)

    @cached_property
    def row_by_id(self) -> dict[str, int]:
        return {doctor.doctor_id: row for row, doctor in enumerate(self.doctors)}

    @cached_property
    def departments(self) -> NDArray[np.str_]:
        return normalize_departments(doctor.department for doctor in self.doctors)

    def compute_retrieval_vectors(self, weights: Weights) -> FloatArray:
        """Return vectors whose inner product with `[*question, 1]` sums the linear signals."""
        departments = self.membership @ self.department_centroids
        direction = weights.centroid * self.centroids + weights.department * departments
        prior = sum(getattr(weights, name) * getattr(self, name) for name in PRIOR_SIGNALS)
        return np.column_stack([direction, prior]).astype(np.float32)

    def find_evidence(
        self, row: int, question_vector: FloatArray, erased_ids: Container[str]
    ) -> list[Evidence]:
        start, end = self.history_starts[row : row + 2].tolist()
        similarities = self.history_vectors.compute_inner_products(question_vector, start, end)
        evidence: list[Evidence] = []
        for _ in range(end - start):
            nearest_index = int(similarities.argmax())
            if (consultation_id := self.history_ids.item(start + nearest_index)) not in erased_ids:
                similarity = round(min(1, similarities.item(nearest_index)), 3)
                evidence.append(Evidence(consultation_id=consultation_id, similarity=similarity))
                if len(evidence) == EVIDENCE_PER_DOCTOR:
                    break
            similarities[nearest_index] = -np.inf
        return evidence

    def write_directory(self, directory: Path) -> None:
        directory.mkdir()
        (directory / "doctors.json").write_bytes(DOCTOR_LIST.dump_json(self.doctors))
        arrays = {name: getattr(self, name) for name in _ARRAY_FIELDS}
        arrays |= {
            f"doctor_terms.{component}": getattr(self.doctor_terms, component)
            for component in _CSR_COMPONENTS
        }
        for name, array in arrays.items():
            np.save(directory / f"{name}.npy", array, allow_pickle=False)

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Memory-map the arrays, so that processes share one copy."""

        def map_array(name: str) -> NDArray[Any]:
            return np.asarray(np.load(directory / f"{name}.npy", "r"))

        doctors = DOCTOR_LIST.validate_json((directory / "doctors.json").read_bytes())
        data, indices, indptr = (
            map_array(f"doctor_terms.{component}") for component in _CSR_COMPONENTS
        )
        return cls(
            doctors=doctors,
            doctor_terms=csr_array((data, indices, indptr), (len(indptr) - 1, len(doctors))),
            **{name: map_array(name) for name in _ARRAY_FIELDS},
        )


_CSR_COMPONENTS = ("data", "indices", "indptr")
_ARRAY_FIELDS = [
    field.name for field in fields(Roster) if field.name not in ("doctors", "doctor_terms")
]
