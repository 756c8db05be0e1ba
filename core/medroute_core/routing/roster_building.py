"""Computes each doctor's vectors from their texts. No trained weight is specific to a doctor."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import lsqr, norm
from scipy.special import softmax

from medroute_core.inference.encoder import EncodeTexts
from medroute_core.routing.histories import MAX_ATTENDED_DIALOGUES, DoctorHistory, format_dialogue
from medroute_core.routing.roster import Roster
from medroute_core.routing.text_vectors import TextVectors
from medroute_core.routing.tfidf import TfidfModel
from medroute_core.schemas.records import Doctor, normalize_departments
from medroute_core.system.arrays import (
    FloatArray,
    IntArray,
    QuantizedVectors,
    get_sample_stride,
    normalize_rows,
    sample_evenly,
)

PROFILE_WEIGHT = 2.0
"""A profile counts as this many consultations."""
_NEIGHBOUR_COUNT = 10
_NEIGHBOUR_WEIGHT = 0.3
_MAX_NEIGHBOUR_CANDIDATES = 150_000
"""Comparing every profile with every question would be quadratic in the forum's size."""
_PROFILE_BATCH_SIZE = 32
_QUESTION_BATCH_SIZE = 2048
_TEXT_BATCH_SIZE = 20_000
# Below 1, so that a doctor's most frequent topic does not dominate the others.
_TERM_DAMPING = 0.7
_MAX_DISTINCTNESS_SAMPLES = 5000
_MAX_DEPARTMENT_EXAMPLES = 200_000
# Approximately the weight that fusion assigns to a cosine.
_LOGIT_SCALE = 14

type Attention = Callable[..., FloatArray]
type VectorsByText = Mapping[str, FloatArray]


def encode_histories(
    histories: Sequence[DoctorHistory], encode: EncodeTexts, stop_words: Sequence[str]
) -> VectorsByText:
    """Return the vector of every profile, question and attended dialogue, keyed by text."""
    texts = {history.doctor.description for history in histories}
    for history in histories:
        texts.update(entry.question for entry in history.consultations)
        texts.update(_format_attended_dialogues(history, stop_words))
    return TextVectors(texts, encode, "Encoding doctors' histories")


def build_roster(
    histories: Sequence[DoctorHistory],
    vectors: VectorsByText,
    attention: Attention,
    stop_words: Sequence[str],
) -> Roster:
    doctors = [history.doctor for history in histories]
    consultations = [entry for history in histories for entry in history.consultations]
    history_lengths = np.array([len(history.consultations) for history in histories])
    owners = np.repeat(np.arange(len(doctors)), history_lengths)
    # The profiles, in the order of `doctors`, followed by the questions.
    texts = [doctor.description for doctor in doctors] + [entry.question for entry in consultations]
    tfidf, terms = TfidfModel.fit_transform(texts)

    def iter_blocks() -> Iterator[tuple[slice, FloatArray]]:
        """Stack the vectors in blocks, to avoid a second full copy in memory."""
        for start in range(0, len(texts), _TEXT_BATCH_SIZE):
            block = slice(start, start + _TEXT_BATCH_SIZE)
            yield block, np.stack([vectors[text] for text in texts[block]])

    profiles = np.stack([vectors[text] for text in texts[: len(doctors)]])
    text_vectors = QuantizedVectors.from_blocks(dense for _, dense in iter_blocks())
    questions = text_vectors.slice_rows(slice(len(doctors), None))
    ownership = build_ownership_matrix(owners, len(doctors))
    weights = compute_text_weights(profiles, questions, ownership)
    weighted_sums = sum(weights[:, block] @ dense for block, dense in iter_blocks())
    centroids = normalize_rows(np.asarray(weighted_sums))
    doctor_terms = compute_doctor_terms(weights, terms)

    declared_names = (doctor.department for doctor in doctors if doctor.department)
    department_names = np.unique(normalize_departments(declared_names))
    declared_membership = encode_departments(doctors, department_names)
    text_departments = np.concatenate([declared_membership, declared_membership[owners]])
    department_terms = _fit_department_classifier(terms, text_departments)
    embeddings = [
        compute_doctor_embedding(history, vectors, attention, stop_words) for history in histories
    ]

    return Roster(
        doctors=doctors,
        embeddings=np.stack(embeddings),
        centroids=centroids,
        membership=compute_membership(declared_membership, doctor_terms, department_terms),
        department_names=department_names,
        department_centroids=normalize_rows(declared_membership.T @ centroids),
        activity=_compute_activity(histories),
        novelty=(0.5**history_lengths).astype(np.float32),
        distinctness=compute_distinctness(centroids, questions, owners),
        terms=tfidf.terms,
        idf=tfidf.idf,
        doctor_terms=sparse.csr_array(doctor_terms.T, dtype=np.float32),
        department_terms=department_terms,
        history_starts=np.cumsum([0, *history_lengths]),
        history_ids=np.array([entry.consultation_id for entry in consultations], dtype=np.str_),
        history_codes=questions.codes,
        history_scales=questions.scales,
    )


def _format_attended_dialogues(history: DoctorHistory, stop_words: Sequence[str]) -> list[str]:
    entries = history.consultations[:MAX_ATTENDED_DIALOGUES]
    return [format_dialogue(entry, stop_words) for entry in entries]


def compute_doctor_embedding(
    history: DoctorHistory, vectors: VectorsByText, attention: Attention, stop_words: Sequence[str]
) -> FloatArray:
    # Append one padding entry, so that the array is not empty for a doctor with no dialogue.
    texts = [*_format_attended_dialogues(history, stop_words), ""]
    inputs: dict[str, NDArray[Any]] = {
        "profiles": vectors[history.doctor.description][None],
        "dialogues": np.stack([vectors[text] for text in texts])[None],
        "present": np.array([[bool(text) for text in texts]]),
    }
    return np.asarray(attention(**inputs)[0])


def build_ownership_matrix(owners: IntArray, doctor_count: int) -> sparse.csr_array:
    """A row for each doctor, with a 1 in the column of each of their questions."""
    entries = np.ones(len(owners)), (owners, np.arange(len(owners)))
    return sparse.csr_array(entries, shape=(doctor_count, len(owners)))


def compute_text_weights(profiles: FloatArray, questions: QuantizedVectors, ownership: Any) -> Any:
    """Return the weight of each text (column) for each doctor (row).

    A doctor's questions in `ownership` are expanded with the nearest neighbours of their profile.
    These add patients' vocabulary to the profile, which matters most when the history is short.
    """
    neighbour_weights = sparse.lil_array(ownership.shape)
    rows = np.flatnonzero(profiles.any(axis=1) & (len(questions) > _NEIGHBOUR_COUNT))
    stride = get_sample_stride(len(questions), _MAX_NEIGHBOUR_CANDIDATES)
    candidates = questions.slice_rows(slice(None, None, stride))
    for start in range(0, len(rows), _PROFILE_BATCH_SIZE):
        block = rows[start : start + _PROFILE_BATCH_SIZE]
        similarity_blocks = [
            candidates.compute_inner_products(
                profiles[block], offset, offset + _QUESTION_BATCH_SIZE
            )
            for offset in range(0, len(candidates), _QUESTION_BATCH_SIZE)
        ]
        for row, similarities in zip(block, np.hstack(similarity_blocks), strict=True):
            nearest = np.argpartition(-similarities, _NEIGHBOUR_COUNT)
            neighbour_weights[int(row), stride * nearest[:_NEIGHBOUR_COUNT]] = _NEIGHBOUR_WEIGHT
    profile_weights = PROFILE_WEIGHT * sparse.eye_array(len(profiles))
    return sparse.hstack(
        [profile_weights, ownership + neighbour_weights], format="csr", dtype=np.float32
    )


def compute_doctor_terms(text_weights: Any, terms: sparse.csr_array) -> Any:
    """Return a unit-length row of term weights for each doctor."""
    damped = (text_weights @ terms).power(_TERM_DAMPING)
    return sparse.diags_array(1 / np.maximum(norm(damped, axis=1), 1e-12)) @ damped


def encode_departments(doctors: Sequence[Doctor], department_names: NDArray[np.str_]) -> FloatArray:
    departments = normalize_departments(doctor.department for doctor in doctors)
    return np.asarray(departments[:, None] == department_names, dtype=np.float32)


def compute_membership(
    declared_membership: FloatArray, terms: Any, department_terms: FloatArray
) -> FloatArray:
    inferred = np.maximum(terms @ department_terms, 1e-6)
    inferred /= inferred.sum(axis=1, keepdims=True)
    return np.where(
        declared_membership.any(axis=1, keepdims=True), declared_membership, inferred
    ).astype(np.float32)


def _fit_department_classifier(terms: sparse.csr_array, departments: FloatArray) -> FloatArray:
    """Ridge regression from a text's terms to its doctor's department."""
    labelled_rows = sample_evenly(np.flatnonzero(departments.any(axis=1)), _MAX_DEPARTMENT_EXAMPLES)
    examples = terms[labelled_rows]
    weights = np.zeros((terms.shape[1], departments.shape[1]), dtype=np.float32)
    for column, target in enumerate(departments[labelled_rows].T):
        weights[:, column] = lsqr(examples, target, damp=1, iter_lim=30)[0]
    return weights


def _compute_activity(histories: Sequence[DoctorHistory]) -> FloatArray:
    """Impute the median for a doctor with no history, whose activity is unobserved."""
    observed = [history.activity for history in histories if history.consultations]
    median = np.median(observed) if observed else 0
    activity = [history.activity if history.consultations else median for history in histories]
    return np.log1p(activity, dtype=np.float32)


def compute_distinctness(
    centroids: FloatArray, questions: QuantizedVectors, owners: IntArray
) -> FloatArray:
    """Penalize hubs: doctors whose centroid is near many questions of other doctors."""
    sample = sample_evenly(np.arange(len(questions)), _MAX_DISTINCTNESS_SAMPLES)
    logits = _LOGIT_SCALE * questions[sample] @ centroids.T
    logits[np.arange(len(logits)), owners[sample]] = -2 * _LOGIT_SCALE
    hubness = softmax(logits, axis=1).sum(axis=0) * len(centroids) / max(1, len(logits))
    return np.asarray(-np.log(0.1 + hubness), dtype=np.float32)
