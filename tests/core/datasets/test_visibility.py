import pytest

from medroute_core.datasets.forum import ForumDataset
from medroute_core.errors import DataError
from support import PATIENT_TEXT_SENTINEL, write_forum


def read_forum(directory, column, cells, settings=""):
    rows = [{"consultation_id": n, "question": "q", column: cell} for n, cell in enumerate(cells)]
    write_forum(directory, consultations=rows)
    (directory / "columns.toml").write_text(f"[consultations]\n{settings}")
    forum = ForumDataset(directory)
    return forum, [int(row.consultation_id) for row in forum.iter_consultations()]


@pytest.mark.parametrize(
    ("column", "visible_cells", "hidden_cells"),
    [
        (
            "deleted_at",
            [None, "", "NULL", r"\N", 0, "0000-00-00 00:00:00", "1970-01-01T00:00:00Z"],
            ["2026-06-02 10:00:00.0001+0000", 1772634600, "2/6/26", "2 June 2026"],
        ),
        ("Is Deleted", [False, "f", "0", "No", "\0"], [True, "t", 1, 1.0, "是", "\1"]),
        ("hidden", ["false"], ["TRUE"]),
        ("private", [0], ["yes"]),
        ("is_public", [True], [False]),
        ("status", ["Published", "closed", ""], ["deleted", "Spam", "soft-deleted", "draft"]),
        ("visibility", ["public"], ["private"]),
    ],
)
def test_a_usual_column_hides_rows(tmp_path, column, visible_cells, hidden_cells):
    cells = visible_cells + hidden_cells
    forum, visible_ids = read_forum(tmp_path, column, cells)
    assert visible_ids == list(range(len(visible_cells)))
    assert forum.hidden_ids == set(map(str, range(len(visible_cells), len(cells))))
    assert forum.hidden_row_count == len(hidden_cells)


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("status", 1),
        ("status", PATIENT_TEXT_SENTINEL),
        ("visibility", 0),
        ("is_deleted", 2),
        ("is_deleted", "#REF!"),
        ("deleted_at", "9999-12-31"),
        ("approved", ""),
    ],
)
def test_an_ambiguous_value_is_an_error_that_names_the_column(tmp_path, column, cell):
    with pytest.raises(DataError, match=f"row 1, column {column}: .*include = ") as exception_info:
        read_forum(tmp_path, column, [cell])
    assert PATIENT_TEXT_SENTINEL not in str(exception_info.value)


@pytest.mark.parametrize(
    ("settings", "expected_ids"),
    [
        ("include = { status = [1, 'Two'] }", [1, 2]),
        ("include = { status = '' }", [3]),
        ("exclude = { status = 0 }", [1, 2, 3]),
        ("exclude = { status = [] }", [0, 1, 2, 3]),
        ("category = 'status'", [0, 1, 2, 3]),
    ],
)
def test_the_mapping_replaces_a_default_rule(tmp_path, settings, expected_ids):
    assert read_forum(tmp_path, "status", ["0", "1", "two", None], settings)[1] == expected_ids


def test_a_misspelled_filter_column_is_an_error(tmp_path):
    with pytest.raises(DataError, match="no header row has the column bord"):
        read_forum(tmp_path, "board", ["staff"], "exclude = { bord = 'staff' }")


def test_only_deletion_hides_a_doctor(tmp_path):
    doctors = [{"doctor_id": 1, "status": "away", "private": 1}, {"doctor_id": 2, "deleted": 1}]
    (doctor,) = ForumDataset(write_forum(tmp_path, doctors=doctors)).read_doctors()
    assert doctor.doctor_id == "1"
