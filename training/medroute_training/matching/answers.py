"""The paper's intermediate task: does this answer belong to this question?"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from medroute_core.datasets.forum import ForumDataset
from medroute_core.datasets.splits import split_consultations
from medroute_core.schemas.records import Consultation, Pair
from medroute_core.text.greetings import clean_question, compute_fingerprint
from medroute_training.matching.duplicate_groups import collect_fingerprints


def iter_answered_consultations(
    forum: ForumDataset, *, assign_splits: bool
) -> Iterator[Consultation]:
    """Yield the answered consultations outside the test split.

    Without `assign_splits`, only rows marked `test` are excluded. A missing category is replaced
    by the doctor's department.
    """
    departments = {doctor.doctor_id: doctor.department for doctor in forum.read_doctors()}
    rows = (
        split_consultations(forum)
        if assign_splits
        else ((consultation.split, consultation) for consultation in forum.iter_consultations())
    )
    for split, consultation in rows:
        if split != "test" and consultation.full_answer:
            category = consultation.category or departments.get(consultation.doctor_id or "")
            yield consultation.model_copy(update={"category": category})


def build_answer_pairs(
    consultations: Iterable[Consultation], labelled: Sequence[Pair], rng: np.random.Generator
) -> list[Pair]:
    """Pair each question with its answer, and with another answer from the same category.

    A question that is alone in its category gets a negative from any category. The questions of
    `labelled` are excluded.
    """
    excluded = collect_fingerprints(labelled)
    rows = [
        (fingerprint, consultation)
        for consultation in consultations
        if (fingerprint := compute_fingerprint(consultation.question)) not in excluded
    ]
    answers_by_category, answers_by_question = defaultdict(set), defaultdict(set)
    for fingerprint, consultation in rows:
        answers_by_category[consultation.category].add(consultation.full_answer)
        answers_by_question[fingerprint].add(consultation.full_answer)
    pools = {category: sorted(answers) for category, answers in answers_by_category.items()}
    all_answers = sorted({consultation.full_answer for _, consultation in rows})

    pairs = []
    for fingerprint, consultation in rows:
        candidates = chain(
            _iter_from_random_offset(pools[consultation.category], rng),
            _iter_from_random_offset(all_answers, rng),
        )
        negatives = (text for text in candidates if text not in answers_by_question[fingerprint])
        if negative := next(negatives, None):
            question = clean_question(consultation.question)
            for answer, label in ((consultation.full_answer, True), (negative, False)):
                pairs.append(Pair(question_1=question, question_2=answer, label=label))
    return pairs


def _iter_from_random_offset(pool: Sequence[str], rng: np.random.Generator) -> Iterator[str]:
    offset = int(rng.integers(len(pool)))
    return (pool[(offset + step) % len(pool)] for step in range(len(pool)))
