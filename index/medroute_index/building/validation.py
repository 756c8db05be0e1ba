"""The checks of a new snapshot's size and integrity."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from medroute_core.errors import BuildRefusedError
from medroute_core.schemas.api import RecommendRequest, SimilarRequest
from medroute_core.system.arrays import FloatArray
from medroute_index.building.quality import get_query_text
from medroute_index.query.context import QueryContext
from medroute_index.store.tables import RETIREMENTS, Publication

MAX_SIZE_DROP = 0.1
_SMOKE_TEST_PROBE_COUNT = 5
_MIN_VECTOR_COSINE = 0.95  # The stored vector may come from another device.


@dataclass(frozen=True)
class SnapshotSize:
    doctors: int
    questions: int
    consultations: int

    @classmethod
    def from_publication(cls, publication: Publication, context: QueryContext | None) -> Self:
        """Exclude what was erased or removed after `publication`, which is no regression."""
        if context is None:
            return cls(publication.doctors, publication.questions, publication.consultations)
        searchable_mask = context.archive.searchable_mask
        return cls(
            len(context.directory.list_active()) if context.directory.recommender else 0,
            publication.questions if searchable_mask is None else int(searchable_mask.sum()),
            publication.consultations - len(context.archive.withdrawn_ids),
        )


def find_size_regressions(active: SnapshotSize, new: SnapshotSize) -> Iterator[str]:
    for name in (field.name for field in fields(SnapshotSize)):
        old_count, new_count = getattr(active, name), getattr(new, name)
        # On a small forum, the loss of a single doctor exceeds MAX_SIZE_DROP.
        is_significant = old_count - new_count > 1 or not new_count
        if is_significant and new_count < (1 - MAX_SIZE_DROP) * old_count:
            label = "answered questions" if name == "questions" else name
            yield f"{label} would fall from {old_count} to {new_count} (is the export truncated?)"


def require_finite(name: str, array: FloatArray) -> None:
    if not np.isfinite(array).all():
        raise BuildRefusedError(f"not published: {name} are not finite; is the model corrupt?")


def run_smoke_test(new: QueryContext, questions: Sequence[str]) -> None:
    """Run sample queries, and compare a sample of the stored vectors with re-encoded ones."""
    matcher = new.loaded.matcher
    entries = new.archive.catalogue.sample_entries(_SMOKE_TEST_PROBE_COUNT)
    for probe in filter(None, map(new.archive.read_entry, entries)):
        doctors = new.recommend_doctors(RecommendRequest(query=get_query_text(probe))).doctors
        matches = new.find_similar(SimilarRequest(query=get_query_text(probe))).matches
        scores = [doctor.score for doctor in doctors] + [match.score for match in matches]
        require_finite("the probe questions' scores", np.array(scores))
        is_searchable = probe.answer and probe.consultation_id not in new.state[RETIREMENTS]
        if matcher and is_searchable and not matches:
            raise BuildRefusedError("not published: an answered question did not match itself")
    if matcher:
        rows = np.linspace(0, len(questions) - 1, _SMOKE_TEST_PROBE_COUNT, dtype=np.int64)
        vectors = matcher.model.encode_texts([questions[row] for row in rows.tolist()])
        cosines = (vectors * matcher.question_index.get_vectors(rows)).sum(1)
        if not (cosines > _MIN_VECTOR_COSINE).all():
            raise BuildRefusedError(
                "not published: the stored question vectors differ from the model's output "
                f"(cosine {cosines.min():.2f}, expected over {_MIN_VECTOR_COSINE})"
            )
