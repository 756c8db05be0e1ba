"""Open the inputs that DATA and --pairs specify, for validation, training and evaluation."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from medroute_core.datasets.column_mapping import ColumnMapping
from medroute_core.datasets.forum import ForumDataset
from medroute_core.datasets.problems import count_rows
from medroute_core.datasets.tables import Table
from medroute_core.schemas.records import Pair, Split
from medroute_index.store.erasures import load_erasure_filter
from medroute_index.workspace import Workspace

log = logging.getLogger(__name__)

_MIN_TRAIN_PAIRS = 20


class DataSources:
    """Opens exports and tables of pairs, excluding the records erased in the store of `home`."""

    def __init__(
        self, home: str | Path | None, columns: str | Path | None, encoding: str | None
    ) -> None:
        workspace = Workspace.from_directory(home)
        self._columns, self._encoding = columns, encoding
        self._tables: list[Table[Any]] = []
        self._erasure_filter = load_erasure_filter(workspace.state_cache.state)
        if erased_count := len(self._erasure_filter.by_id):
            log.info("Excluding the %d ids erased in %s", erased_count, workspace.store.name)

    def load_data(
        self,
        data: str | Path,
        pairs: str | Path | None,
        feedback_dataset: ForumDataset | None = None,
    ) -> tuple[ForumDataset | None, list[Pair]]:
        """Return the forum and the distinct labelled pairs of all three inputs.

        `data` is an export directory, or a table of pairs, for which the forum is None.
        """
        data_path = Path(data)
        mapping = ColumnMapping.from_export(data_path, self._columns, self._encoding)
        forum = None if data_path.is_file() else self._open_forum(data_path, mapping)
        labelled_pairs = forum.read_pairs() if forum else self._read_pairs(data_path, mapping)
        if pairs:
            pairs_mapping = ColumnMapping.from_export(Path(pairs), None, self._encoding)
            labelled_pairs += self._read_pairs(Path(pairs), pairs_mapping)
        erasure_filter = forum.erasure_filter if forum else self._erasure_filter
        if feedback_dataset:
            feedback_pairs = erasure_filter.filter_pairs(feedback_dataset.read_pairs())
            log.info("Feedback: %d labelled pairs", len(feedback_pairs))
            labelled_pairs += feedback_pairs
        return forum, erasure_filter.filter_pairs(list(dict.fromkeys(labelled_pairs)))

    def open_extra_dataset(self, directory: str | Path) -> ForumDataset:
        return self._open_forum(Path(directory), ColumnMapping.from_export(Path(directory)))

    def log_invalid_rows(self) -> None:
        for table in self._tables:
            if table.hidden_row_count:
                log.info(
                    "Excluding the %d deleted, hidden or private rows of %s",
                    table.hidden_row_count,
                    table.path,
                )
            if invalid_row_count := count_rows(table.problems):
                log.warning(
                    "Skipping %d invalid rows, which `medroute check` lists. %s",
                    invalid_row_count,
                    next(iter(table.problems)),
                )

    def _open_forum(self, directory: Path, mapping: ColumnMapping) -> ForumDataset:
        forum = ForumDataset(directory, self._erasure_filter, mapping)
        self._tables += [table for tables in forum.tables.values() for table in tables]
        return forum

    def _read_pairs(self, path: Path, mapping: ColumnMapping) -> list[Pair]:
        self._tables.append(table := Table(path, Pair, mapping.pairs))
        return list(table.iter_records())


def list_answered_questions(forum: ForumDataset | None) -> list[str]:
    consultations = forum.iter_consultations() if forum else ()
    return [consultation.question for consultation in consultations if consultation.full_answer]


def describe_missing_pairs(pairs_by_split: Mapping[Split, list[Pair]]) -> str | None:
    """Return the requirement for training a pair scorer, or None if `pairs_by_split` meets it."""
    train_pairs = pairs_by_split["train"]
    has_both_labels = len({pair.label for pair in train_pairs}) == 2
    if len(train_pairs) >= _MIN_TRAIN_PAIRS and pairs_by_split["valid"] and has_both_labels:
        return None
    return (
        f"it needs {_MIN_TRAIN_PAIRS} pairs for training, with both labels, and some for validation"
    )
