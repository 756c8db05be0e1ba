"""Train a text classifier's LoRA adapter, starting from a public sentence encoder.

python pretraining/train_classifier.py english --forum-qa EXPORT_DIRECTORY
python pretraining/train_classifier.py multilingual
"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from labelled_data import read_forum_labels, read_table
from peft import LoraConfig, get_peft_model
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from train_loop import train_adapter
from transformers import AutoModel, AutoTokenizer

from medroute_core.screening.screener import format_consultation
from medroute_training.adapters.classifier_network import ClassifierNetwork
from medroute_training.adapters.registry import (
    CLASSIFIER_FLAGS,
    ENGLISH_CLASSIFIER,
    MAX_TOKENS,
    MULTILINGUAL_CLASSIFIER,
    URGENT_REASONS,
)
from medroute_training.encoder.optimizer import make_shuffled_batches

ADAPTERS = {"english": ENGLISH_CLASSIFIER, "multilingual": MULTILINGUAL_CLASSIFIER}
LANGUAGE_FRACTIONS = {"english": {"english": 1}, "multilingual": {"chinese": 1, "english": 0.2}}
"""The fraction of each language's examples that one epoch samples."""
EPOCH_COUNTS = {"english": 4, "multilingual": 3}
BATCH_SIZE = 16
LEARNING_RATES = {"english": 1e-3, "multilingual": 4e-4}
"""The deeper multilingual encoder diverges at 1.5e-3."""
TARGET_MODULES = r".*layer\.\d+\..*(query|value|dense)"
LONG_TEXT_FRACTION = 0.15
UNPUNCTUATED_FRACTION = 0.2
FORUM_ANSWER_FRACTION = 0.7
LABELLED_ANSWER_CHARACTERS = 380
NO_REASON = -100
CLOSING_QUESTIONS = {
    "english": ("what should I do?", "is this normal?", "any advice?", "will it pass?", "why?"),
    "chinese": ("怎么办？", "正常吗", "是怎么回事", "吃什么药", "要紧吗？"),
}


class Example(NamedTuple):
    text: str
    flags: dict[str, bool]
    """An absent flag does not count in the loss."""
    reason_index: int = NO_REASON


def make_answer_example(label: str, question: str, answer: str) -> Example:
    flags = {"emergency_referral": label == "referral"}
    if label != "referral":
        flags["personal_answer"] = label == "personal"
    return Example(format_consultation(question, answer), flags)


def iter_with_long_texts(
    table_name: str, neutral_labels: tuple[str, ...], rng: np.random.Generator
) -> Iterator[tuple[str, str]]:
    """Yield each label and text, and some texts again among neutral ones, with the same label."""
    rows = [(row["label"], row["text"]) for row in read_table(table_name)]
    neutral_texts = [text for label, text in rows if label in neutral_labels and len(text) < 250]
    yield from rows
    for index in rng.permutation(len(rows))[: int(LONG_TEXT_FRACTION * len(rows))]:
        label, text = rows[index]
        parts = [text, *rng.choice(neutral_texts, rng.integers(1, 5))]
        yield label, " ".join(rng.permutation(parts))


def iter_written_examples(language: str, rng: np.random.Generator) -> Iterator[Example]:
    neutral_labels = ("routine", "mild", "past")
    messages = list(iter_with_long_texts(f"urgency_{language}_train", neutral_labels, rng))
    for row in read_table(f"short_urgency_{language}_train"):
        # Each is also given a calm question, which must not lower its urgency.
        with_question = f"{row['text']}, {rng.choice(CLOSING_QUESTIONS[language])}"
        messages += [(row["label"], row["text"]), (row["label"], with_question)]
    for label, text in messages:
        reason_index = URGENT_REASONS.index(label) if label in URGENT_REASONS else NO_REASON
        yield Example(text, {"urgent": label in URGENT_REASONS, "bare_topic": False}, reason_index)
    questions = read_table(f"questions_{language}_train")
    for row in questions:
        flags = {flag: row["label"] == flag for flag in ("urgent", "unseen", "bare_topic")}
        yield Example(row["text"], flags)
    groups = read_table(f"contrast_{language}_train")
    for group in rng.choice(groups, len(groups) // 6, replace=False):
        text = group[rng.choice(["base", "rewording"])]
        yield Example(text, {"unseen": False, "bare_topic": False})
    for row in read_table(f"consultations_{language}_train"):
        yield make_answer_example(row["label"], row["question"], row["answer"])
    # These answers were written without a question, and their labels hold for any.
    standalone_questions = [row["text"] for row in questions if row["label"] == "standalone"]
    for label, text in iter_with_long_texts(f"answers_{language}_train", ("general",), rng):
        yield make_answer_example(label, str(rng.choice(standalone_questions)), text)


def iter_forum_examples(rows: list[dict[str, str]], rng: np.random.Generator) -> Iterator[Example]:
    for row in rows:
        if row["urgent"]:
            yield Example(row["question"], {"urgent": row["urgent"] == "1"})
        if row["label"] != "unclear" and rng.random() < FORUM_ANSWER_FRACTION:
            answer = row["answer"][:LABELLED_ANSWER_CHARACTERS]
            yield make_answer_example(row["label"], row["question"], answer)


def drop_punctuation(example: Example, rng: np.random.Generator) -> Example:
    """Many posts have no punctuation."""
    if rng.random() >= UNPUNCTUATED_FRACTION:
        return example
    return example._replace(text=re.sub(r"[?.,!？。，！](?!\d)", " ", example.text))


def compute_batch_loss(logits: torch.Tensor, batch: list[Example]) -> torch.Tensor:
    targets = torch.tensor(
        [[float(example.flags.get(flag, -1)) for flag in CLASSIFIER_FLAGS] for example in batch]
    )
    flag_logits, reason_logits = logits.split([len(CLASSIFIER_FLAGS), len(URGENT_REASONS)], dim=1)
    is_labelled = targets >= 0
    smoothed_targets = 0.01 + 0.98 * targets[is_labelled]
    flag_loss = binary_cross_entropy_with_logits(
        flag_logits[is_labelled], smoothed_targets, reduction="sum"
    )
    reasons = torch.tensor([example.reason_index for example in batch])
    reason_loss = cross_entropy(reason_logits, reasons, ignore_index=NO_REASON, reduction="sum")
    return (flag_loss + 0.5 * reason_loss) / len(batch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=ADAPTERS)
    parser.add_argument("--forum-qa", type=Path, help="forum-qa, as an export directory")
    args = parser.parse_args()
    adapter = ADAPTERS[args.name]
    forum_rows = read_forum_labels(args.forum_qa, "train") if args.forum_qa else []

    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    tokenizer = AutoTokenizer.from_pretrained(adapter.base_model)
    label_count = len(CLASSIFIER_FLAGS) + len(URGENT_REASONS)
    network = ClassifierNetwork(AutoModel.from_pretrained(adapter.base_model), label_count)
    config = LoraConfig(
        r=16, lora_alpha=32, target_modules=TARGET_MODULES, modules_to_save=["head"]
    )
    model = get_peft_model(network, config)

    batches = []
    for _ in range(EPOCH_COUNTS[args.name]):
        examples = [
            drop_punctuation(example, rng)
            for language, fraction in LANGUAGE_FRACTIONS[args.name].items()
            for example in iter_written_examples(language, rng)
            if rng.random() < fraction
        ]
        examples += iter_forum_examples(forum_rows, rng)
        lengths = [len(tokenizer(example.text)["input_ids"]) for example in examples]
        for indexes in make_shuffled_batches(lengths, BATCH_SIZE, 1, rng):
            batches.append([examples[index] for index in indexes])

    def compute_loss(batch: list[Example]) -> torch.Tensor:
        texts = [example.text for example in batch]
        inputs = tokenizer(
            texts, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt"
        )
        return compute_batch_loss(model(inputs["input_ids"], inputs["attention_mask"]), batch)

    train_adapter(model, batches, compute_loss, LEARNING_RATES[args.name], adapter.directory)


if __name__ == "__main__":
    main()
