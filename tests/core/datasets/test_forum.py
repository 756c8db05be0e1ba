import csv
import gzip
import io
import json
from datetime import UTC, datetime
from itertools import combinations

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import assume, given
from hypothesis import strategies as st

from medroute_core.datasets.column_mapping import ColumnMapping
from medroute_core.datasets.decoding import UNDECODABLE
from medroute_core.datasets.forum import ForumDataset
from medroute_core.errors import DataError
from medroute_core.schemas.records import Consultation, Turn
from medroute_core.text.markup import to_plain_text
from medroute_core.text.normalization import is_blank
from support import PATIENT_TEXT_SENTINEL, run_cli, write_forum

TURNS = [{"role": "Doctor", "text": "Since when?"}, {"role": "patient", "text": "Monday"}] * 100
QUESTION = '孩子的血压有点高，BP <120 and >80; "high"?\nOr,\tlow'
ROWS = [
    {
        "consultation_id": "007",
        "question": "NA",
        "answer": "null",
        "asked_at": "2026-03-01",
        "turns": "",
    },
    {
        "consultation_id": "1234567890123456789",
        "question": QUESTION,
        "answer": "",
        "asked_at": "",
        "turns": json.dumps(TURNS),
    },
]
RECORDS = [
    Consultation(
        consultation_id="007",
        question="NA",
        answer="null",
        asked_at=datetime(2026, 3, 1, tzinfo=UTC),
    ),
    Consultation(
        consultation_id="1234567890123456789",
        question=QUESTION,
        turns=[Turn(role=turn["role"].lower(), text=turn["text"]) for turn in TURNS],
    ),
]
FORMATS = ["csv", "tsv", "jsonl", "json", "parquet", "xlsx"]
HEADER = "consultation_id,question,asked_at,split,turns\n"


def write_table(
    path, rows, delimiter=",", encoding="utf-8", line_end="\r\n", preamble_rows=(), **dialect
):
    file_format, content = path.name.split(".")[1], io.BytesIO()
    table = [*preamble_rows, list(rows[0]), *(list(row.values()) for row in rows)]
    if file_format == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), content)
    elif file_format == "xlsx":
        options = {"in_memory": True, "strings_to_formulas": False}
        with xlsxwriter.Workbook(content, options) as workbook:
            workbook.add_worksheet("About").write(0, 0, "Exported last night")
            sheet = workbook.add_worksheet()
            for row_index, cells in enumerate(table):
                sheet.write_row(row_index, 0, cells)
    elif file_format.startswith("json"):
        values = rows if file_format == "jsonl" else [rows]
        indent = 1 if file_format == "json" else None
        lines = (json.dumps(value, ensure_ascii=False, indent=indent) for value in values)
        content.write("\n".join(lines).replace("\n", line_end).encode(encoding))
    else:
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, lineterminator="\n", **dialect).writerows(table)
        content.write(text.getvalue().replace("\n", line_end).encode(encoding))
    data = content.getvalue()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


def read_consultations(directory, **options):
    forum = ForumDataset(directory, mapping=ColumnMapping.from_export(directory, **options))
    return [row.model_copy(update={"source_question": None}) for row in forum.iter_consultations()]


@pytest.mark.parametrize("compression_suffix", ["", ".gz"])
@pytest.mark.parametrize("file_format", FORMATS)
def test_every_format_gives_the_same_records(tmp_path, file_format, compression_suffix):
    write_table(tmp_path / f"consultations.{file_format}{compression_suffix}", ROWS)
    assert read_consultations(tmp_path) == RECORDS


WRITE_OPTIONS = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t|"),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "gb18030"]),
        "line_end": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "preamble_rows": st.lists(
            st.sampled_from([[], ["", ""], ["Each question, by date; 2026"]])
        ),
    }
)


@given(
    st.sampled_from(FORMATS),
    WRITE_OPTIONS,
    st.sampled_from([str.upper, str.title]),
    st.sampled_from(" _-"),
)
def test_records_do_not_depend_on_dialect_encoding_or_header_spelling(
    tmp_path_factory, file_format, write_options, convert_case, separator
):
    directory = tmp_path_factory.mktemp("forum")
    rows = [
        {convert_case(name).replace("_", separator): cell for name, cell in row.items()}
        for row in ROWS
    ]
    rows = [{"Notes, misc": "x", **row, "query": "y"} for row in rows]
    rows.insert(1, dict.fromkeys(rows[0], ""))
    write_table(directory / f"consultations.{file_format}", rows, **write_options)
    assert read_consultations(directory) == RECORDS


@given(
    st.text(st.characters(codec="utf-8") | st.sampled_from('\n\t",;')),
    st.from_regex(r"[0-9a-zA-Z]{1,25}", fullmatch=True),
    st.sampled_from(["csv", "jsonl", "parquet"]),
    st.sampled_from(",;\t"),
)
def test_any_question_and_id_round_trip(
    tmp_path_factory, text, consultation_id, file_format, delimiter
):
    directory = tmp_path_factory.mktemp("forum")
    row = {"consultation_id": consultation_id, "question": f"a{text}z"}
    write_table(directory / f"consultations.{file_format}", [row], delimiter)
    expected_question = to_plain_text(row["question"])
    assume(UNDECODABLE not in text and not is_blank(expected_question))
    assert read_consultations(directory) == [Consultation(**row | {"question": expected_question})]


@given(
    st.binary(max_size=60) | st.text('",;\n\r{}[]:1a ', max_size=30).map(str.encode),
    st.sampled_from([*FORMATS, "csv.gz"]),
    st.booleans(),
)
def test_any_bytes_give_records_or_an_error_that_names_the_file(
    tmp_path_factory, content, file_format, has_header
):
    directory = tmp_path_factory.mktemp("forum")
    header = b"consultation_id,question\n" if has_header else b""
    (directory / f"consultations.{file_format}").write_bytes(header + content)
    try:
        outcome = [
            not is_blank(consultation.question) for consultation in read_consultations(directory)
        ]
    except DataError as error:
        outcome = [f"consultations.{file_format}" in str(error)]
    assert all(outcome)


@pytest.mark.parametrize(
    ("encoding", "question"),
    [
        ("cp1252", "It’s 38°C and I’m at the café"),
        ("cp1252", "doesn’t"),
        ("gb18030", "发烧三天怎么办"),
    ],
)
def test_the_encoding_is_detected_after_a_megabyte_of_ascii(tmp_path, encoding, question):
    texts = ["plain " * 200] * 1000 + [question]
    rows = [{"consultation_id": n, "question": text} for n, text in enumerate(texts)]
    write_table(tmp_path / "consultations.csv", rows, encoding=encoding)
    assert read_consultations(tmp_path)[-1].question == question


@pytest.mark.parametrize("words", list(combinations(["naïve", "it’s", "5µg", "38°C", "½tab"], 2)))
def test_short_cp1252_text_is_never_decoded_as_chinese(tmp_path, words):
    question = " ".join(words)
    (tmp_path / "consultations.csv").write_text(f"{HEADER}1,{question},,,\n", "cp1252")
    try:
        outcome = read_consultations(tmp_path)[0].question
    except DataError as error:
        outcome = str(error)
    assert outcome == question or "--encoding" in outcome


def test_an_ambiguous_encoding_requires_the_encoding_option(tmp_path):
    path = tmp_path / "consultations.csv"
    path.write_bytes(f"{HEADER}1,I’m ill and it’s bad,,,\n".encode() + b"2,caf\xe9 au lait,,,\n")
    with pytest.raises(DataError, match="--encoding"):
        read_consultations(tmp_path)
    with pytest.raises(DataError, match="row 3, column question: has bytes that are not utf-8"):
        read_consultations(tmp_path, encoding="UTF8")
    with pytest.raises(DataError, match="is not an encoding"):
        read_consultations(tmp_path, encoding="ansi!")
    write_table(path, [{"consultation_id": 1, "question": "頭痛"}], encoding="big5")
    assert read_consultations(tmp_path, encoding="big5")[0].question == "頭痛"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2,,,,", "row 3, column question: is empty"),
        ("2,<p> </p>,,,", "row 3, column question: is empty"),
        (f"1,{PATIENT_TEXT_SENTINEL},,,", "row 3, column consultation_id: repeats the id in row 2"),
        ("1.23457E+18,q,,,", "row 3, column consultation_id: is a rounded"),
        (f"2,q,{PATIENT_TEXT_SENTINEL},,", "row 3, column asked_at: is not a date"),
        ("2,q,01/02/2026,,", "row 3, column asked_at: the order of day and month is"),
        (f"2,q,,{PATIENT_TEXT_SENTINEL},", "row 3, column split: is none of train, valid and test"),
        (f"2,q,,,{PATIENT_TEXT_SENTINEL}", "row 3, column turns: is not a JSON list"),
        ('2,q,,,"[{""role"": ""cat"", ""text"": """"}]"', "row 3, column turns: has a turn whose"),
        (f"2,well,{PATIENT_TEXT_SENTINEL},,,extra", "row 3: has more cells"),
        ("2,cut sho", "row 3: has fewer cells"),
        (f'2,"{PATIENT_TEXT_SENTINEL}" he said,,,', "row 3: has an unescaped quote"),
        (f'2,"{PATIENT_TEXT_SENTINEL},,,\n3,q,,,', "line 3: a quote is not closed"),
    ],
)
def test_an_invalid_row_is_reported_by_position_without_its_content(tmp_path, row, message):
    path = tmp_path / "consultations.csv"
    path.write_text(f"{HEADER}1,fine,,,\n{row}\n")
    with pytest.raises(DataError) as exception_info:
        read_consultations(tmp_path)
    assert f"{path}, {message}" in str(exception_info.value)
    assert PATIENT_TEXT_SENTINEL not in str(exception_info.value)


@given(st.sets(st.integers(0, 99), max_size=4))
def test_invalid_rows_are_reported_and_too_many_reject_the_table(tmp_path_factory, invalid_ids):
    rows = [{"consultation_id": n, "question": "" if n in invalid_ids else "q"} for n in range(100)]
    directory = tmp_path_factory.mktemp("forum")
    write_table(directory / "consultations.csv", rows)
    forum = ForumDataset(directory)
    if len(invalid_ids) > 2:
        with pytest.raises(DataError, match=f"{len(invalid_ids)} of its 100 rows"):
            list(forum.iter_consultations())
    else:
        parsed_ids = {int(record.consultation_id) for record in forum.iter_consultations()}
        assert parsed_ids == set(range(100)) - invalid_ids
    assert {problem.row - 2 for problem in forum.problems} == invalid_ids


def test_null_markers_and_coded_values_of_a_database_dump_are_parsed(tmp_path):
    (tmp_path / "Doctors.CSV").write_text("Doctor ID , Active,name\n０７, No ,NULL\nd2,\\N,NA\n")
    turns = "\"[{'Role': '医生', 'Text': 'Rest'}]\""
    rows = f"1,NULL,0000-00-00 00:00:00,Validation,{turns}\n{HEADER}2,q,NaN,NULL,N/A\n"
    (tmp_path / "consultations.txt").write_text(HEADER + rows)
    labels = ["1", "YES", "true", "1.0", "是", "0", "no", "False"]
    (tmp_path / "pairs.csv").write_text(
        "Question1,Question2,Label\n" + "".join(f"a,b,{label}\n" for label in labels)
    )
    forum = ForumDataset(tmp_path)
    doctors = [(doctor.doctor_id, doctor.active, doctor.name) for doctor in forum.read_doctors()]
    assert doctors == [("07", False, None), ("d2", True, "NA")]
    consultations = [
        (record.question, record.asked_at, record.split, record.full_answer)
        for record in forum.iter_consultations()
    ]
    assert consultations == [("NULL", None, "valid", "Rest"), ("q", None, None, "")]
    assert [pair.label for pair in forum.read_pairs()] == [True] * 5 + [False] * 3


@pytest.mark.parametrize("file_format", ["csv", "jsonl", "xlsx"])
def test_a_column_mapping_file_renames_and_joins_columns(tmp_path, file_format):
    row = {
        "编号": 1,
        "Title": "Knee",
        "Body": "It locks",
        "question": "unused",
        "When": "01/02/2026",
    }
    write_table(tmp_path / f"posts.{file_format}", [row])
    mapping = f"""[consultations]
        file = "posts.{file_format}"
        consultation_id = "编号"
        question = ["title", "body"]
        asked_at = "when"
        date_order = "mdy"
    """
    (tmp_path / "columns.toml").write_text(mapping, encoding="utf-8-sig")
    (record,) = read_consultations(tmp_path)
    assert (record.question, f"{record.asked_at:%d %b}") == ("Knee\nIt locks", "02 Jan")
    for old, new, message in [
        ('"when"', '"wen"', "no header row has the column wen"),
        ("asked_at", "asked", "unknown keys asked;"),
        ("[consultations]", "", "must be under"),
        ('"when"', "when", "names need quotes"),
        ("mdy", "us", "date_order"),
    ]:
        (tmp_path / "other.toml").write_text(mapping.replace(old, new))
        with pytest.raises(DataError, match=message):
            read_consultations(tmp_path, columns=tmp_path / "other.toml")


def test_a_spreadsheet_number_is_a_valid_id_unless_it_lost_precision(tmp_path):
    path = tmp_path / "consultations.xlsx"
    write_table(path, [{"consultation_id": 7, "question": "one\r\ntwo"}])
    assert read_consultations(tmp_path) == [Consultation(consultation_id="7", question="one\ntwo")]
    write_table(path, [{"consultation_id": 1234567890123456789, "question": "q"}])
    with pytest.raises(DataError, match="store ids as text"):
        read_consultations(tmp_path)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.csv": b""}, "has no table named"),
        ({"doctors.csv": b"", "doctors.xlsx": b""}, "has both"),
        ({"consultations.csv": b"", "doctors.xls": b""}, "unsupported file format"),
        ({"doctors.csv": b""}, "the file is empty"),
        ({"doctors.csv": b"id,name\n1,a\n"}, "no header row has the column doctor_id"),
        ({"doctors.csv.gz": gzip.compress(b"doctor_id\n1\n")[:-9]}, "truncated"),
        ({"doctors.csv": "\n".join(["doctor_id", *map(str, range(99)), "7"]).encode()}, "repeats"),
    ],
)
def test_an_export_that_would_lose_a_table_or_a_doctor_is_rejected(tmp_path, files, message):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=message):
        ForumDataset(tmp_path).read_doctors()


def test_the_paper_layout_loads_without_a_column_mapping(tmp_path):
    write_forum(tmp_path, dr_profile=[{"id": 5, "goodat": "擅长头痛"}])
    for number, split in enumerate(["train", "valid", "test"]):
        row = {"dr_id": 5, "dialog_id": number, "q": "头疼,恶心", "parsed_dialog": "头疼,恶心 多久"}
        write_table(tmp_path / f"{split}.csv", [row], "\t")
    doctors = ForumDataset(tmp_path).read_doctors()
    assert [(doctor.doctor_id, doctor.profile) for doctor in doctors] == [("5", "擅长头痛")]
    consultations = read_consultations(tmp_path)
    assert [(row.split, row.doctor_id, row.replies, row.full_answer) for row in consultations] == [
        (split, "5", ["多久"], "") for split in ("train", "valid", "test")
    ]


@pytest.mark.parametrize("question", ["50 μg", "发烧三天怎么办"])
@pytest.mark.parametrize("invalid_text", [b"caf\xe9s", b"\xff", b"it\x92s \xe0 38\xb0"])
def test_invalid_bytes_in_utf_8_invalidate_only_their_row(tmp_path, question, invalid_text):
    rows = "".join(f"{n},{question if n == 0 else 'q'},,,\n" for n in range(99))
    (tmp_path / "consultations.csv").write_bytes(
        f"{HEADER}{rows}".encode() + b"x,%b,,,\n" % invalid_text
    )
    forum = ForumDataset(tmp_path)
    assert next(iter(list(forum.iter_consultations()))).question == question
    assert [(row.row, "not utf-8" in row.cause) for row in forum.problems] == [(101, True)]


@pytest.mark.parametrize(
    ("encoding", "question"),
    [("big5", "我頭痛三天了，請問應該怎麼辦，需要看醫生嗎"), ("cp1251", "Болит голова три дня")],
)
def test_another_script_is_not_decoded_as_cp1252(tmp_path, encoding, question):
    (tmp_path / "consultations.csv").write_text(f"{HEADER}1,{question},,,\n", encoding)
    assert read_consultations(tmp_path)[0].question == question


def test_half_an_emoji_is_removed(tmp_path):
    write_forum(tmp_path, consultations=[{"consultation_id": 1, "question": "\udc8aCast \ud83d"}])
    assert read_consultations(tmp_path)[0].question == "Cast"


def test_the_text_limit_excludes_inline_images(tmp_path):
    image = f'<img src="data:image/png;base64,{"A" * 11_000_000}">'
    questions = [f"Rash {image}", "a " * 50_001, "<b>" * 200_000]
    rows = [{"consultation_id": n, "question": text} for n, text in enumerate(questions)]
    write_table(tmp_path / "consultations.csv", rows)
    (table,) = ForumDataset(tmp_path).tables["consultations"]
    assert [row.question for _, row in table.iter_numbered_records()] == ["Rash [image]"]
    assert [problem.cause for problem in table.problems] == [
        "is over the limit of 100,000 characters of text",
        "is over the limit of 500,000 characters of text and markup",
    ]


def test_parquet_is_read_without_pandas_and_its_binary_text_is_cleaned(tmp_path):
    time = pa.array([1772634600_000_000_001] * 2, pa.timestamp("ns"))
    columns = {"consultation_id": [b"1", b"2"], "question": [b"<p>Knee</p>"] * 2, "hidden": [0, 1]}
    table = pa.table(columns | {"asked_at": time, "edited": time})
    pq.write_table(table, tmp_path / "consultations.parquet")
    result = run_cli("check", tmp_path, without=["pandas"])
    assert result.returncode == 0, result.stderr
    assert (
        "2 rows, 1 left out as deleted, hidden or private\n  Ignored columns: edited"
        in result.stdout
    )
    assert [row.question for row in read_consultations(tmp_path)] == ["Knee"]


@pytest.mark.parametrize("error", ["#REF!", "#N/A"])
def test_a_formula_error_does_not_leave_a_doctor_active(tmp_path, error):
    with xlsxwriter.Workbook(tmp_path / "doctors.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["doctor_id", "active"])
        sheet.write(1, 0, "d1")
        sheet.write_formula(1, 1, "=Z1", value=error)
    with pytest.raises(DataError, match="row 2, column active: is a spreadsheet formula error"):
        ForumDataset(tmp_path).read_doctors()


def test_derived_ids_do_not_depend_on_the_format_or_the_row_order(tmp_path_factory):
    texts = [("Knee\nlocks", "Rest"), ("Knee\nlocks", "Ice"), ("Ear", "Drops"), ("Ear", "Drops")]
    rows = [{"question": question, "answer": answer} for question, answer in texts]
    ids, digests = [], set()
    for file_format in FORMATS:
        directory = tmp_path_factory.mktemp("forum")
        rows.reverse()
        write_table(directory / f"consultations.{file_format}", rows)
        forum = ForumDataset(directory)
        ids.append(
            {row.answer: (row.post_id, row.consultation_id) for row in forum.iter_consultations()}
        )
        digests.add(forum.content_digest)
    assert (ids, len(digests)) == ([ids[0]] * len(FORMATS), 1)
    assert ids[0]["Rest"][0] == ids[0]["Ice"][0] != ids[0]["Drops"][0]
    assert ids[0]["Ice"][1] == "6b1185fcb207563e-366bdfa2"  # Stored erasures name such ids.


def test_a_column_that_may_be_the_id_must_be_mapped(tmp_path):
    row = {"Thread ID": 7, "doctor_id": "d1", "question": "q"}
    write_table(tmp_path / "consultations.csv", [row])
    with pytest.raises(DataError, match='set consultation_id = "Thread ID"'):
        read_consultations(tmp_path)
    mapping = '[consultations]\nconsultation_id = ["Thread ID", "doctor_id"]'
    (tmp_path / "columns.toml").write_text(mapping)
    assert read_consultations(tmp_path)[0].consultation_id == "7:d1"


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_file_with_no_header_is_mapped_by_position(tmp_path, delimiter):
    rows = [[7, "Flu; or not?", "A, b", 1], [7, "Wart", "Mole", 0]]
    with (tmp_path / "pairs.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    (tmp_path / "columns.toml").write_text("[pairs]\nquestion_1 = 2\nquestion_2 = 3\nlabel = 4")
    pairs = ForumDataset(tmp_path).read_pairs()
    assert [[7, pair.question_1, pair.question_2, pair.label] for pair in pairs] == rows
