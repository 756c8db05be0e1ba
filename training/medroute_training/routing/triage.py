"""Fit the triage checks, for gibberish, off-topic text and conditions that no doctor treats."""

import string
from collections.abc import Sequence
from importlib.resources import files

import numpy as np
from sklearn.linear_model import LogisticRegression

from medroute_core.inference.encoder import Encoder
from medroute_core.routing.roster_building import VectorsByText
from medroute_core.schemas.model_manifest import Triage
from medroute_core.system.arrays import FloatArray
from medroute_core.text.word_lists import read_word_list
from medroute_training.data.routing_dataset import RoutingDataset

_OFF_TOPIC_PATH = files(__package__) / "off_topic.txt"
_MAX_POSITIVE_QUESTIONS = 1000
_GIBBERISH_TEXT_COUNT = 200
_L2_PENALTY = 1 / 30
_MAX_FALSE_POSITIVE_RATE = 0.015
"""The fraction of real questions that each of the two checks may send to triage."""


def fit_triage(
    encoder: Encoder,
    dataset: RoutingDataset,
    vectors: VectorsByText,
    centroids: FloatArray,
    rng: np.random.Generator,
) -> Triage:
    sampled_indices = rng.permutation(len(dataset.train))[:_MAX_POSITIVE_QUESTIONS]
    questions = [dataset.train[index].text for index in sampled_indices]
    # Both classes include short and long texts, so that length alone can't separate them.
    prefixes = [text[: max(12, int(len(text) * rng.uniform(0.15, 0.6)))] for text in questions]
    negatives = read_word_list(_OFF_TOPIC_PATH)
    negatives += [" ".join(rng.choice(negatives, 3)) for _ in range(len(negatives) // 4)]
    negatives += _generate_gibberish(questions, rng)

    generated_vectors = encoder.encode_texts(prefixes + negatives, "Training the topic classifier")
    features = np.vstack([[vectors[text] for text in questions], generated_vectors])
    is_on_topic = np.arange(len(features)) < len(questions) + len(prefixes)
    classifier = LogisticRegression(alpha=_L2_PENALTY, class_weight="balanced", max_iter=1000)
    classifier.fit(features, is_on_topic)

    valid_vectors = np.stack([vectors[question.text] for question in dataset.valid])
    min_logit = _estimate_lower_threshold(classifier.decision_function(valid_vectors))
    max_similarities = (valid_vectors @ centroids.T).max(axis=1)
    return Triage(
        topic_weights=classifier.coef_[0].tolist(),
        topic_bias=float(classifier.intercept_[0]) - min(0, min_logit),
        least_similarity=_estimate_lower_threshold(max_similarities),
    )


def _estimate_lower_threshold(values: FloatArray) -> float:
    """Return the `_MAX_FALSE_POSITIVE_RATE` quantile of `values`, minus two standard errors.

    A small sample estimates the tail poorly, so the margin grows as the sample shrinks.
    """
    margin = 2 * values.std() / len(values) ** 0.5
    return float(np.quantile(values, _MAX_FALSE_POSITIVE_RATE) - margin)


def _generate_gibberish(questions: Sequence[str], rng: np.random.Generator) -> list[str]:
    forum_alphabet = "".join(sorted(set("".join(questions))))
    alphabets = [
        string.ascii_lowercase,
        "asdfghjkl",
        string.digits,
        string.punctuation,
        forum_alphabet,
    ]
    texts = []
    for index in range(_GIBBERISH_TEXT_COUNT):
        characters = list(alphabets[index % len(alphabets)])
        if rng.random() < 0.2:
            characters = list(rng.choice(characters, 2))
        words = [
            "".join(rng.choice(characters, rng.integers(2, 9))) for _ in range(rng.integers(1, 6))
        ]
        texts.append(" ".join(words))
    return texts
