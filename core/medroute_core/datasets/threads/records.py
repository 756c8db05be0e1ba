"""The rows of a forum's own tables."""

from datetime import datetime
from typing import NamedTuple

from medroute_core.schemas.records import Id, Record, Split


class Category(Record):
    category_id: Id
    name: str | None = None


class _Message(Record):
    thread_id: Id
    author_id: Id | None = None
    title: str = ""
    posted_at: datetime | None = None
    category: str | None = None
    category_id: Id | None = None
    split: Split | None = None
    has_attachment: bool = False


class Thread(_Message):
    body: str = ""
    """If the table has this column, it is the question and every post is a reply."""
    accepted_post_id: Id | None = None


class Post(_Message):
    body: str = ""
    post_id: Id | None = None
    position: int | None = None
    accepted: bool = False


class Entry(NamedTuple):
    """A row of the threads or posts table, with the valid fields of a hidden or invalid one."""

    is_thread: bool
    row_number: int
    is_hidden: bool
    is_valid: bool
    source_text: str | None
    """The title and body before conversion to plain text, if they differ from it."""
    thread_id: str
    author_id: str | None = None
    title: str = ""
    body: str = ""
    posted_at: datetime | None = None
    category: str | None = None
    category_id: str | None = None
    split: Split | None = None
    accepted_post_id: str | None = None
    post_id: str | None = None
    position: int | None = None
    accepted: bool = False
