import random
import shutil

import numpy as np
import onnx
import pytest

import medroute
from medroute_core.errors import BuildRefusedError
from support import Deployment, run_cli


def test_a_truncated_export_is_rejected_with_the_reason_unless_forced(deployment):
    active = deployment.build_index()
    deployment.consultations = deployment.consultations[:40]
    rejected = run_cli(*deployment.get_build_arguments())
    assert rejected.returncode == 1
    assert "consultations would fall from 66 to 40" in rejected.stderr
    assert deployment.get_snapshot_statuses() == {active.version: "active"}
    assert deployment.list_snapshot_directories() == {active.version}

    forced = run_cli(*deployment.get_build_arguments(), "--force")
    assert "Forced, although consultations would fall" in forced.stderr
    assert medroute.Engine(deployment.home).snapshot.consultations == 40


@pytest.mark.parametrize(
    ("change_doctors", "message"),
    [
        (lambda deployment: deployment.doctors[:12], "doctors would fall from 24 to 12"),
        (
            lambda deployment: [{**doctor, "active": False} for doctor in deployment.doctors],
            "doctors would fall",
        ),
    ],
)
def test_a_drop_in_doctor_count_is_rejected(deployment, change_doctors, message):
    deployment.build_index()
    deployment.doctors = change_doctors(deployment)
    with pytest.raises(BuildRefusedError, match=message):
        deployment.build_index()


def test_an_export_without_answers_is_rejected(deployment):
    deployment.build_index()
    deployment.consultations = [
        {**row, "answer": "", "turns": []} for row in deployment.consultations
    ]
    with pytest.raises(BuildRefusedError, match="answered questions would fall from 66 to 0"):
        deployment.build_index()


def test_small_changes_and_erasures_are_not_size_regressions(deployment):
    deployment.build_index()
    for row in deployment.consultations[:20]:
        medroute.erase(row["consultation_id"], home=deployment.home)
    del deployment.doctors[-2:], deployment.consultations[-3:]
    assert deployment.build_index().consultations == 43


def test_an_export_with_shuffled_doctor_ids_is_rejected(tmp_path, model):
    deployment = Deployment(tmp_path, model)
    deployment.build_index()
    doctor_ids = [row["doctor_id"] for row in deployment.consultations]
    random.Random(0).shuffle(doctor_ids)
    for row, doctor_id in zip(deployment.consultations, doctor_ids, strict=True):
        row["doctor_id"] = doctor_id
    with pytest.raises(BuildRefusedError, match="MRR of the doctors who answered would fall"):
        deployment.build_index()


def test_an_export_of_the_same_size_with_different_questions_is_rejected(deployment):
    deployment.build_index()
    for row in deployment.consultations:
        row["question"] = " ".join(reversed(row["question"].split()))
    with pytest.raises(BuildRefusedError, match="questions that are found would fall"):
        deployment.build_index()


@pytest.mark.parametrize(
    "graph", ["routing/encoder", "routing/attention", "routing/head", "matching/encoder"]
)
def test_a_model_with_nan_outputs_is_rejected_even_if_forced(deployment, tmp_path, graph):
    for path in shutil.copytree(deployment.model, tmp_path / "corrupt").glob(f"{graph}*.onnx"):
        onnx_model = onnx.load(path)
        for tensor in onnx_model.graph.initializer:
            if (weights := onnx.numpy_helper.to_array(tensor)).dtype == np.float32:
                tensor.CopyFrom(onnx.numpy_helper.from_array(weights * np.nan, tensor.name))
        onnx.save(onnx_model, path)
    with pytest.raises(BuildRefusedError, match="not finite"):
        deployment.build_index(model=tmp_path / "corrupt", force=True)
    assert not deployment.list_snapshot_directories()
