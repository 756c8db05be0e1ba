import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import medroute
from medroute_core.errors import BuildRefusedError, DataError, ModelError, SetupError
from medroute_index.building import validation
from support import Deployment, flip_byte, run_cli, write_forum

ROWS = [
    {"consultation_id": split, "question": f"A {split} cough", "answer": "Rest", "split": split}
    for split in ("train", "valid", "test")
]


@pytest.fixture
def build_index(tmp_path, model):
    def build_index(rows=ROWS, model=model, **options):
        data_directory = write_forum(tmp_path / "data", consultations=rows)
        return medroute.build_index(data_directory, model, home=tmp_path / "home", **options)

    return build_index


def test_splits_limit_what_is_indexed(build_index, tmp_path):
    build_index(splits=["train", "valid"])
    matches = medroute.Engine(tmp_path / "home").similar("cough").matches
    assert {match.consultation_id for match in matches} == {"train", "valid"}
    with pytest.raises(DataError, match="train, valid and test"):
        build_index(splits=["dev"])


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ([*ROWS, {"consultation_id": "x"}], DataError, "row 4, column question"),
        ([], DataError, "no doctors or answers"),
        ([{**ROWS[0], "question": "咳嗽两周还没痊愈"}], ModelError, "can't read"),
    ],
)
def test_a_failed_build_changes_nothing(build_index, tmp_path, rows, error, message):
    active = build_index()
    initial_paths = sorted((tmp_path / "home" / "snapshots").rglob("*"))
    with pytest.raises(error, match=message):
        build_index(rows, force=True)
    assert sorted((tmp_path / "home" / "snapshots").rglob("*")) == initial_paths
    assert medroute.Engine(tmp_path / "home").snapshot.version == active.version


def test_a_snapshot_contains_its_model_and_later_builds_reuse_it(deployment, other_model):
    with pytest.raises(ModelError, match="give --model"):
        deployment.build_index(model=None)
    first = deployment.build_index(model=other_model)
    shutil.rmtree(other_model)
    assert medroute.Engine(deployment.home).similar(deployment.consultations[0]["question"]).matches
    assert deployment.build_index(model=None).model == first.model


def parse_encoded_count(caplog):
    return int(re.findall(r"(\d+) texts were new", caplog.text)[-1])


def test_an_incremental_build_encodes_only_changed_texts_and_equals_a_fresh_build(
    tmp_path, model, caplog
):
    caplog.set_level("INFO")
    deployment = Deployment(tmp_path, model)
    deployment.build_index()
    assert parse_encoded_count(caplog) > 3 * len(deployment.consultations)
    edited_fields = {"question": "Why does my elbow click?", "turns": [], "answer": "Air."}
    deployment.consultations[0] |= edited_fields
    del deployment.consultations[5]
    incremental = deployment.build_index()
    assert parse_encoded_count(caplog) == 3  # The question for each encoder, and its dialogue.
    fresh = deployment.build_index(home=tmp_path / "fresh")
    assert incremental.checksums == fresh.checksums
    cache_sizes = [
        {path.stat().st_size for path in (home / "vectors").iterdir()}
        for home in (deployment.home, tmp_path / "fresh")
    ]
    assert cache_sizes[0] == cache_sizes[1]


def test_only_corrupt_or_truncated_cache_records_are_encoded_again(deployment, caplog):
    caplog.set_level("INFO")
    first = deployment.build_index()
    cache_path = next((deployment.home / "vectors").iterdir())
    flip_byte(cache_path, 40)
    cache_path.write_bytes(cache_path.read_bytes()[:-7])
    assert deployment.build_index().checksums == first.checksums
    assert parse_encoded_count(caplog) == 2


def test_two_concurrent_builds_both_publish(deployment):
    arguments = deployment.get_build_arguments()
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: run_cli(*arguments), range(2)))
    assert [result.returncode for result in results] == [0, 0]
    assert list(medroute.verify_snapshots(home=deployment.home).values()) == [None, None]


def test_a_rollback_during_a_build_is_not_overridden(deployment, monkeypatch):
    first, _ = deployment.build_index(), deployment.build_index()
    monkeypatch.setattr(
        validation, "run_smoke_test", lambda *_: medroute.rollback(home=deployment.home)
    )
    with pytest.raises(BuildRefusedError, match="changed the active snapshot during this build"):
        deployment.build_index()
    assert deployment.get_snapshot_statuses()[first.version] == "active"
    assert deployment.list_snapshot_directories() == set(deployment.get_snapshot_statuses())


def test_a_model_with_a_newer_format_is_rejected(build_index, tmp_path):
    (tmp_path / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(ModelError, match="needs a newer medroute"):
        build_index(model=tmp_path)


def test_an_explicit_cuda_device_never_falls_back_to_the_cpu(home):
    if medroute.Engine(home, "auto").device == "cuda":
        assert medroute.Engine(home, "cuda").device == "cuda"
    else:
        with pytest.raises(SetupError, match="CUDA is not available"):
            medroute.Engine(home, "cuda")
