"""MRR on slices of an evaluation set, by attributes of the question or of its doctor."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from medroute_core.routing.histories import format_dialogue
from medroute_core.system.arrays import BoolArray, IntArray
from medroute_training.data.evaluation_set import EvaluationSet
from medroute_training.evaluation.metrics import compute_reciprocal_rank, estimate_mean
from medroute_training.evaluation.results import Slice


def compute_slices(
    evaluation_set: EvaluationSet, ranks_by_method: Mapping[str, IntArray]
) -> list[Slice]:
    relevance_mask = evaluation_set.relevance_mask
    slices = []
    for dimension, label, slice_mask in _iter_slice_masks(evaluation_set):
        slice_relevance = relevance_mask & slice_mask
        if (in_slice := slice_relevance.any(axis=1)).any():
            slice_relevance = slice_relevance[in_slice]
            mrr = {
                name: estimate_mean(compute_reciprocal_rank(ranks[in_slice], slice_relevance))
                for name, ranks in ranks_by_method.items()
            }
            slices.append(
                Slice(dimension=dimension, label=label, questions=in_slice.sum(), mrr=mrr)
            )
    return slices


def _iter_slice_masks(evaluation_set: EvaluationSet) -> Iterator[tuple[str, str, BoolArray]]:
    """Yield (dimension, label, mask). A mask is a column over questions or a row over doctors."""
    histories = evaluation_set.histories
    departments = np.array([history.doctor.department or "none" for history in histories])
    if len(names := np.unique(departments)) > 1:
        for name in names:
            yield "Department", str(name), departments == name
    question_lengths = [len(question.text) for question in evaluation_set.questions]
    for label, mask in _iter_tertile_masks(question_lengths):
        yield "Question length", label, mask[:, None]

    dialogue_lengths = [
        [len(format_dialogue(entry, ())) for entry in history.consultations]
        for history in histories
    ]
    values_by_dimension = {
        "Profile length": [len(history.doctor.profile) for history in histories],
        "Dialogue length": [sum(lengths) // max(1, len(lengths)) for lengths in dialogue_lengths],
        "History": [history.consultation_count for history in histories],
    }
    for dimension, values in values_by_dimension.items():
        for label, mask in _iter_tertile_masks(values):
            yield dimension, label, mask


def _iter_tertile_masks(counts: Sequence[int]) -> Iterator[tuple[str, BoolArray]]:
    """Yield (label, mask) for the zeros in `counts`, then for each tertile of the other values."""
    values = np.array(counts)
    yield "none", values == 0
    if values.any():
        tertiles = np.quantile(values[values > 0], [1 / 3, 2 / 3, 1], method="lower")
        for lower_bound, max_value in pairwise([0, *np.unique(tertiles)]):
            mask = (values > lower_bound) & (values <= max_value)
            min_value = values[mask].min()
            yield (f"{min_value}–{max_value}" if min_value < max_value else str(max_value)), mask
