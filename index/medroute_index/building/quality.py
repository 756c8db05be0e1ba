"""Measures a snapshot on its own questions, and compares it with the active snapshot."""

import math
from collections.abc import Iterator
from functools import partial
from statistics import fmean

import numpy as np

from medroute_core.schemas.api import MAX_QUERY_CHARACTERS, SimilarRequest
from medroute_core.system.parallel import map_in_parallel
from medroute_index.query.context import QueryContext
from medroute_index.snapshots.archive import ArchivedConsultation

MAX_QUALITY_DROP = 0.25
MAX_RATE_SHIFT = 0.15
_PROBE_COUNT = 100
_MIN_TOTAL_SCORE_DROP = 3
_MIN_SHIFTED_PROBES = 6
_MAX_EXCLUDED_COPIES = 1000
_QUALITY_LABELS = {
    "probe_mrr": "the MRR of the doctors who answered",
    "probe_recall": "the fraction of answered questions that are found",
}
_RATE_LABELS = ("sent to triage", "flagged as urgent", "called duplicates")

type ProbeScores = dict[str, list[float]]


def get_query_text(probe: ArchivedConsultation) -> str:
    return probe.question[:MAX_QUERY_CHARACTERS]


def measure_quality(context: QueryContext) -> dict[str, float]:
    scores = _score_probes(context, context)
    return {name: round(fmean(values), 3) for name, values in scores.items() if values}


def find_quality_regressions(active: QueryContext, new: QueryContext) -> Iterator[str]:
    """Take the probes from `active`, because a corrupt export would pass its own probes."""
    new_scores = _score_probes(active, new)
    for name, active_scores in _score_probes(active, active).items():
        active_total, new_total = sum(active_scores), sum(new_scores[name])
        is_significant = active_total - new_total >= _MIN_TOTAL_SCORE_DROP
        if is_significant and new_total < (1 - MAX_QUALITY_DROP) * active_total:
            probe_count = len(active_scores)
            yield (
                f"on {probe_count} of the active snapshot's questions, {_QUALITY_LABELS[name]} "
                f"would fall from {active_total / probe_count:.2f} to {new_total / probe_count:.2f}"
            )


def find_rate_shifts(active: QueryContext, new: QueryContext) -> Iterator[str]:
    """Compare two models' decisions on the same questions, in either direction."""
    if not (probes := _sample_probes(new)):
        return
    active_counts, new_counts = (
        np.sum(list(map_in_parallel(partial(_decide_probe, context), probes)), axis=0)
        for context in (active, new)
    )
    # A model that gains a capability, or the classifier, is expected to decide differently.
    has_classifier = bool(active.loaded.model_manifest.classifier)
    comparable = (
        bool(active.directory.recommender),
        has_classifier,
        has_classifier and bool(active.loaded.matcher),
    )
    max_shift = max(_MIN_SHIFTED_PROBES, MAX_RATE_SHIFT * len(probes))
    rows = zip(_RATE_LABELS, comparable, active_counts, new_counts, strict=True)
    for label, is_comparable, active_count, new_count in rows:
        if is_comparable and abs(new_count - active_count) > max_shift:
            yield (
                f"with this model, the share of {len(probes)} questions {label} would go "
                f"from {active_count / len(probes):.0%} to {new_count / len(probes):.0%}"
            )


def _sample_probes(context: QueryContext) -> list[ArchivedConsultation]:
    entries = context.archive.catalogue.sample_entries(_PROBE_COUNT)
    return [probe for probe in map(context.archive.read_entry, entries) if probe]


def _score_probes(source: QueryContext, context: QueryContext) -> ProbeScores:
    """Score `context` on a sample of the consultations of `source`."""
    probes = _sample_probes(source)
    active_ids = {doctor.doctor_id for doctor in source.directory.list_active()}
    routed_probes = [probe for probe in probes if probe.doctor_id in active_ids]
    answered_probes = [probe for probe in probes if probe.answer]
    scores: ProbeScores = {}
    if source.directory.recommender:
        score_routing = partial(_compute_reciprocal_rank, context)
        scores["probe_mrr"] = list(map_in_parallel(score_routing, routed_probes))
    if source.loaded.matcher:
        score_retrieval = partial(_is_retrieved, source, context)
        scores["probe_recall"] = list(map_in_parallel(score_retrieval, answered_probes))
    return scores


def _compute_reciprocal_rank(context: QueryContext, probe: ArchivedConsultation) -> float:
    if not (recommender := context.directory.recommender):
        return 0
    query = recommender.model.query_encoder.encode_text(get_query_text(probe))
    rows = recommender.rank_doctors(query).rows
    ranks = np.flatnonzero(rows == recommender.roster.row_by_id.get(probe.doctor_id or "", -1))
    return 1 / (int(ranks[0]) + 1) if len(ranks) else 0


def _is_retrieved(
    source: QueryContext, context: QueryContext, probe: ArchivedConsultation
) -> float:
    """Query with the first 80% of the question, so that an exact text match does not suffice."""
    entry = source.archive.catalogue.find_entry(probe.consultation_id)
    question, matcher = get_query_text(probe), context.loaded.matcher
    question_row = entry and context.archive.catalogue.find_question_row(entry.fingerprint)
    shortened = question[: math.ceil(0.8 * len(question))]
    return bool(matcher and question_row in matcher.find_neighbours(shortened).tolist())


def _decide_probe(context: QueryContext, probe: ArchivedConsultation) -> tuple[bool, bool, bool]:
    """Ask `probe` as a new question: without its own answers, and whoever is away or full."""
    query, consultation_id = get_query_text(probe), probe.consultation_id
    copies = context.list_other_answers(consultation_id, _MAX_EXCLUDED_COPIES)
    excluded_ids = [consultation_id, *(copy.consultation_id for copy in copies)]
    similar = context.find_similar(
        SimilarRequest.model_construct(query=query, exclude_consultation_ids=excluded_ids)
    )
    needs_triage = True
    if recommender := context.directory.recommender:
        needs_triage = recommender.rank_doctors(
            recommender.model.query_encoder.encode_text(query)
        ).needs_triage
    has_duplicate = any(match.duplicate for match in similar.matches)
    return needs_triage or similar.unreadable, similar.urgent, has_duplicate
