import json
import random
import shutil

import pytest

import medroute
from medroute_core.errors import BuildRefusedError, SnapshotError
from support import flip_byte, run_cli


def test_a_corrupt_or_missing_snapshot_file_is_detected(deployment, tmp_path):
    version, rng = deployment.build_index().version, random.Random(0)
    snapshot_directory = deployment.home / "snapshots" / version
    files = [path for path in snapshot_directory.rglob("*") if path.is_file()]
    assert len(files) > 20

    def get_verification_error():
        return medroute.verify_snapshots(home=deployment.home)[version]

    for path in files:
        byte_count = path.stat().st_size
        for offset in (0, byte_count - 1, *rng.sample(range(byte_count), 3)):
            flip_byte(path, offset)
            assert "missing or corrupt" in get_verification_error(), (path, offset)
            with pytest.raises(SnapshotError):
                medroute.Engine(deployment.home)
            flip_byte(path, offset)
        shutil.move(path, tmp_path / "moved")
        assert path.name in get_verification_error()
        shutil.move(tmp_path / "moved", path)
    assert get_verification_error() is None


def test_rollback_reverts_one_snapshot_at_a_time_and_can_be_undone(deployment):
    first, second, third = (deployment.build_index().version for _ in range(3))
    assert medroute.rollback(home=deployment.home).version == second
    assert medroute.rollback(home=deployment.home).version == first
    with pytest.raises(SnapshotError, match="no earlier snapshot"):
        medroute.rollback(home=deployment.home)
    with pytest.raises(SnapshotError, match="no snapshot \\.\\. is retained"):
        medroute.rollback("..", home=deployment.home)
    medroute.rollback(third, home=deployment.home)
    expected_statuses = {third: "active", second: "rolled back", first: "kept"}
    assert deployment.get_snapshot_statuses() == expected_statuses
    assert medroute.rollback(home=deployment.home).version == first


def test_rollback_skips_a_corrupt_snapshot_and_a_build_replaces_one(deployment):
    first, second, _ = (deployment.build_index().version for _ in range(3))
    flip_byte(deployment.home / "snapshots" / second / "questions.faiss", 100)
    with pytest.raises(SnapshotError, match="corrupt"):
        medroute.rollback(second, home=deployment.home)
    assert medroute.rollback(home=deployment.home).version == first
    flip_byte(deployment.home / "snapshots" / first / "questions.faiss", 100)
    assert deployment.build_index().version == medroute.Engine(deployment.home).snapshot.version


def test_builds_with_a_rolled_back_model_are_rejected_until_forced(deployment, other_model):
    original_digest = deployment.build_index().model
    rolled_back_digest = deployment.build_index(model=other_model).model
    medroute.rollback(home=deployment.home)
    for _ in range(4):  # Enough builds to prune the snapshot that was rolled back.
        with pytest.raises(BuildRefusedError, match="this model was rolled back"):
            deployment.build_index(model=other_model)
        assert deployment.build_index(model=None).model == original_digest
    assert deployment.build_index(model=other_model, force=True).model == rolled_back_digest
    assert deployment.build_index(model=other_model).model == rolled_back_digest


def test_a_rollback_to_the_same_model_does_not_block_that_model(deployment):
    model = deployment.build_index().model
    deployment.build_index()
    medroute.rollback(home=deployment.home)
    assert deployment.build_index().model == model


@pytest.mark.parametrize("release_method", ["close", "garbage collection"])
def test_old_snapshots_are_pruned_unless_in_use(deployment, release_method):
    first = deployment.build_index().version
    engine = medroute.Engine(deployment.home)
    (deployment.home / "snapshots" / "notes").mkdir()
    later_versions = [deployment.build_index().version for _ in range(4)]
    assert deployment.list_snapshot_directories() == {"notes", first, *later_versions[-3:]}
    assert engine.similar(deployment.consultations[0]["question"]).matches
    if release_method == "close":
        engine.close()
        with pytest.raises(SnapshotError, match="is closed"):
            engine.similar("a cough")
    else:
        del engine
    last_version = deployment.build_index().version
    assert deployment.list_snapshot_directories() == {"notes", *later_versions[-2:], last_version}


def test_rollback_list_and_verify_commands_work_without_inference_libraries(deployment):
    first, second = (deployment.build_index().version for _ in range(2))

    def run_index_command(*args):
        return run_cli("index", *args, "--home", deployment.home, without=["onnxruntime", "faiss"])

    assert first in run_index_command("rollback").stdout
    summaries = json.loads(run_index_command("list", "--json").stdout)
    statuses = [(summary["version"], summary["status"]) for summary in summaries]
    assert statuses == [(second, "rolled back"), (first, "active")]
    assert f"{first}   active" in run_index_command("list").stdout
    flip_byte(deployment.home / "snapshots" / second / "catalogue.sqlite", 5000)
    result = run_index_command("verify")
    assert result.returncode == 1
    assert f"{first}: intact" in result.stdout
    assert "catalogue.sqlite: missing or corrupt" in result.stdout


def test_removals_hold_across_a_rollback_and_its_export_is_not_published_again(deployment):
    deployment.build_index()
    post, doctor = deployment.consultations.pop(), deployment.doctors[0]
    doctor["active"] = False
    deployment.build_index()

    def list_served_ids():
        with medroute.Engine(deployment.home) as engine:
            doctors = engine.recommend(post["question"], 100).doctors
            matches = engine.similar(post["question"]).matches
        evidence = [item for doctor in doctors for item in doctor.evidence]
        return {item.consultation_id for item in [*matches, *evidence]} | {
            doctor.doctor_id for doctor in doctors
        }

    removed_ids = {post["consultation_id"], doctor["doctor_id"]}
    result = medroute.rollback(home=deployment.home)
    assert (result.removed_doctors, result.removed_consultations) == (1, 1)
    assert removed_ids.isdisjoint(list_served_ids())
    deployment.consultations.reverse()
    with pytest.raises(BuildRefusedError, match="this export was rolled back"):
        deployment.build_index()
    medroute.rollback(result.version, restore_removed=True, home=deployment.home)
    assert removed_ids <= list_served_ids()
