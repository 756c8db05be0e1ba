import errno
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import medroute
from medroute_core.datasets.forum import ForumDataset
from medroute_core.errors import SnapshotError
from medroute_core.privacy.erasure_filter import ErasureFilter
from medroute_core.privacy.masker import Masker
from medroute_core.schemas.records import Consultation
from medroute_core.text.greetings import compute_fingerprint
from medroute_index.building import indexing
from medroute_index.building.archive_writer import ArchiveWriter
from medroute_index.snapshots import texts
from medroute_index.snapshots.archive import Archive
from medroute_index.snapshots.local_storage import erase_texts
from medroute_index.store.erasures import load_erasure_filter, make_erasure_update
from medroute_index.store.tables import StoreState
from medroute_training.data.sources import DataSources
from support import (
    MIGRAINE_QUERY,
    PATIENT_TEXT_SENTINEL,
    find_files_containing,
    make_sentinel_consultation,
    run_cli,
    wait_until,
    write_forum,
)

QUESTION = make_sentinel_consultation("")["question"]


def get_returned_ids(engine):
    """Return the consultation ids in the evidence and the matches for `QUESTION`."""
    doctors = engine.recommend(QUESTION, 100).doctors
    evidence_ids = {item.consultation_id for doctor in doctors for item in doctor.evidence}
    matches = engine.similar(QUESTION, 100).matches
    return evidence_ids | {match.consultation_id for match in matches}


def test_an_erasure_persists_through_rollbacks_and_rebuilds(deployment):
    deployment.consultations.append(make_sentinel_consultation("private"))
    deployment.build_index()
    deployment.build_index()
    engine = medroute.Engine(deployment.home)
    assert "private" in get_returned_ids(engine)
    assert len(find_files_containing(PATIENT_TEXT_SENTINEL, deployment.home)) == 2

    assert run_cli("erase", "private", "--home", deployment.home).stdout == "Erased private\n"
    assert not find_files_containing(PATIENT_TEXT_SENTINEL, deployment.home)
    wait_until(lambda: "private" not in get_returned_ids(engine))
    assert not any(medroute.verify_snapshots(home=deployment.home).values())
    for operation in (lambda: medroute.rollback(home=deployment.home), deployment.build_index):
        operation()
        assert "private" not in get_returned_ids(medroute.Engine(deployment.home))
        assert not find_files_containing(PATIENT_TEXT_SENTINEL, deployment.home)


def test_the_rows_of_a_post_are_erased_together_and_variants_only_with_every_copy(deployment):
    deployment.consultations += [
        make_sentinel_consultation("a", asked_at="2026-03-01"),
        make_sentinel_consultation(
            "b", question=f"Hello doctor, {QUESTION.upper()}", doctor_id="d01"
        ),
        make_sentinel_consultation("second-answer", asked_at="2026-03-01", answer="Sleep."),
        make_sentinel_consultation("unanswered", question=f"{QUESTION}!!", answer="", turns=[]),
    ]
    deployment.build_index()
    erased_ids = medroute.erase("a", home=deployment.home).consultation_ids
    assert sorted(erased_ids) == ["a", "second-answer", "unanswered"]
    assert medroute.Engine(deployment.home).similar(QUESTION).matches[0].consultation_id == "b"

    # After this build the index lacks the id, but its duplicates must still be found.
    deployment.build_index()
    result = medroute.erase("a", every_copy=True, home=deployment.home)
    assert set(result.consultation_ids) == {"a", "b", "second-answer", "unanswered"}
    medroute.erase("a", home=deployment.home)
    deployment.consultations.append(make_sentinel_consultation("answered-tomorrow"))
    deployment.build_index()
    assert not find_files_containing(PATIENT_TEXT_SENTINEL, deployment.home)
    assert not find_files_containing(PATIENT_TEXT_SENTINEL.upper(), deployment.home)


def test_a_consultation_can_be_erased_before_it_is_first_exported(deployment):
    with pytest.raises(SnapshotError, match="no index"):
        medroute.erase("new", home=deployment.home)
    deployment.build_index()
    assert not medroute.erase("new", every_copy=True, home=deployment.home).found
    deployment.consultations += [
        make_sentinel_consultation("copy"),
        make_sentinel_consultation("new"),
    ]
    deployment.build_index()
    deployment.consultations.pop()  # The export now lacks "new", but still has "copy".
    deployment.build_index()
    assert not find_files_containing(PATIENT_TEXT_SENTINEL, deployment.home)


def test_an_erasure_during_a_build_applies_to_that_build(deployment, monkeypatch):
    deployment.consultations.append(make_sentinel_consultation("private"))
    deployment.build_index()

    def erase_during_build(*_):
        medroute.erase("private", home=deployment.home)
        assert not find_files_containing(PATIENT_TEXT_SENTINEL, deployment.home)

    monkeypatch.setattr(indexing, "require_finite", erase_during_build)
    deployment.build_index()
    assert not find_files_containing(PATIENT_TEXT_SENTINEL, deployment.home)
    assert "private" not in get_returned_ids(medroute.Engine(deployment.home))


def test_training_excludes_an_erased_consultation_and_its_pairs(deployment, tmp_path, tiny_encoder):
    deployment.build_index()
    medroute.erase("private", home=deployment.home)
    deployment.consultations.append(make_sentinel_consultation("private"))
    pairs = [
        {"question_1": MIGRAINE_QUERY, "question_2": f"{QUESTION} Thanks!", "label": 1},
        {"question_1": MIGRAINE_QUERY, "question_2": "My knee hurts", "label": 0},
    ]
    data_directory = write_forum(deployment.write_export(), pairs=pairs)
    sources = DataSources(deployment.home, None, None)
    forum, labelled_pairs = sources.load_data(data_directory, data_directory / "pairs.jsonl")
    assert len(labelled_pairs) == 1
    assert PATIENT_TEXT_SENTINEL not in repr([labelled_pairs, *forum.iter_consultations()])

    erased_rows = [make_sentinel_consultation("private")]
    erased_export = write_forum(tmp_path / "only", consultations=erased_rows)
    with pytest.raises(medroute.MedrouteError, match="too little to train on"):
        medroute.train(
            erased_export,
            tmp_path / "model",
            verifier=False,
            encoder=tiny_encoder(),
            home=deployment.home,
        )


def test_the_fingerprint_stored_in_erasures_is_stable():
    fingerprint = compute_fingerprint("Hello doctor, is 1.5 MG safe? 谢谢")
    assert fingerprint.hex() == "0902310c246b21371c7a8b4428a1b56b"


@given(st.lists(st.tuples(st.text(max_size=300), st.booleans()), min_size=1, max_size=12))
def test_erasing_some_texts_leaves_the_others_intact(rows):
    erasures_by_id = {
        str(index): make_erasure_update(StoreState(), str(index)).record
        for index, (_, is_erased) in enumerate(rows)
        if is_erased
    }
    with (
        tempfile.TemporaryDirectory() as temporary_path,
        pytest.MonkeyPatch.context() as monkeypatch,
    ):
        monkeypatch.setattr(texts, "MAX_FILE_BYTES", 400)
        with ArchiveWriter(
            directory := Path(temporary_path), Masker(enabled=False).mask_texts
        ) as writer:
            for index, (text, _) in enumerate(rows):
                writer.add_consultation(
                    Consultation(consultation_id=index, question=f"<{index}>{text}.", answer="Yes")
                )
            writer.write_catalogue()
            writer.write_texts()
        erase_texts(directory, ErasureFilter(erasures_by_id))
        archive = Archive(directory, len(writer.questions))
        assert {entry.consultation_id for entry in archive.verify_texts()} == set(erasures_by_id)
        for index, (text, is_erased) in enumerate(rows):
            consultation = archive.find_consultation(str(index))
            assert (
                consultation is None if is_erased else consultation.question == f"<{index}>{text}."
            )
            assert bool(find_files_containing(f'"question":"<{index}>', directory)) != is_erased


def test_a_short_question_that_another_patient_asked_on_another_day_is_kept(deployment):
    deployment.consultations += [
        make_sentinel_consultation(day, question="What is gout?", asked_at=f"2026-03-0{day}")
        for day in "12"
    ]
    deployment.build_index()
    assert medroute.erase("1", home=deployment.home).consultation_ids == ["1"]


def test_every_wording_of_an_edited_and_then_dropped_post_is_erased(deployment):
    wordings = [f"My name is Ann Long and {QUESTION}", f"Edited: {QUESTION}"]
    masked_wording = f"My name is [name] and {QUESTION}"
    sample_rows = deployment.consultations
    for question in wordings:
        deployment.consultations = [
            *sample_rows,
            make_sentinel_consultation("p", question=question),
        ]
        deployment.build_index()
    copies = [make_sentinel_consultation(f"copy{n}", question=f"Hi, {wordings[n]}") for n in (0, 1)]
    deployment.consultations = [*sample_rows, *copies]
    deployment.build_index()
    with deployment.start_service() as service:
        choice = {"kind": "chosen", "query": masked_wording, "doctor_id": "d01"}
        service.post("/feedback", json=choice).raise_for_status()
        result = service.delete("/consultations/p", params={"every_copy": True}).json()
        assert (set(result["consultation_ids"]), result["found"]) == ({"p", "copy0", "copy1"}, True)
        wait_until(lambda: not find_files_containing(PATIENT_TEXT_SENTINEL, deployment.home))


def test_an_erasure_fails_if_the_shared_directory_is_unmounted_or_unreadable(
    deployment, tmp_path, monkeypatch
):
    monkeypatch.setenv("MEDROUTE_SNAPSHOTS_URL", str(shared_directory := tmp_path / "shared"))
    deployment.consultations.append(make_sentinel_consultation("private"))
    deployment.build_index()
    shared_directory.rename(tmp_path / "unmounted")
    shared_directory.mkdir()
    with pytest.raises(SnapshotError, match="is it mounted"):
        medroute.erase("private", home=deployment.home)
    (tmp_path / "unmounted").replace(shared_directory)

    def scan_directory(path, scandir=os.scandir):
        if str(path).startswith(str(shared_directory)) and str(path).endswith("texts"):
            raise OSError(errno.EIO, "Input/output error")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scan_directory)
        with pytest.raises(SnapshotError, match="may still hold erased text"):
            medroute.erase("private", home=deployment.home)
    medroute.erase("private", home=deployment.home)
    assert not find_files_containing(PATIENT_TEXT_SENTINEL, shared_directory)


def test_erasures_of_release_0_1_0_cover_text_and_ids_that_are_now_read_differently(tmp_path):
    question = "[b]Is it[/b] sa\u00adfe?"
    rows = [
        {"consultation_id": "q1:d1", "question": "Why?"},
        {"consultation_id": "copy", "question": question},
    ]
    stored = make_erasure_update(StoreState(), "", [compute_fingerprint(question)], every_copy=True)
    erasure_filter = load_erasure_filter(StoreState("", {"erasures": {"q1\nd1": stored.record}}))
    dataset = ForumDataset(write_forum(tmp_path, consultations=rows), erasure_filter)
    assert list(dataset.iter_consultations()) == []
