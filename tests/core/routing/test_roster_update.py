from dataclasses import replace

import numpy as np
import pytest

from medroute_core.datasets.forum import ForumDataset
from medroute_core.routing.histories import DoctorHistory, collect_histories
from medroute_core.routing.model import RoutingModel
from medroute_core.routing.roster_update import update_roster
from medroute_core.schemas.model_manifest import ModelManifest
from support import SAMPLE_DIRECTORY


@pytest.mark.parametrize("has_history", [True, False])
def test_an_incremental_update_equals_a_full_build(tiny_model, has_history):
    model = RoutingModel(tiny_model, ModelManifest.read_manifest(tiny_model).routing, "cpu")
    forum = ForumDataset(SAMPLE_DIRECTORY)
    questions = {row.consultation_id: row.question for row in forum.iter_consultations()}
    *other_histories, last_history = collect_histories(
        forum.read_doctors(), forum.iter_consultations()
    )
    last_history = last_history if has_history else DoctorHistory(last_history.doctor)
    expected = model.build_roster([*other_histories, last_history])

    # The initial roster has a stale profile or lacks the doctor, but has the same TF-IDF model.
    stale_doctor = last_history.doctor.model_copy(
        update={"profile": "Rashes", "department": "Dermatology"}
    )
    initial_histories = (
        [*other_histories, replace(last_history, doctor=stale_doctor)]
        if has_history
        else other_histories
    )
    initial = model.build_roster(initial_histories)
    doctor_columns = [*range(len(other_histories)), 0][: len(initial.doctors)]
    initial = replace(
        initial,
        terms=expected.terms,
        idf=expected.idf,
        department_terms=expected.department_terms,
        doctor_terms=expected.doctor_terms[:, doctor_columns],
    )
    profile_vectors = model.encoder.encode_texts([last_history.doctor.description])
    updated = update_roster(
        initial, [last_history.doctor], profile_vectors, model.attention, questions.get
    )

    assert updated.doctors == expected.doctors
    array_names = ["centroids", "membership", "activity", "novelty", "history_starts"]
    for name in array_names + ["embeddings"] * (not has_history):
        np.testing.assert_allclose(getattr(updated, name), getattr(expected, name), atol=2e-3)
    np.testing.assert_allclose(updated.distinctness[-1], expected.distinctness[-1], atol=1e-2)
    np.testing.assert_allclose(
        updated.doctor_terms.toarray(), expected.doctor_terms.toarray(), atol=1e-5
    )
