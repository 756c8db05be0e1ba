"""Validate an export: its problems, the features that it supports and its training time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from medroute_core.datasets.answer_fit import AnswerFit
from medroute_core.datasets.column_mapping import ColumnMapping
from medroute_core.datasets.discovery import NoTablesError, Tables, find_tables
from medroute_core.datasets.formats import FORMATS, TEXT_FORMATS
from medroute_core.datasets.problems import RowProblem, count_rows
from medroute_core.datasets.proposal import propose_mapping
from medroute_core.datasets.source import get_file_format
from medroute_core.datasets.splits import split_pairs
from medroute_core.datasets.tables import Table
from medroute_core.datasets.threads.join import ThreadJoin
from medroute_core.errors import DataError
from medroute_core.schemas.records import Consultation, Doctor, Pair
from medroute_core.text.normalization import hash_question
from medroute_training.data.language import measure_language_fractions
from medroute_training.data.routing_dataset import RoutingDataset
from medroute_training.data.sources import describe_missing_pairs
from medroute_training.data.time_estimate import estimate_training_minutes

type LocatedRecords = list[tuple[Table[Any], int, Any]]
"""Each record, preceded by its table and its row number."""


class TableSummary(BaseModel):
    file: str
    encoding: str | None
    rows: int
    bad_rows: int
    hidden_rows: int = Field(default=0, description="Deleted, hidden or private; left out.")
    ignored_columns: list[str]


class Capability(BaseModel):
    name: str
    lacks: str | None = Field(description="The missing data, or None if the data is sufficient.")


class CheckReport(BaseModel):
    tables: list[TableSummary] = []
    unreadable: list[str] = Field(default=[], description="An error for each unreadable file.")
    bad_rows: list[RowProblem] = Field(
        default=[], description="Invalid rows, which training and builds skip."
    )
    warnings: list[RowProblem] = Field(default=[], description="These rows are not invalid.")
    misaligned_answers: str | None = Field(
        default=None, description="Why a build would reject the answers."
    )
    unread_files: list[str] = Field(default=[], description="Tables that the mapping omits.")
    proposed_columns: str | None = Field(default=None, description="The text of a columns file.")
    usable: bool = Field(
        default=True, description="The invalid rows are within the limit for training and builds."
    )
    abilities: list[Capability] = []
    training_minutes: float = Field(default=0, description="With --preset fast, on this CPU.")


class _InMemoryRecords:
    def __init__(self, doctors: list[Doctor], consultations: list[Consultation]) -> None:
        self._doctors, self._consultations = doctors, consultations

    def read_doctors(self) -> list[Doctor]:
        return self._doctors

    def iter_consultations(self) -> Iterator[Consultation]:
        return iter(self._consultations)


def check(
    data: str | Path, *, columns: str | Path | None = None, encoding: str | None = None
) -> CheckReport:
    """Read every row of `data`, an export or a table of pairs, and report all of its problems."""
    path, report = Path(data), CheckReport()
    mapping = ColumnMapping.from_export(path, columns, encoding)
    tables: Tables = defaultdict(list)
    try:
        if path.is_file():
            tables["pairs"] = [Table(path, Pair, mapping.pairs)]
        else:
            tables |= find_tables(path, mapping)
    except NoTablesError as error:
        _add_error(report, error)
    doctors = _read_tables(tables["doctors"], report)
    has_complete_roster = bool(tables["doctors"]) and not report.unreadable
    if tables["posts"]:
        consultations = _read_joined_tables(tables, _strip_locations(doctors), report)
    else:
        consultations = _read_tables(tables["consultations"], report)
    pairs = _read_tables(tables["pairs"], report)
    if path.is_dir() and not mapping.posts.is_specified:
        _add_proposal(report, path, tables, mapping, _strip_locations(consultations))
    _check_answer_fit(report, consultations)
    warnings = [
        *report.warnings,
        *_find_future_dates(consultations),
        *_find_split_leaks(consultations),
        *_find_label_conflicts(pairs),
    ]
    if has_complete_roster:
        doctor_ids = {doctor.doctor_id for *_, doctor in doctors}
        warnings += _find_unknown_doctors(consultations, doctor_ids)
    report.warnings = sorted(set(warnings))
    _add_capabilities(report, *map(_strip_locations, (doctors, consultations, pairs)))
    return report


def _strip_locations(records: LocatedRecords) -> list[Any]:
    return [record for *_, record in records]


def _read_tables(tables: Sequence[Table[Any]], report: CheckReport) -> LocatedRecords:
    """Return the valid records of `tables`, and add their summaries and problems to `report`."""
    records: LocatedRecords = []
    for table in tables:
        try:
            records.extend(
                (table, row_number, record) for row_number, record in table.iter_numbered_records()
            )
        except DataError as error:
            _add_error(report, error)
        else:
            _add_summary(report, table)
        report.bad_rows += table.problems
    return records


def _read_joined_tables(
    tables: Tables, doctors: list[Doctor], report: CheckReport
) -> LocatedRecords:
    join = ThreadJoin(tables, lambda: doctors)
    records: LocatedRecords = []
    joined_tables = [*tables["categories"], *tables["threads"], *tables["posts"]]
    try:
        records.extend(join.iter_located_records())
    except DataError as error:
        _add_error(report, error)
    else:
        for table in joined_tables:
            _add_summary(report, table)
    report.bad_rows += [problem for table in joined_tables for problem in table.problems]
    report.warnings += join.warnings
    return records


def _add_error(report: CheckReport, error: DataError) -> None:
    report.unreadable.append(str(error))
    report.usable = False


def _add_summary(report: CheckReport, table: Table[Any]) -> None:
    is_text_file = get_file_format(table.path) in TEXT_FORMATS
    summary = TableSummary(
        file=str(table.path),
        encoding=table.source.encoding if is_text_file else None,
        rows=table.row_count,
        bad_rows=count_rows(table.problems),
        hidden_rows=table.hidden_row_count,
        ignored_columns=table.ignored_columns,
    )
    report.tables.append(summary)
    report.usable &= table.is_usable


def _add_proposal(
    report: CheckReport,
    directory: Path,
    tables: Tables,
    mapping: ColumnMapping,
    consultations: list[Consultation],
) -> None:
    """Propose a columns file if a table is unreadable, or if unread data may be needed."""
    read_paths = {table.path for parts in tables.values() for table in parts}
    report.unread_files = [
        str(path)
        for path in sorted(directory.iterdir())
        if get_file_format(path) in FORMATS and path not in read_paths
    ]
    has_unread_data = report.unread_files or any(table.ignored_columns for table in report.tables)
    has_answers = any(consultation.full_answer for consultation in consultations)
    is_mapped = mapping.consultations.is_specified and has_answers
    if report.unreadable or (has_unread_data and not is_mapped):
        report.proposed_columns = propose_mapping(directory, mapping.consultations.encoding)


def _check_answer_fit(report: CheckReport, consultations: LocatedRecords) -> None:
    answer_fit = AnswerFit()
    for *_, consultation in consultations:
        answer_fit.add_consultation(consultation)
    report.misaligned_answers = answer_fit.find_failure(previous_rate=None)


def _find_future_dates(consultations: LocatedRecords) -> Iterator[RowProblem]:
    for table, row_number, consultation in consultations:
        if consultation.has_future_date:
            message = "is in the future, so the row ranks as undated"
            yield RowProblem(str(table.path), row_number, "asked_at", message)


def _find_unknown_doctors(
    consultations: LocatedRecords, doctor_ids: set[str]
) -> Iterator[RowProblem]:
    normalized_ids = set(map(_normalize_doctor_id, doctor_ids))
    for table, row_number, consultation in consultations:
        if consultation.doctor_id and consultation.doctor_id not in doctor_ids:
            message = "names an unknown doctor, who is never recommended"
            if _normalize_doctor_id(consultation.doctor_id) in normalized_ids:
                message = "differs from a doctor's id only in zeros or case; store ids as text"
            yield RowProblem(str(table.path), row_number, "doctor_id", message)


def _normalize_doctor_id(doctor_id: str) -> str:
    """Remove the differences that a spreadsheet introduces when it parses an id as a number."""
    return doctor_id.lower().removesuffix(".0").lstrip("0")


def _find_split_leaks(consultations: LocatedRecords) -> Iterator[RowProblem]:
    first_occurrences: dict[bytes, tuple[int, str]] = {}
    for table, row_number, consultation in consultations:
        if consultation.split:
            first_row, first_split = first_occurrences.setdefault(
                hash_question(consultation.question), (row_number, consultation.split)
            )
            if first_split != consultation.split:
                message = (
                    f"puts a question in two splits, which inflates metrics; see row {first_row}"
                )
                yield RowProblem(str(table.path), row_number, "split", message)


def _find_label_conflicts(pairs: LocatedRecords) -> Iterator[RowProblem]:
    rows_by_pair: dict[frozenset[bytes], dict[bool, int]] = defaultdict(dict)
    for table, row_number, pair in pairs:
        pair_key = frozenset(map(hash_question, (pair.question_1, pair.question_2)))
        row_by_label = rows_by_pair[pair_key]
        row_by_label.setdefault(pair.label, row_number)
        if conflicting_row := row_by_label.get(not pair.label):
            message = f"conflicts with the label of the same questions in row {conflicting_row}"
            yield RowProblem(str(table.path), row_number, "label", message)


def _add_capabilities(
    report: CheckReport, doctors: list[Doctor], consultations: list[Consultation], pairs: list[Pair]
) -> None:
    """Set the `abilities` and `training_minutes` of `report`."""
    routing_dataset = RoutingDataset.from_dataset(_InMemoryRecords(doctors, consultations), ())
    pairs_by_split = split_pairs(pairs)
    missing_for_routing = routing_dataset.describe_missing_data()
    missing_for_scorer = describe_missing_pairs(pairs_by_split)
    answered_questions = [row.question for row in consultations if row.full_answer]
    has_answers = bool(answered_questions)
    has_verifier = (
        has_answers and measure_language_fractions(answered_questions).get("other", 0) < 0.95
    )
    missing_data_by_capability = {
        "Recommending doctors": missing_for_routing,
        "Finding similar questions": None if has_answers else "it needs answered consultations",
        "Learning which questions are the same": missing_for_scorer,
        "Calling a rewording a duplicate": None
        if has_verifier
        else "it needs answered questions in English or Chinese",
    }
    report.abilities = [
        Capability(name=name, lacks=missing_data)
        for name, missing_data in missing_data_by_capability.items()
    ]
    if has_answers or not (missing_for_routing and missing_for_scorer):
        report.training_minutes = estimate_training_minutes(
            None if missing_for_routing else routing_dataset,
            [] if missing_for_scorer else pairs_by_split["train"],
        )
