"""The texts that the urgency gate is distilled on and measured on. None of them needs a label."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from labelled_data import read_forum_labels, read_table
from train_classifier import CLOSING_QUESTIONS

from medroute_core.datasets.forum import ForumDataset
from medroute_core.datasets.splits import split_consultations, split_pairs
from medroute_training.adapters.registry import URGENT_REASONS

VARIANT_COUNT = 24_000
ANSWER_SENTENCE_COUNT = 4000
_MAX_SPAN_WORDS = 20
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+")


def read_forum_rows(forum_qa: Path, long_forum: Path, split: str) -> list[tuple[str, str]]:
    """Return the questions and answers of `split`. Unlabelled rows of `forum_qa` are `train`."""
    split_by_question = {
        row["question"]: name
        for name in ("valid", "test")
        for row in read_forum_labels(forum_qa, name)
    }
    consultations = [
        *(
            row
            for row in ForumDataset(forum_qa).iter_consultations()
            if split_by_question.get(row.question, "train") == split
        ),
        *(row for name, row in split_consultations(ForumDataset(long_forum)) if name == split),
    ]
    return [(row.question, row.answer) for row in consultations]


def read_held_out_texts(
    forum_qa: Path, long_forum: Path, pairs: Path, split: str
) -> dict[str, list[str]]:
    """The gate is not trained on `pairs`, so their train split counts as `valid`."""
    pairs_by_split = split_pairs(ForumDataset(pairs).read_pairs())
    pair_rows = pairs_by_split[split] + (pairs_by_split["train"] if split == "valid" else [])
    groups = {
        "model-written": [row["text"] for row in read_table(f"urgency_english_{split}")],
        "forums": [question for question, _ in read_forum_rows(forum_qa, long_forum, split)],
        "pairs": [text for pair in pair_rows for text in (pair.question_1, pair.question_2)],
    }
    groups["embedded"] = _embed_texts(
        groups["model-written"], groups["forums"], np.random.default_rng(0)
    )
    return {name: list(dict.fromkeys(texts)) for name, texts in groups.items()}


def build_training_texts(forum_qa: Path, long_forum: Path, rng: np.random.Generator) -> list[str]:
    messages = read_table("urgency_english_train") + read_table("short_urgency_english_train")
    emergencies = [row["text"] for row in messages if row["label"] in URGENT_REASONS]
    forum_rows = read_forum_rows(forum_qa, long_forum, "train")
    forum_questions = list(dict.fromkeys(question for question, _ in forum_rows))
    texts = [
        *(row["text"] for row in messages + read_table("questions_english_train")),
        *(
            row[key]
            for row in read_table("contrast_english_train")
            for key in ("base", "rewording")
        ),
        *forum_questions,
    ]
    sentences = [
        sentence
        for _, answer in forum_rows
        for sentence in _SENTENCE_END.split(answer)
        if 20 < len(sentence) < 150
    ]
    sampled_sentences = [sentences[i] for i in rng.permutation(len(sentences))]
    variants = [
        *_iter_variants(texts + emergencies + forum_questions, rng),
        *_embed_texts([row["text"] for row in messages[::3]], forum_questions, rng),
    ]
    return list(dict.fromkeys([*texts, *sampled_sentences[:ANSWER_SENTENCE_COUNT], *variants]))


def _embed_texts(
    texts: Sequence[str], questions: Sequence[str], rng: np.random.Generator
) -> list[str]:
    """Return each of `texts` at a random position in a long post, made from `questions`."""
    return [
        " ".join(rng.permutation([text, *rng.choice(questions, rng.integers(1, 5))]))
        for text in texts
    ]


def _iter_variants(texts: Sequence[str], rng: np.random.Generator) -> Iterator[str]:
    """Yield spans of `texts`, some joined or with replaced words, for the classifier to label."""
    word_rows = [text.split() for text in texts]
    vocabulary = sorted({word.lower() for words in word_rows for word in words if word.isalpha()})

    def sample_span() -> list[str]:
        words = word_rows[rng.integers(len(word_rows))]
        length = rng.integers(2, _MAX_SPAN_WORDS + 1)
        start = rng.integers(max(0, len(words) - length) + 1)
        return words[start : start + length]

    for _ in range(VARIANT_COUNT):
        words = sample_span() + (sample_span() if rng.random() < 0.3 else [])
        replacement_rate = rng.choice([0, 0.15])
        words = [
            vocabulary[rng.integers(len(vocabulary))] if rng.random() < replacement_rate else word
            for word in words
        ]
        if rng.random() < 0.15:
            words.append(str(rng.choice(CLOSING_QUESTIONS["english"])))
        yield " ".join(words)
