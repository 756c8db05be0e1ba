"""The checks that a new model or export must pass, and the record of a build's outcome."""

import shutil

import pytest

from medroute_core.errors import BuildRefusedError
from medroute_core.privacy.masker import Masker
from medroute_core.schemas.model_manifest import ModelManifest
from medroute_index.store.tables import LAST_BUILD, SINGLETON_KEY
from medroute_index.workspace import Workspace


def get_last_build(deployment):
    return Workspace.from_directory(deployment.home).state_cache.state[LAST_BUILD][SINGLETON_KEY]


def test_a_model_that_sends_most_questions_to_triage_is_refused(deployment, tmp_path):
    active = deployment.build_index()
    model = shutil.copytree(deployment.model, tmp_path / "strict")
    manifest = ModelManifest.read_manifest(model)
    manifest.routing.triage.least_similarity = 1
    manifest.write_manifest(model)
    with pytest.raises(BuildRefusedError, match=r"sent to triage would go from \d+% to 100%"):
        deployment.build_index(model=model)
    assert "sent to triage" in get_last_build(deployment).reason
    assert deployment.get_snapshot_statuses() == {active.version: "active"}


def test_a_dry_run_runs_the_checks_and_changes_nothing(deployment):
    active, last_build = deployment.build_index(), get_last_build(deployment)
    assert deployment.build_index(dry_run=True).quality == active.quality
    assert active.quality["probe_recall"] > 0.5
    answers = [row["answer"] for row in deployment.consultations]
    for row, answer in zip(deployment.consultations, answers[1:], strict=False):
        row.update(answer=answer, turns=[])
    with pytest.raises(BuildRefusedError, match="answers"):
        deployment.build_index(dry_run=True)
    assert deployment.list_snapshot_directories() == {active.version}
    assert get_last_build(deployment) == last_build


def test_a_later_build_masks_only_new_consultations(deployment, monkeypatch):
    deployment.consultations[0]["answer"] = "Call me on 415-555-0132."
    first = deployment.build_index()
    masked_texts, find_spans = [], Masker.find_spans
    monkeypatch.setattr(
        Masker,
        "find_spans",
        lambda self, texts: masked_texts.append(texts) or find_spans(self, texts),
    )
    second = deployment.build_index()
    assert all(len(texts) == 1 for texts in masked_texts)  # Only the probe queries.
    first_texts, second_texts = (
        (deployment.home / "snapshots" / manifest.version / "texts/00000.jsonl").read_bytes()
        for manifest in (first, second)
    )
    assert first_texts == second_texts
