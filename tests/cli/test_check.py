import csv
import json
from itertools import pairwise

import medroute
from medroute_core.datasets.forum import ForumDataset
from support import PATIENT_TEXT_SENTINEL, SAMPLE_DIRECTORY, read_sample_rows, run_cli, write_forum

TRAINING_LIBRARIES = ["torch", "transformers", "sklearn"]


def test_the_sample_passes_the_check_without_the_training_libraries():
    result = run_cli("check", SAMPLE_DIRECTORY, without=TRAINING_LIBRARIES)
    assert result.returncode == 0, result.stderr
    for fragment in (
        "264 rows",
        "yes  Recommending doctors",
        "No row is invalid",
        "Training takes about",
    ):
        assert fragment in result.stdout


def test_one_run_reports_every_problem_without_quoting_patient_text(tmp_path):
    doctors, rows = read_sample_rows()
    rows[1] |= {"consultation_id": rows[0]["consultation_id"]}
    rows[2] |= {"question": " ", "asked_at": PATIENT_TEXT_SENTINEL}
    rows[3] |= {"doctor_id": "unknown"}
    rows[4] |= {"doctor_id": "D01", "question": PATIENT_TEXT_SENTINEL, "split": "train"}
    rows[5] |= {"question": f"{PATIENT_TEXT_SENTINEL.upper()}?", "split": "test", "Replies": "x"}
    write_forum(tmp_path, doctors=doctors, consultations=rows)
    (tmp_path / "pairs.csv").write_text(f"{PATIENT_TEXT_SENTINEL},b,1\n")
    text_result, json_result = (run_cli("check", tmp_path, *flag) for flag in ([], ["--json"]))
    report = json.loads(json_result.stdout)
    problems = report["bad_rows"] + report["warnings"]
    assert [(problem["row"], problem["column"]) for problem in problems] == [
        *[(2, "consultation_id"), (3, "asked_at"), (3, "question")],
        *[(4, "doctor_id"), (5, "doctor_id"), (6, "split")],
    ]
    assert (text_result.returncode, report["usable"]) == (1, False)
    for fragment in (
        "row 2, column consultation_id: repeats the id in row 1",
        "no header row",
        "Replies",
    ):
        assert fragment in text_result.stdout
    assert PATIENT_TEXT_SENTINEL not in (text_result.stdout + json_result.stdout).lower()


def test_a_build_skips_and_lists_invalid_rows_up_to_a_limit(deployment):
    deployment.consultations[5] |= {"asked_at": PATIENT_TEXT_SENTINEL}
    assert "invalid rows skipped: 1" in run_cli(*deployment.get_build_arguments()).stdout
    skipped_rows_path = deployment.home / "skipped-rows.csv"
    (row,) = csv.DictReader(skipped_rows_path.read_text(encoding="utf-8-sig").splitlines())
    assert (row["row"], row["column"]) == ("6", "asked_at")
    assert PATIENT_TEXT_SENTINEL not in skipped_rows_path.read_text()

    deployment.consultations[6] |= {"question": ""}
    result = run_cli(*deployment.get_build_arguments(), "--force")
    assert result.returncode == 1
    assert "2 of its 66 rows are invalid, over the limit of 2%" in result.stderr
    assert len(skipped_rows_path.read_text().splitlines()) == 3
    snapshots = medroute.list_snapshots(home=deployment.home)
    assert [snapshot.skipped_rows for snapshot in snapshots] == [1]

    del deployment.consultations[5:7]
    assert (deployment.build_index().skipped_rows, skipped_rows_path.exists()) == (0, False)


def test_a_future_date_is_a_warning_and_shifted_answers_fail_the_check(tmp_path):
    _, rows = read_sample_rows()
    rows[0]["asked_at"] = "2962-03-01"
    for row, next_row in pairwise(rows):
        row["answer"] = next_row["answer"]
    result = run_cli("check", write_forum(tmp_path, consultations=rows))
    assert result.returncode == 1
    assert "row 1, column asked_at: is in the future" in result.stdout
    assert "Builds will reject this export: only" in result.stdout


def test_the_proposed_mapping_makes_an_export_with_unknown_columns_usable(tmp_path):
    (tmp_path / "notes.txt").write_text("\n\n")
    (tmp_path / "experts.csv").write_text("ID,Bio\nd1,Knees\n")
    (tmp_path / "qa.csv").write_text("QID,Title,Body,Reply,Doctor\n1,Knee,It locks,Rest,d1\n")
    _, _, proposal = run_cli("check", tmp_path).stdout.partition("Proposed columns.toml\n")
    (tmp_path / "columns.toml").write_text(proposal.partition("\nSufficient for")[0])
    forum = ForumDataset(tmp_path)
    ((doctor,), (row,)) = forum.read_doctors(), forum.iter_consultations()
    assert (doctor.profile, row.consultation_id, row.doctor_id) == ("Knees", "1", "d1")
    assert (row.question, row.answer) == ("Knee\nIt locks", "Rest")
