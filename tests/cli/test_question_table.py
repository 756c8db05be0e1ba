import pytest

from medroute.question_table import read_questions
from medroute_core.errors import DataError


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("typed.txt", "Question\nI took 1,000 mg, is it safe?\n"),
        ("padded.csv", 'id, query\n7, "I took 1,000 mg, is it safe?"\n'),
        ("requests.jsonl", '{"query": "I took 1,000 mg, is it safe?"}'),
    ],
)
def test_a_question_with_commas_is_read_unchanged_from_each_format(tmp_path, file_name, content):
    (tmp_path / file_name).write_text(content)
    ((_, query_row),) = read_questions(tmp_path / file_name, None, None)
    assert query_row.question == "I took 1,000 mg, is it safe?"


def test_one_invalid_row_rejects_the_file(tmp_path):
    (tmp_path / "queries.csv").write_text("id,question\n" + "1,Why?\n" * 99 + "2,\n")
    with pytest.raises(DataError, match="row 101, column question: is empty"):
        read_questions(tmp_path / "queries.csv", None, None)
