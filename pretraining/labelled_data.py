"""Reads the model-labelled tables in data/."""

import csv
from hashlib import sha256
from pathlib import Path

from medroute_core.datasets.forum import ForumDataset

DATA_DIRECTORY = Path(__file__).with_name("data")


def read_table(name: str) -> list[dict[str, str]]:
    with (DATA_DIRECTORY / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def hash_consultation(question: str, answer: str) -> str:
    return sha256(f"{question}\n{answer}".encode()).hexdigest()[:12]


def read_forum_labels(export_directory: Path, split: str) -> list[dict[str, str]]:
    """Join the labels of `split` to the texts of forum-qa, which are not in this repository."""
    texts = {
        hash_consultation(row.question, row.answer): {
            "question": row.question,
            "answer": row.answer,
        }
        for row in ForumDataset(export_directory).iter_consultations()
    }
    labels = read_table("forum_qa_labels")
    return [row | texts[row["digest"]] for row in labels if row["split"] == split]
