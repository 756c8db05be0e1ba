"""Applies added and changed doctors to a snapshot's roster without a rebuild."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from medroute_core.routing import roster_building as building
from medroute_core.routing.histories import DoctorHistory
from medroute_core.routing.roster import Roster
from medroute_core.schemas.records import Doctor
from medroute_core.system.arrays import FloatArray, QuantizedVectors, normalize_rows


def update_roster(
    roster: Roster,
    doctors: Sequence[Doctor],
    profiles: FloatArray,
    attention: building.Attention,
    get_question: Callable[[str], str],
) -> Roster:
    """Compute the rows of `doctors` as a build would, and leave the other rows unchanged.

    The TF-IDF model and the departments are not refitted. The embedding of a doctor with history
    is also unchanged, because dialogue vectors are not stored.
    """
    profiles = QuantizedVectors.from_blocks([profiles])[:]  # A build rounds them likewise.
    row_by_id = dict(roster.row_by_id)
    doctor_ids = [doctor.doctor_id for doctor in doctors]
    rows = np.array([row_by_id.setdefault(doctor_id, len(row_by_id)) for doctor_id in doctor_ids])
    added_count = len(row_by_id) - len(roster.doctors)
    history_starts = np.pad(roster.history_starts, (0, added_count), "edge")
    history_lengths = np.diff(history_starts)
    owners = np.repeat(np.arange(len(history_lengths)), history_lengths)

    ownership = building.build_ownership_matrix(owners, len(history_lengths))[rows]
    text_weights = building.compute_text_weights(profiles, roster.history_vectors, ownership)
    text_indices = np.union1d(np.arange(len(doctors)), text_weights.indices)
    text_weights = text_weights[:, text_indices]
    question_rows = text_indices[len(doctors) :] - len(doctors)
    texts = [doctor.description for doctor in doctors]
    texts += [
        get_question(str(consultation_id)) for consultation_id in roster.history_ids[question_rows]
    ]
    terms = building.compute_doctor_terms(text_weights, roster.tfidf.transform_texts(texts))
    text_vectors = np.concatenate([profiles, roster.history_vectors[question_rows]])

    def extend_array(
        array: FloatArray, values: FloatArray | None = None, fill_value: float = 0
    ) -> FloatArray:
        extended = np.pad(
            array, [(0, added_count)] + [(0, 0)] * (array.ndim - 1), constant_values=fill_value
        )
        if values is not None:
            extended[rows] = values
        return extended

    embeddings = extend_array(roster.embeddings)
    zero_vector = np.zeros_like(profiles[0])
    for row, doctor, profile in zip(rows, doctors, profiles, strict=True):
        if not history_lengths[row]:
            vectors = {"": zero_vector, doctor.description: profile}
            embeddings[row] = building.compute_doctor_embedding(
                DoctorHistory(doctor), vectors, attention, ()
            )
    declared_membership = building.encode_departments(doctors, roster.department_names)
    membership = building.compute_membership(declared_membership, terms, roster.department_terms)
    centroids = extend_array(roster.centroids, normalize_rows(text_weights @ text_vectors))
    distinctness = building.compute_distinctness(centroids, roster.history_vectors, owners)
    observed_activity = np.expm1(roster.activity[history_lengths[: len(roster.doctors)] > 0])
    median_activity = math.log1p(np.median(observed_activity)) if len(observed_activity) else 0
    doctor_by_id = {doctor.doctor_id: doctor for doctor in (*roster.doctors, *doctors)}
    columns = np.arange(len(history_lengths))
    columns[rows] = len(roster.doctors) + np.arange(len(doctors))
    return replace(
        roster,
        doctors=list(doctor_by_id.values()),
        embeddings=embeddings,
        centroids=centroids,
        membership=extend_array(roster.membership, membership),
        activity=extend_array(roster.activity, fill_value=median_activity),
        novelty=extend_array(roster.novelty, fill_value=1),
        distinctness=extend_array(roster.distinctness, distinctness[rows]),
        doctor_terms=sparse.hstack([roster.doctor_terms, terms.T], "csr", np.float32)[:, columns],
        history_starts=history_starts,
    )
