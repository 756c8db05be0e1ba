import csv
import html

import pytest
from hypothesis import given
from hypothesis import strategies as st

import medroute
from medroute_core.datasets.forum import ForumDataset
from medroute_core.errors import DataError
from support import read_sample_rows, write_forum

DOCTORS = [{"doctor_id": "d1"}, {"doctor_id": "d2"}]


def make_posts(*posts, thread_id=1):
    """Each post is an author, a body and optionally more columns."""
    return [
        {
            "thread_id": thread_id,
            "author_id": author,
            "body": body,
            "posted_at": f"2026-03-{day:02}",
        }
        | dict(*columns)
        for day, (author, body, *columns) in enumerate(posts, 1)
    ]


def read_forum(directory, mapping="[posts]", **tables):
    write_forum(directory, doctors=DOCTORS, **tables)
    (directory / "columns.toml").write_text(mapping)
    forum = ForumDataset(directory)
    return forum, {row.consultation_id: row for row in forum.iter_consultations()}


def get_answers(consultations):
    return {key: (row.question, row.full_answer) for key, row in consultations.items()}


THREAD = make_posts(
    ("ann", "<b>Knee</b> locks"),
    ("bob", "Try magnets"),
    ("d1", "Since when?"),
    ("ann", "Monday"),
    ("d1", "Get a scan", {"accepted": "yes"}),
    ("d2", "Rest it"),
    ("d2", "Take 50 tablets", {"deleted_at": "2026-04-01"}),
)


@given(st.permutations(THREAD + make_posts(("d1", "My ear hurts"), ("d1", "Help"), thread_id=2)))
def test_posts_in_any_order_give_a_consultation_for_each_doctor(tmp_path_factory, posts):
    forum, consultations = read_forum(tmp_path_factory.mktemp("forum"), posts=posts)
    assert get_answers(consultations) == {
        "1-d1": ("Knee locks", "Get a scan"),
        "1-d2": ("Knee locks", "Rest it"),
        "2": ("My ear hurts", ""),
    }
    first = consultations["1-d1"]
    assert first.replies == ["Since when?", "Monday", "Get a scan"]
    assert (first.post_id, first.source_question) == ("1", "<b>Knee</b> locks")
    assert (first.accepted, consultations["1-d2"].accepted, first.asked_at.day) == (True, False, 1)
    assert (forum.hidden_ids, forum.hidden_row_count) == (set(), 1)
    assert list(forum.iter_consultations()) == list(consultations.values())


@pytest.mark.parametrize(
    "columns",
    [{"is_deleted": 1}, {"posted_at": "soon"}, {"body": "x" * 100_001}, {"body": "<p></p>"}],
    ids=["deleted", "invalid date", "invalid body", "empty"],
)
def test_a_reply_never_becomes_the_question(tmp_path, columns):
    posts = make_posts(("ann", "Knee", columns), ("bob", "Me too"), ("d1", "Rest"))
    other_posts = [post for n in range(2, 60) for post in make_posts(("cy", "Ear"), thread_id=n)]
    _, consultations = read_forum(tmp_path, posts=posts + other_posts)
    assert {row.question for row in consultations.values()} == {"Ear"}


def test_a_thread_without_its_first_post_is_left_out_with_a_warning(tmp_path):
    posts = make_posts(("bob", "Me too", {"position": 2}), ("d1", "Rest", {"position": 3}))
    forum, consultations = read_forum(tmp_path, posts=posts)
    assert (consultations, forum.hidden_ids) == ({}, {"1", "1-d1"})
    assert "first post is missing" in medroute.check(tmp_path).warnings[0].cause


def test_a_row_of_an_unknown_thread_is_an_error_if_it_may_be_a_first_post(tmp_path):
    with pytest.raises(DataError, match=r"row 1, column thread_id: is empty.*first post"):
        read_forum(tmp_path, posts=make_posts(("ann", "Knee", {"thread_id": ""}), ("bob", "Same")))


def test_the_proposed_mapping_joins_threads_and_replies(tmp_path):
    write_forum(
        tmp_path,
        doctors=DOCTORS,
        questions=[
            {"id": 1, "subject": "Knee", "content": "It locks", "private": False},
            {"id": 2, "subject": "Ear", "content": "It rings", "private": True},
        ],
        replies=[
            {"id": n, "question_id": n, "user_id": "d1", "content": "Rest"} for n in (1, 2, 3)
        ],
    )
    (tmp_path / "columns.toml").write_text(medroute.check(tmp_path).proposed_columns)
    forum = ForumDataset(tmp_path)
    consultations = {row.consultation_id: row for row in forum.iter_consultations()}
    assert get_answers(consultations) == {"1-d1": ("Knee\nIt locks", "Rest")}
    assert forum.hidden_ids == {"2", "2-d1", "3", "3-d1"}


def test_keys_that_pandas_wrote_as_floats_are_joined(tmp_path):
    threads = [{"thread_id": 1, "body": "Knee", "accepted_post_id": "5.0"}]
    posts = make_posts(("d1", "Rest", {"post_id": 5}), thread_id="1.0")
    mapping = "[posts]\n[threads]"
    _, consultations = read_forum(tmp_path, mapping, threads=threads, posts=posts)
    assert consultations["1-d1"].accepted


def test_the_phpbb_preset_serves_only_approved_posts_of_the_listed_forums(tmp_path):
    forums = [
        {"forum_id": n, "forum_name": "Bones &amp; joints", "forum_password": "x" * (n == 3)}
        for n in (1, 2, 3)
    ]
    topics = [
        {"topic_id": n, "forum_id": forum_id, "topic_title": "Knee", "topic_poster": 9}
        | {"topic_visibility": visibility, "topic_status": 1, "topic_delete_time": 0}
        for n, (forum_id, visibility) in enumerate([(1, 1), (2, 1), (3, 1), (1, 2)])
    ]
    thread = [(9, "<t>It locks</t>", 1), ("d1", "<t>Rest</t>", 1), ("d2", "<t>Run</t>", 0)]
    posts = [
        {"post_id": 3 * n + index, "topic_id": n, "poster_id": author, "post_text": text}
        | {"post_time": 1772634600, "post_visibility": visibility, "post_attachment": author == 9}
        for n in range(4)
        for index, (author, text, visibility) in enumerate(thread)
    ]
    write_forum(tmp_path, doctors=DOCTORS, bb_forums=forums, bb_topics=topics, bb_posts=posts)
    mapping = medroute.check(tmp_path).proposed_columns
    with pytest.raises(DataError, match="must list the public values"):
        read_forum(tmp_path, mapping)
    _, consultations = read_forum(tmp_path, mapping.replace("[]", "[1, 3]"))
    assert get_answers(consultations) == {"0-d1": ("Knee\nIt locks [attachment]", "Rest")}
    assert consultations["0-d1"].category == "Bones & joints"


def write_discourse_dump(directory, doctors, consultations):
    """Add markup, other members' posts, and posts and topics that must not be served."""
    category_names = ["Staff", *sorted({row["category"] for row in consultations})]
    categories = [
        {"id": n, "name": name, "read_restricted": "tf"[n > 0]}
        for n, name in enumerate(category_names)
    ]
    topics, posts = [], []
    hidden_columns = [
        {"category_id": 0},
        {"archetype": "private_message", "category_id": ""},
        {"deleted_at": "2026-12-01 09:00:00.5"},
        {"visible": "f"},
    ]
    for index, row in enumerate(consultations):
        quote = '<aside class="quote" data-username="ann"><blockquote>Is it?</blockquote></aside>'
        thread = [
            ("ann", f"<p>{html.escape(row['question'])}</p>", {}),
            ("bob", "<p>Try magnets</p>", {}),
            ("d01", "Wrong", [{"post_type": 4}, {"hidden": "t"}, hidden_columns[2]][index % 3]),
            (row["doctor_id"], f"{quote}<p><s>Wrong.</s> {html.escape(row['answer'])}</p>", {}),
        ]
        for suffix, columns in [("", {}), ("x", hidden_columns[index % 4])]:
            topic_id = row["consultation_id"] + suffix
            topics.append(
                {"id": topic_id, "title": row["question"][:20], "user_id": "ann", "deleted_at": ""}
                | {"category_id": category_names.index(row["category"]), "visible": "t"}
                | {"archetype": "regular", **columns}
            )
            posts += [
                {"id": f"{topic_id}.{number}", "topic_id": topic_id, "user_id": author}
                | {"post_number": number, "created_at": row["asked_at"], "cooked": body}
                | {"post_type": 1, "hidden": "f", "deleted_at": "", **post_columns}
                for number, (author, body, post_columns) in enumerate(thread, 1)
            ]
    write_forum(directory, doctors=doctors)
    for name, rows in {"categories": categories, "topics": topics, "posts": posts[::-1]}.items():
        with (directory / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return directory


def test_a_discourse_dump_gives_the_same_results_as_the_clean_export(tmp_path, tiny_encoder):
    doctors, consultations = read_sample_rows()
    consultations = [row for row in consultations[::4] if row["answer"] and not row["turns"]]
    dump = write_discourse_dump(tmp_path / "dump", doctors, consultations)
    (dump / "columns.toml").write_text(medroute.check(dump).proposed_columns)
    report = medroute.check(dump)
    assert (report.usable, report.bad_rows, report.warnings) == (True, [], [])
    for row in consultations:
        row["consultation_id"] += f"-{row['doctor_id']}"
    clean_export = write_forum(tmp_path / "clean", doctors=doctors, consultations=consultations)

    model = tmp_path / "model"
    medroute.train(dump, model, verifier=False, encoder=tiny_encoder())

    def query_export(export):
        home = export.with_suffix(".home")
        medroute.build_index(export, model=model, home=home)
        engine = medroute.Engine(home=home)
        return [
            result.model_dump(exclude={"index_version", "model_version"})
            for row in consultations[:8]
            for result in (engine.similar(row["question"]), engine.recommend(row["question"]))
        ]

    results = query_export(dump)
    assert results[0]["matches"][0]["answer"] == consultations[0]["answer"]
    assert results == query_export(clean_export)
