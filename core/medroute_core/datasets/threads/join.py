"""Reads the tables of posts, threads and categories as one table of consultations."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from medroute_core.datasets.column_mapping import TableMapping, TableName
from medroute_core.datasets.problems import RowProblem
from medroute_core.datasets.tables import ParsedRow, Table
from medroute_core.datasets.threads.conversion import (
    UnusableThreadError,
    find_question,
    iter_consultations,
    make_consultation_id,
    sort_posts,
)
from medroute_core.datasets.threads.records import Category, Entry, Post, Thread
from medroute_core.datasets.threads.staging import StagedThreads
from medroute_core.datasets.visibility import POST_RULES
from medroute_core.errors import DataError
from medroute_core.schemas.records import Consultation, Doctor
from medroute_core.text.markup.media import ATTACHMENT, PLACEHOLDERS

_KEY_FIELDS = ("thread_id", "author_id", "category_id", "post_id", "accepted_post_id")


def open_posts_table(path: Path, mapping: TableMapping) -> Table[Post]:
    """Require the columns `author_id` and `body`, although their cells may be empty."""
    columns = {"author_id": ["author_id"], "body": ["body"]} | mapping.columns
    return Table(
        path, Post, mapping.model_copy(update=columns), "post_id", visibility_rules=POST_RULES
    )


def open_threads_table(path: Path, mapping: TableMapping) -> Table[Thread]:
    return Table(path, Thread, mapping, "thread_id", visibility_rules=POST_RULES)


def open_categories_table(path: Path, mapping: TableMapping) -> Table[Category]:
    return Table(
        path, Category, mapping, "category_id", max_invalid_fraction=0, visibility_rules=POST_RULES
    )


class ThreadJoin:
    """Reads the files once. The public attributes are set by a complete iteration."""

    def __init__(
        self, tables: dict[TableName, list[Table[Any]]], read_doctors: Callable[[], list[Doctor]]
    ) -> None:
        (self._posts,) = tables["posts"]
        self._threads = next(iter(tables["threads"]), None)
        self._categories = next(iter(tables["categories"]), None)
        self._read_doctors = read_doctors
        self.hidden_ids: set[str] = set()
        self.hidden_row_count = 0
        """The hidden threads and posts, including all rows of a hidden thread or category."""
        self.warnings: dict[RowProblem, None] = {}
        """The first row of each thread that is left out for another reason."""

    def iter_records(self) -> Iterator[Consultation]:
        yield from (consultation for *_, consultation in self.iter_located_records())
        for table in filter(None, [self._threads, self._posts]):
            table.require_usable()

    def iter_located_records(self) -> Iterator[tuple[Table[Any], int, Consultation]]:
        """Yield each consultation, preceded by the table and the row number of its question."""
        hidden_ids: set[str] = set()
        visible_ids: set[str] = set()
        hidden_row_count = 0
        for entries in self._staged_threads.iter_threads():
            row = entries[0]
            try:
                question, replies = self._split_thread(entries)
                is_hidden = self._is_hidden(question)
                hidden_entries = [entry for entry in entries if is_hidden or entry.is_hidden]
                hidden_row_count += len(hidden_entries)
                hidden_ids.update(self._list_consultation_ids(hidden_entries, is_hidden))
                if is_hidden or not question.is_valid:
                    continue
                row = question
                for consultation in self._convert_thread(question, replies):
                    if consultation.consultation_id in visible_ids:
                        raise UnusableThreadError("gives the same id as an earlier thread")
                    visible_ids.add(consultation.consultation_id)
                    yield self._get_table(row), row.row_number, consultation
            except UnusableThreadError as error:
                message = f"{error}, so the thread is left out"
                problem = RowProblem(str(self._get_table(row).path), row.row_number, "", message)
                self.warnings[problem] = None
                hidden_ids.update(self._list_consultation_ids(entries, is_whole_thread=True))
        self.hidden_ids, self.hidden_row_count = hidden_ids - visible_ids, hidden_row_count

    def _split_thread(self, entries: list[Entry]) -> tuple[Entry, list[Entry]]:
        """Return the question and the replies."""
        thread = entries[0] if entries[0].is_thread else None
        posts = sort_posts([entry for entry in entries if not entry.is_thread])
        if self._threads and not thread:
            raise UnusableThreadError(f"has a thread_id that is not in {self._threads.path.name}")
        if thread and (self._has_question_column or not thread.is_valid or thread.is_hidden):
            return thread, posts
        if not posts:
            raise UnusableThreadError("has no posts")
        return find_question(thread, posts), posts[1:]

    def _is_hidden(self, question: Entry) -> bool:
        is_private = self._categories and question.category_id not in self._category_names
        return question.is_hidden or bool(is_private and question.is_valid)

    def _convert_thread(self, question: Entry, replies: list[Entry]) -> list[Consultation]:
        if not question.category and question.category_id:
            question = question._replace(category=self._category_names.get(question.category_id))
        valid_replies = [reply for reply in replies if reply.is_valid]
        try:
            return list(iter_consultations(question, valid_replies, self._doctor_ids))
        except ValidationError:
            raise UnusableThreadError("gives an id of over 200 characters") from None

    def _list_consultation_ids(self, entries: list[Entry], is_whole_thread: bool) -> list[str]:
        doctor_ids = filter(
            None, (self._doctor_ids.get(entry.author_id or "") for entry in entries)
        )
        return [
            make_consultation_id(entries[0].thread_id, doctor_id)
            for doctor_id in [*doctor_ids, *[None] * is_whole_thread]
        ]

    def _get_table(self, entry: Entry) -> Table[Any]:
        return self._threads if self._threads and entry.is_thread else self._posts

    @cached_property
    def _doctor_ids(self) -> dict[str, str]:
        """The doctor id for each author id."""
        return {_normalize_key(row.doctor_id): row.doctor_id for row in self._read_doctors()}

    @cached_property
    def _category_names(self) -> dict[str, str | None]:
        """The name of each public category."""
        categories = self._categories.iter_records() if self._categories else ()
        return {_normalize_key(category.category_id): category.name for category in categories}

    @cached_property
    def _has_question_column(self) -> bool:
        return bool(self._threads and self._threads.has_column("body"))

    @cached_property
    def _staged_threads(self) -> StagedThreads:
        tables = filter(None, [self._threads, self._posts])
        return StagedThreads(chain.from_iterable(map(self._iter_entries, tables)))

    def _iter_entries(self, table: Table[Any]) -> Iterator[Entry]:
        for row in table.iter_parsed_rows():
            if isinstance(row.values.get("thread_id"), str):
                yield _make_entry(row, is_thread=table is self._threads)
            elif not row.is_hidden and table is self._posts and not self._can_verify_first_posts:
                raise DataError(
                    f"{next(problem for problem in table.problems if problem.row == row.number)}. "
                    "The row may be the first post of any thread; repair it, or map position"
                )

    @cached_property
    def _can_verify_first_posts(self) -> bool:
        has_authors = self._threads and self._threads.has_column("author_id")
        return bool(has_authors or self._has_question_column or self._posts.has_column("position"))


def _normalize_key(key: str) -> str:
    """pandas writes 7 as 7.0 if the column has a null, so one key can have both spellings."""
    return key[:-2] if key.endswith(".0") and key[:-2].isdecimal() else key


def _make_entry(row: ParsedRow[Any], is_thread: bool) -> Entry:
    if row.record:
        values = dict(vars(row.record))
    else:  # Only the fields that locate the row in its thread.
        values = {
            field: row.values[field]
            for field in ("thread_id", "author_id", "post_id", "posted_at")
            if isinstance(row.values.get(field), str | datetime)
        }
        position = str(row.values.get("position"))
        values["position"] = int(position) if position.isdecimal() else None
    values |= {field: _normalize_key(values[field]) for field in _KEY_FIELDS if values.get(field)}
    body = values.get("body", "")
    if values.pop("has_attachment", False) and not any(map(body.__contains__, PLACEHOLDERS)):
        values["body"] = f"{body} {ATTACHMENT}".strip()
    source_text = row.join_cells("title", "body") if row.record else None
    return Entry(
        is_thread=is_thread,
        row_number=row.number,
        is_hidden=row.is_hidden,
        is_valid=row.record is not None,
        source_text=None if source_text == body else source_text,
        **values,
    )
