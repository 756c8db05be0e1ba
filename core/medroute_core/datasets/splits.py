"""Assignment of rows to the train, valid and test splits."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from medroute_core.schemas.records import Consultation, Doctor, Pair, Split
from medroute_core.text.normalization import hash_question

HELD_OUT_FRACTION = 0.1


class ForumRecords(Protocol):
    """A forum's records, read from an export or from memory."""

    def read_doctors(self) -> list[Doctor]: ...

    def iter_consultations(self) -> Iterator[Consultation]: ...


class _SplitRow(NamedTuple):
    key: bytes
    split: Split | None
    timestamp: float | None


def split_consultations(forum: ForumRecords) -> Iterator[tuple[Split, Consultation]]:
    """Stream the consultations, each with its split."""
    rows = [
        _SplitRow(hash_question(consultation.question), consultation.split, consultation.timestamp)
        for consultation in forum.iter_consultations()
    ]
    return zip(_assign_splits(rows), forum.iter_consultations(), strict=True)


def split_pairs(pairs: list[Pair]) -> dict[Split, list[Pair]]:
    rows = [_SplitRow(hash_question(pair.question_1), pair.split, None) for pair in pairs]
    pairs_by_split: dict[Split, list[Pair]] = {"train": [], "valid": [], "test": []}
    for split, pair in zip(_assign_splits(rows), pairs, strict=True):
        pairs_by_split[split].append(pair)
    return pairs_by_split


def _assign_splits(rows: list[_SplitRow]) -> list[Split]:
    """Keep explicit splits, and create missing held-out splits without dividing a question."""
    held_out: dict[bytes, Split] = {
        row.key: row.split for row in rows if row.split and row.split != "train"
    }
    missing_splits: list[Split] = []
    if not any(row.split for row in rows):
        missing_splits.append("test")
    if "valid" not in held_out.values():
        missing_splits.append("valid")

    candidate_keys = _sort_keys_by_time(row for row in rows if row.key not in held_out)
    held_out_count = math.floor(len(candidate_keys) * HELD_OUT_FRACTION)
    new_splits = {
        candidate_keys.pop(): split for split in missing_splits for _ in range(held_out_count)
    }
    return [new_splits.get(row.key) or row.split or held_out.get(row.key, "train") for row in rows]


def _sort_keys_by_time(rows: Iterable[_SplitRow]) -> list[bytes]:
    """Sort question hashes by earliest timestamp. Undated ones sort by hash, as a shuffle."""
    earliest: dict[bytes, float] = {}
    for key, _, timestamp in rows:
        sort_time = -math.inf if timestamp is None else timestamp
        earliest[key] = min(earliest.get(key, math.inf), sort_time)
    return sorted(earliest, key=lambda key: (earliest[key], key))
