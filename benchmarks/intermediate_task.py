"""Compare intermediate tasks for a cross-encoder, as the question-similarity paper does.

    python benchmarks/intermediate_task.py PAIRS --qqp PAIRS --qa DATA... --encoder NAME

Each intermediate task is trained once, on the same number of examples. Each seed then samples the
training and validation pairs; the test pairs are fixed. ± is one standard deviation.
"""

import argparse
import copy
from pathlib import Path

import numpy as np
import torch

from medroute_core.datasets.forum import ForumDataset
from medroute_core.datasets.splits import split_pairs
from medroute_core.datasets.tables import Table
from medroute_core.schemas.records import Pair, Split
from medroute_training.encoder.torch_encoder import TorchEncoder
from medroute_training.matching.answers import build_answer_pairs, iter_answered_consultations
from medroute_training.matching.cross_encoder import MAX_TOKENS, TorchCrossEncoder


def shuffle_pairs(pairs: list[Pair], rng: np.random.Generator) -> list[Pair]:
    """Shuffle `pairs`, keeping pairs with the same `question_1` adjacent."""
    sort_keys = {pair.question_1: rng.random() for pair in pairs}
    return sorted(pairs, key=lambda pair: sort_keys[pair.question_1])


def measure_accuracy(
    base_model: TorchCrossEncoder, splits: dict[Split, list[Pair]], train_count: int, seed: int
) -> float:
    """Fine-tune a copy of `base_model` on `train_count` pairs, and return its test accuracy."""
    rng = np.random.default_rng(seed)
    pairs = shuffle_pairs(splits["train"] + splits["valid"], rng)
    train_pairs, valid_pairs = pairs[:train_count], pairs[-len(splits["valid"]) :]
    model = copy.deepcopy(base_model)
    model.train_until_converged(train_pairs, valid_pairs, rng, f"Seed {seed}")
    logits = model.score_pairs([(pair.question_1, pair.question_2) for pair in splits["test"]])[0]
    return float(np.mean((logits > 0) == np.array([pair.label for pair in splits["test"]])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pairs", type=Path)
    parser.add_argument("--qqp", type=Path, required=True)
    parser.add_argument("--qa", type=Path, nargs="+", required=True)
    parser.add_argument("--encoder", required=True)
    parser.add_argument("--examples", type=int, default=12_000)
    parser.add_argument("--small", type=int, default=400, help="pairs in the reduced training set")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--task", choices=["none", "qqp", "medical QA"], help="run only this task")
    args = parser.parse_args()

    labelled_pairs = list(Table(args.pairs, Pair).iter_records())
    splits = split_pairs(labelled_pairs)
    consultations = (
        consultation
        for path in args.qa
        for consultation in iter_answered_consultations(ForumDataset(path), assign_splits=False)
    )
    examples_by_task = {
        "none": [],
        "qqp": list(Table(args.qqp, Pair).iter_records()),
        "medical QA": build_answer_pairs(consultations, labelled_pairs, np.random.default_rng(0)),
    }
    for task in [args.task] if args.task else examples_by_task:
        rng = np.random.default_rng(0)
        torch.manual_seed(0)
        base_model = TorchCrossEncoder(TorchEncoder(args.encoder, MAX_TOKENS))
        if examples := shuffle_pairs(examples_by_task[task], rng)[: args.examples]:
            print(f"{task}: {len(examples)} examples", flush=True)
            base_model.train_intermediate_task(examples, rng, task)
        for train_count in (len(splits["train"]), args.small):
            accuracies = [
                measure_accuracy(base_model, splits, train_count, seed) for seed in args.seeds
            ]
            summary = f"{np.mean(accuracies):.1%} ± {np.std(accuracies, ddof=1):.1%}"
            by_seed = " ".join(f"{accuracy:.1%}" for accuracy in accuracies)
            print(f"{task:<11} {train_count:>5} pairs: {summary}  ({by_seed})", flush=True)


if __name__ == "__main__":
    main()
