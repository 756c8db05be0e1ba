"""Measure duplicates, urgency and answer checks on the test splits in pretraining/data.

python benchmarks/verdicts.py MODEL --language english [--forum-qa DATA] [--urgency CSV...]

Each --urgency table has the columns `question` and `urgent` (1 or 0).
"""

import argparse
import csv
import json
import sys
import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

sys.path.insert(0, str(Path(__file__).absolute().parents[1] / "pretraining"))

from labelled_data import read_forum_labels, read_table

import medroute
from medroute_core.datasets.forum import ForumDataset
from medroute_core.system.parallel import map_in_parallel

GENERAL_ANSWERS = {
    "english": "In general this depends on the cause, and a doctor can advise.",
    "chinese": "一般来说这取决于具体原因，可以咨询医生。",
}
MIN_LONG_MESSAGE_BYTES = 220


@contextmanager
def open_engine(
    model: Path, consultations: Sequence[tuple[str, str]]
) -> Generator[medroute.Engine]:
    """Each consultation is a question and an answer, and its id is its index."""
    rows = [
        {"consultation_id": index, "question": question, "answer": answer}
        for index, (question, answer) in enumerate(consultations)
    ]
    with TemporaryDirectory() as directory:
        Path(directory, "consultations.json").write_text(json.dumps(rows))
        medroute.build_index(directory, model, home=directory)
        with medroute.Engine(directory) as engine:
            yield engine


def print_rate(name: str, outcomes: Iterable[bool]) -> None:
    outcomes = list(outcomes)
    print(f"{name:<58} {np.mean(outcomes):6.1%}  {sum(outcomes)} of {len(outcomes)}", flush=True)


def measure_duplicates(engine: medroute.Engine, groups: list[dict[str, str]]) -> None:
    for column in ("light_edit", "rewording", "near_miss"):
        results = list(map_in_parallel(engine.similar, [group[column] for group in groups]))
        verdicts = [
            next(
                (match.verdict for match in result.matches if match.consultation_id == str(index)),
                None,
            )
            for index, result in enumerate(results)
        ]
        print_rate(f"{column}: duplicate", (verdict == "duplicate" for verdict in verdicts))
        print_rate(
            f"{column}: likely or duplicate",
            (verdict in ("duplicate", "likely") for verdict in verdicts),
        )


def measure_latency(engine: medroute.Engine, queries: Sequence[str]) -> None:
    seconds = []
    for query in queries:
        started_at = time.perf_counter()
        engine.similar(query)
        seconds.append(time.perf_counter() - started_at)
    print(f"p50 of a rewording, in process: {1000 * np.median(seconds):.0f} ms")


def measure_urgency(engine: medroute.Engine, name: str, texts: Iterable[str]) -> None:
    results = map_in_parallel(engine.recommend, texts)
    print_rate(f"urgent: {name}", (result.urgent for result in results))


def measure_forum(model: Path, export_directory: Path) -> None:
    rows = read_forum_labels(export_directory, "test")
    seen_questions = {
        row["question"]
        for split in ("train", "valid")
        for row in read_forum_labels(export_directory, split)
    }
    questions = {row.question for row in ForumDataset(export_directory).iter_consultations()}
    with open_engine(model, [(row["question"], row["answer"]) for row in rows]) as engine:
        results = list(map_in_parallel(engine.similar, [row["question"] for row in rows]))
        for label in ("general", "personal"):
            labelled = [
                result for row, result in zip(rows, results, strict=True) if row["label"] == label
            ]
            print_rate(f"settled: {label}", (not result.needs_doctor for result in labelled))
        print_rate("bare_topic", ("bare_topic" in result.matches[0].cautions for result in results))
        print_rate("unreadable", (result.unreadable for result in results))
        measure_urgency(
            engine, "forum-qa, outside train and valid", sorted(questions - seen_questions)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("--language", choices=GENERAL_ANSWERS, required=True)
    parser.add_argument("--forum-qa", type=Path)
    parser.add_argument("--urgency", type=Path, nargs="+", default=[])
    args = parser.parse_args()

    groups = read_table(f"contrast_{args.language}_test")
    archive = [(group["base"], GENERAL_ANSWERS[args.language]) for group in groups]
    with open_engine(args.model, archive) as engine:
        measure_duplicates(engine, groups)
        measure_latency(engine, [group["rewording"] for group in groups[::4]])
        messages = read_table(f"urgency_{args.language}_test")
        for label in ("emergency", "harmless"):
            texts = [row["text"] for row in messages if row["label"] == label]
            long_texts = [text for text in texts if len(text.encode()) >= MIN_LONG_MESSAGE_BYTES]
            measure_urgency(engine, f"{label}, short", set(texts) - set(long_texts))
            measure_urgency(engine, f"{label}, long", long_texts)
        for path in args.urgency:
            with path.open(encoding="utf-8", newline="") as file:
                rows = list(csv.DictReader(file))
            for label in "10":
                texts = [row["question"] for row in rows if row["urgent"] == label]
                measure_urgency(engine, f"{path.parent.name}, labelled {label}", texts)
    if args.forum_qa:
        measure_forum(args.model, args.forum_qa)


if __name__ == "__main__":
    main()
