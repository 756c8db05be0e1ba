"""Encodes questions and computes the similarity features of pairs, in training and serving."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from medroute_core.inference.cross_encoder import CrossEncoder
from medroute_core.inference.encoder import Encoder, EncodeTexts
from medroute_core.matching.terms import DrugNames, ParsedQuestion
from medroute_core.schemas.model_manifest import MatchingSpec, PairScorerSpec
from medroute_core.schemas.records import Pair
from medroute_core.system.arrays import FloatArray, compute_sigmoid, normalize_rows
from medroute_core.text.greetings import clean_question

PAIR_FEATURES = ("relative_cosine", "tuned_similarity", "query_coverage", "match_coverage")
"""The columns of `compute_features`, and the order of a stored pair scorer's weights.

`relative_cosine` is 0 for random questions and 1 for identical ones. `tuned_similarity` is the
fine-tuned encoder's cosine or the cross-encoder's logit. A coverage is the weighted fraction of one
question's n-grams that the other has.
"""

_COVERAGE_WEIGHT = 0.25
_SENTENCE = re.compile(r".+?(?:[?!。\n]+|\.+(?!\S)|$)", re.S)
_MIN_LONG_QUERY_BYTES = 250
_MAX_FOCUS_FRACTION = 0.6
_FOCUS_WEIGHT = 0.5

type QuestionPair = tuple[EncodedQuestion, EncodedQuestion]
"""A query, and an archived question."""


@dataclass(frozen=True)
class EncodedQuestion:
    parsed: ParsedQuestion
    vector: FloatArray


@dataclass(frozen=True)
class EncodedQuery(EncodedQuestion):
    truncated: bool
    readable: bool


class SimilarityModel:
    def __init__(
        self,
        spec: MatchingSpec,
        encoder: Encoder,
        cross_encoder: CrossEncoder | None = None,
        drug_names: DrugNames | None = None,
    ) -> None:
        self.spec, self.encoder = spec, encoder
        self.cross_encoder, self._drug_names = cross_encoder, drug_names or {}
        self.search_dimension = encoder.spec.width // (2 if spec.has_tuned_half else 1)

    def encode_texts(
        self,
        texts: Sequence[str],
        description: str = "Encoding questions",
        encode: EncodeTexts | None = None,
    ) -> FloatArray:
        """Encode archived questions, with `encode` in place of the encoder if it is given."""
        return (encode or self.encoder.encode_texts)(list(map(clean_question, texts)), description)

    def encode_question(self, question: str) -> FloatArray:
        """Return the vector that `encode_texts` gives one archived question."""
        return self.encoder.encode_text(clean_question(question)).vector

    def encode_query(self, query: str) -> EncodedQuery:
        """In a long message, the question sentences get extra weight against the narrative."""
        parsed = ParsedQuestion(query, self._drug_names)
        encoded = self.encoder.encode_text(parsed.text)
        vector = encoded.vector
        if focus := _extract_question_sentences(parsed.text):
            vector = normalize_rows(vector + _FOCUS_WEIGHT * self.encoder.encode_text(focus).vector)
        return EncodedQuery(parsed, vector, encoded.truncated, encoded.readable)

    def prepare_questions(self, texts: Sequence[str], vectors: FloatArray) -> list[EncodedQuestion]:
        return [
            EncodedQuestion(ParsedQuestion(text, self._drug_names), vector)
            for text, vector in zip(texts, vectors, strict=True)
        ]

    def prepare_pairs(self, pairs: Sequence[Pair]) -> list[QuestionPair]:
        """Treat each pair's `question_2` as the query, and its `question_1` as the archived one."""
        texts = [text for pair in pairs for text in (pair.question_2, pair.question_1)]
        questions = self.prepare_questions(texts, self.encode_texts(texts))
        return list(zip(questions[::2], questions[1::2], strict=True))

    def get_search_vector(self, query: EncodedQuestion) -> FloatArray:
        """Zero the fine-tuned half, so that fine-tuning never changes what is retrieved."""
        vector = np.zeros_like(query.vector)
        vector[: self.search_dimension] = query.vector[: self.search_dimension]
        return normalize_rows(vector)

    def compute_features(self, pairs: Sequence[QuestionPair]) -> FloatArray:
        features = np.zeros((len(pairs), len(PAIR_FEATURES)))
        queries, matches = (np.stack([pair[side].vector for pair in pairs]) for side in (0, 1))
        half, baseline = self.search_dimension, self.spec.baseline_cosine
        cosines = _compute_cosines(queries[:, :half], matches[:, :half])
        features[:, 0] = (cosines - baseline) / (1 - baseline)
        if self.cross_encoder:
            texts = [(query.parsed.text, match.parsed.text) for query, match in pairs]
            features[:, 1] = self.cross_encoder.score_pairs(texts)[0]
        elif self.spec.has_tuned_half:
            features[:, 1] = _compute_cosines(queries[:, half:], matches[:, half:])
        features[:, 2] = [_compute_coverage(query, match) for query, match in pairs]
        features[:, 3] = [_compute_coverage(match, query) for query, match in pairs]
        return features


def compute_ranking_scores(features: FloatArray) -> FloatArray:
    """Return scores from 0 to 1. Shared rare words break near-ties between cosines."""
    scores = (1 - _COVERAGE_WEIGHT) * features[:, 0] + _COVERAGE_WEIGHT * features[:, 2]
    return np.asarray(scores.clip(0, 1))


def predict_probabilities(features: FloatArray, scorer: PairScorerSpec) -> FloatArray:
    """Return the probability that each pair asks the same thing."""
    return compute_sigmoid(features @ scorer.weights + scorer.intercept)


def _compute_cosines(first: FloatArray, second: FloatArray) -> FloatArray:
    return np.asarray(np.vecdot(normalize_rows(first), normalize_rows(second)))


def _compute_coverage(question: EncodedQuestion, other: EncodedQuestion) -> float:
    weights = question.parsed.ngram_weights
    shared_ngrams = weights.keys() & other.parsed.ngram_weights.keys()
    return math.fsum(map(weights.__getitem__, shared_ngrams)) / (sum(weights.values()) or 1)


def _extract_question_sentences(text: str) -> str | None:
    """Return a long message's sentences with a question mark, or else its last sentence."""
    if len(text.encode()) < _MIN_LONG_QUERY_BYTES:
        return None
    sentences = _SENTENCE.findall(text)
    focus = "".join([sentence for sentence in sentences if "?" in sentence] or sentences[-1:])
    return focus.strip() if len(focus) < _MAX_FOCUS_FRACTION * len(text) else None
