"""Baselines that rank doctors without an encoder. Each returns a (question, doctor) matrix."""

import numpy as np
from scipy.sparse import csr_array
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from medroute_core.routing.roster_building import build_ownership_matrix
from medroute_core.system.arrays import FloatArray, IntArray
from medroute_training.data.evaluation_set import EvaluationSet

_SVD_COMPONENT_COUNT = 32
_NEGATIVES_PER_QUESTION = 10


def score_constant(evaluation_set: EvaluationSet) -> FloatArray:
    return np.zeros((len(evaluation_set.questions), len(evaluation_set.histories)))


def score_by_popularity(evaluation_set: EvaluationSet) -> FloatArray:
    consultation_counts = [history.consultation_count for history in evaluation_set.histories]
    return np.asarray(score_constant(evaluation_set) + consultation_counts)


class TfidfBaseline:
    """TF-IDF on character n-grams: n is 1 to 2 for scripts without spaces, otherwise 3 to 5."""

    def __init__(self, evaluation_set: EvaluationSet) -> None:
        histories = evaluation_set.histories
        texts = [entry.question for history in histories for entry in history.consultations]
        question_counts = [len(history.consultations) for history in histories]
        has_spaces = sum(text.count(" ") for text in texts) > 0.1 * sum(map(len, texts))
        analyzer, ngram_range = ("char_wb", (3, 5)) if has_spaces else ("char", (1, 2))
        vectorizer = TfidfVectorizer(analyzer=analyzer, ngram_range=ngram_range, sublinear_tf=True)
        self._history_vectors = csr_array(vectorizer.fit_transform(texts))
        self._query_vectors = vectorizer.transform(
            [question.text for question in evaluation_set.questions]
        )
        self._owners = np.repeat(np.arange(len(histories)), question_counts)
        ownership = build_ownership_matrix(self._owners, len(histories))
        self._doctor_vectors = ownership @ self._history_vectors

    def score_by_centroid(self) -> FloatArray:
        return np.asarray((self._query_vectors @ normalize(self._doctor_vectors).T).toarray())

    def score_by_boosted_trees(self, rng: np.random.Generator) -> FloatArray:
        """Score with GBDT on the SVD-reduced TF-IDF vectors of a question and a doctor."""
        component_count = min(_SVD_COMPONENT_COUNT, *self._history_vectors.shape)
        svd = TruncatedSVD(component_count, random_state=0).fit(self._history_vectors)
        questions = svd.transform(self._history_vectors)
        doctors = svd.transform(self._doctor_vectors)

        offsets: IntArray = rng.integers(1, len(doctors), len(questions) * _NEGATIVES_PER_QUESTION)
        negatives = (self._owners.repeat(_NEGATIVES_PER_QUESTION) + offsets) % len(doctors)
        # A question is subtracted from its doctor's vector, which would not include a new one.
        features = [
            _build_features(questions, doctors[self._owners] - questions),
            _build_features(questions.repeat(_NEGATIVES_PER_QUESTION, axis=0), doctors[negatives]),
        ]
        labels = np.arange(len(questions) + len(negatives)) < len(questions)
        classifier = HistGradientBoostingClassifier(random_state=int(rng.integers(2**31)))
        classifier.fit(np.vstack(features), labels)
        query_features = (
            _build_features(np.tile(query, (len(doctors), 1)), doctors)
            for query in svd.transform(self._query_vectors)
        )
        return np.stack([classifier.decision_function(rows) for rows in query_features])


def _build_features(questions: FloatArray, doctors: FloatArray) -> FloatArray:
    """Concatenate each normalized question vector, its doctor vector and their cosine."""
    questions, doctors = normalize(questions), normalize(doctors)
    cosines = (questions * doctors).sum(axis=1, keepdims=True)
    return np.hstack([questions, doctors, cosines])
