from collections import Counter, defaultdict

from hypothesis import given
from hypothesis import strategies as st

from medroute_core.datasets.forum import ForumDataset
from medroute_core.datasets.splits import split_consultations
from support import write_forum


def assign_splits(directory, rows):
    consultations = [{"consultation_id": index, **row} for index, row in enumerate(rows)]
    write_forum(directory, consultations=consultations)
    return [split for split, _ in split_consultations(ForumDataset(directory))]


def test_the_newest_questions_are_held_out(tmp_path):
    rows = [{"question": f"q{day}", "asked_at": f"2026-01-{day:02}"} for day in range(20, 0, -1)]
    assert assign_splits(tmp_path, rows) == ["test"] * 2 + ["valid"] * 2 + ["train"] * 16


def test_explicit_splits_are_preserved_and_a_missing_valid_split_is_derived(tmp_path):
    rows = [{"question": f"q{n}", "split": "test" if n < 5 else "train"} for n in range(35)]
    splits = assign_splits(tmp_path, rows)
    assert splits[:5] == ["test"] * 5
    assert Counter(splits) == {"test": 5, "valid": 3, "train": 27}


def test_a_row_without_a_split_inherits_the_held_out_split_of_its_duplicate(tmp_path):
    rows = [{"question": "Why?", "split": "test"}, {"question": "why"}, {"question": "How?"}]
    assert assign_splits(tmp_path, rows) == ["test", "test", "train"]


@given(st.lists(st.integers(0, 40), min_size=20, max_size=80))
def test_duplicate_questions_get_the_same_split_in_any_row_order(tmp_path_factory, numbers):
    splits_by_question = defaultdict(set)
    for order in (numbers, numbers[::-1]):
        rows = [{"question": f"q{number}"} for number in order]
        splits = assign_splits(tmp_path_factory.mktemp("forum"), rows)
        for number, split in zip(order, splits, strict=True):
            splits_by_question[number].add(split)
    assert all(len(splits) == 1 for splits in splits_by_question.values())
