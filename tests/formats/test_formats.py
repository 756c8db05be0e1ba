"""Data stored by any release must load, without loss, in every later release."""

import json
import shutil
from pathlib import Path

import pytest

import medroute
from formats.probes import collect_responses
from support import Deployment

FORMAT_DIRECTORIES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))


def test_at_least_one_format_fixture_exists():
    assert FORMAT_DIRECTORIES


@pytest.mark.parametrize("from_backup", [False, True], ids=["store", "backup"])
@pytest.mark.parametrize("directory", FORMAT_DIRECTORIES, ids=lambda directory: directory.name)
def test_a_stored_home_gives_the_recorded_responses_and_its_model_builds(
    directory, from_backup, tmp_path
):
    (model,) = directory.glob("home/snapshots/*/model")
    deployment = Deployment(tmp_path, model)
    expected = json.loads((directory / "expected.json").read_text())
    shutil.copytree(directory / "home", deployment.home)
    if from_backup:
        (deployment.home / "store.sqlite").unlink()
        medroute.restore_store(directory / "backup.json", home=deployment.home)
        if not (directory / "home" / "journal").exists():
            medroute.confirm_restore(home=deployment.home)
    assert list(medroute.verify_snapshots(home=deployment.home).values()) == [None]
    with deployment.start_service(key=expected["key"]) as service:
        actual = collect_responses(service)
    assert actual.pop("scores") == pytest.approx(expected["answers"].pop("scores"), abs=0.01)
    assert {name: value for name, value in actual.items() if value} == {
        name: value for name, value in expected["answers"].items() if value
    }
    assert medroute.export_feedback(tmp_path / "feedback", home=deployment.home).pairs == 1
    assert deployment.build_index(force=True).questions == len(deployment.consultations)
