"""Turns labelled pairs into a search task: rewordings as queries, and an archive."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from medroute_core.schemas.records import Pair
from medroute_core.system.arrays import BoolArray
from medroute_core.text.greetings import compute_fingerprint


class DuplicateGroups:
    """The archive is each pair's `question_1`, and the unlabelled `distractors`."""

    def __init__(self, pairs: Sequence[Pair], distractors: Sequence[str]) -> None:
        text_by_fingerprint: dict[bytes, str] = {}
        for text in (*(pair.question_1 for pair in pairs), *distractors):
            text_by_fingerprint.setdefault(compute_fingerprint(text), text)
        self.archive = list(text_by_fingerprint.values())

        self._index_by_fingerprint = {key: index for index, key in enumerate(text_by_fingerprint)}
        edges = [
            (self.get_index(pair.question_1), self.get_index(pair.question_2))
            for pair in pairs
            if pair.label
        ]
        sources, targets = np.array(edges, dtype=int).reshape(-1, 2).T
        node_count = len(self._index_by_fingerprint)
        graph = coo_array((np.ones(len(edges)), (sources, targets)), shape=(node_count, node_count))
        self._group_ids = connected_components(graph, directed=False)[1]

    def get_group_mask(self, query: str) -> BoolArray:
        """Mark the archived questions that a chain of positive labels links to `query`."""
        group_id = self._group_ids[self.get_index(query)]
        return np.asarray(self._group_ids[: len(self.archive)] == group_id)

    def get_self_mask(self, query: str) -> BoolArray:
        return np.asarray(np.arange(len(self.archive)) == self.get_index(query))

    def get_index(self, question: str) -> int:
        """Return the archive index of `question`, or a higher index if it is not archived."""
        indexes = self._index_by_fingerprint
        return indexes.setdefault(compute_fingerprint(question), len(indexes))


def collect_fingerprints(pairs: Sequence[Pair]) -> set[bytes]:
    return {
        compute_fingerprint(text) for pair in pairs for text in (pair.question_1, pair.question_2)
    }


def is_rewording(pair: Pair) -> bool:
    return pair.label and compute_fingerprint(pair.question_1) != compute_fingerprint(
        pair.question_2
    )
