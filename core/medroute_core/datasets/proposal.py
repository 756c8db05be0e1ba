"""Proposes a columns file for an export, from the names of its files and columns."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import cast

from pydantic import BaseModel

from medroute_core.datasets.column_mapping import (
    PRESET_NAMES,
    TableMapping,
    TableName,
    get_mappable_fields,
    normalize_column_name,
    read_preset,
)
from medroute_core.datasets.consultation_table import ID_COLUMN
from medroute_core.datasets.formats import FORMATS
from medroute_core.datasets.source import get_file_format
from medroute_core.datasets.tables import Table
from medroute_core.datasets.threads.records import Post, Thread
from medroute_core.errors import DataError
from medroute_core.schemas.records import Consultation, Doctor, Pair

type _Headers = dict[Path, list[str]]
type _Columns = dict[str, list[str]]

_REPLIES_FILE = re.compile("repl|answer|comment", re.IGNORECASE)
_BODY = "body|content|text|message|cooked|raw|description|post(?:text|body|content)|内容"
_TITLE = "(?:question|topic|thread|post)?(?:title|subject)|标题"
_TIME = "(?:created|posted|asked|post|creation)(?:at|on|date|time)?|date|time|timestamp|时间"
_CATEGORY = "category|department|topic|forum|specialty|科室"
_THREAD_ID = "(?:thread|topic|discussion|question|conversation|parent)id|tid"
_MESSAGE = {
    "author_id": "(?:author|user|poster|member|doctor)(?:id)?|uid",
    "posted_at": _TIME,
    "title": _TITLE,
    "body": f"{_BODY}|question|answer|reply",
    "category": _CATEGORY,
}
_SYNONYMS: dict[TableName, tuple[type[BaseModel], str, dict[str, str]]] = {
    "doctors": (
        Doctor,
        "doctor|physician|therapist|clinician|expert",
        {
            "doctor_id": "(?:doctor|dr|user|physician|therapist|expert)?id",
            "profile": "bio|biography|about|description|expertise",
            "department": "special(?:i?ty|ism)|科室",
            "name": "(?:full|display|doctor)name",
        },
    ),
    "pairs": (
        Pair,
        "pair",
        {
            "question_1": "(?:q|question|text|sentence)[1a]",
            "question_2": "(?:q|question|text|sentence)[2b]",
            "label": "(?:is)?(?:duplicate|same|similar)",
        },
    ),
    "threads": (
        Thread,
        "thread|topic|question|discussion",
        {"thread_id": f"id|{_THREAD_ID}", **_MESSAGE},
    ),
    "posts": (
        Post,
        "post|repl|answer|comment|message",
        {
            "thread_id": _THREAD_ID,
            "post_id": "(?:post|reply|answer|comment|message)?id|pid",
            "position": "postnumber",
            "accepted": "(?:is)?(?:accepted|solution|bestanswer)",
            **_MESSAGE,
        },
    ),
    "consultations": (
        Consultation,
        "",
        {
            "consultation_id": ID_COLUMN.pattern,
            "question": f"q|ask|query|input|question(?:text|body|content)|问题|{_BODY}|{_TITLE}",
            "answer": "a|output|(?:answer|reply|response)(?:text|body|content)?|回答|回复",
            "doctor_id": "(?:doctor|dr|physician|therapist|expert)(?:id)?",
            "asked_at": _TIME,
            "category": _CATEGORY,
            "accepted": "(?:is)?(?:accepted|solution|bestanswer)",
        },
    ),
}
"""The record type, a pattern for the file's name, and a pattern for each field's column."""


class _AnyRow(BaseModel):
    pass


def propose_mapping(directory: Path, encoding: str | None) -> str | None:
    """Return the text of a columns file, or None if no table is recognized."""
    paths = [path for path in sorted(directory.iterdir()) if get_file_format(path) in FORMATS]
    headers = {path: _read_header(path, encoding) for path in paths}
    sections = _propose_preset(headers)
    matches = _match_tables(headers, is_preset=bool(sections))
    needs_doctors = (sections or "posts" in matches) and "doctors" not in matches
    sections += filter(None, (_format_section(name, *match) for name, match in matches.items()))
    if needs_doctors:
        sections.append("# Add doctors.csv, with the author id of each doctor as doctor_id.")
    return "\n\n".join(sections) + "\n" if sections else None


def _match_tables(headers: _Headers, is_preset: bool) -> dict[TableName, tuple[Path, _Columns]]:
    names: list[TableName] = ["doctors", "pairs"]
    if not is_preset:
        has_posts = _find_table("posts", headers) and not _has_answer_column(headers)
        names += ["posts", "threads"] if has_posts else ["consultations"]
    matches, unused_headers = {}, dict(headers)
    for name in names:
        if match := _find_table(name, unused_headers):
            matches[name] = match
            del unused_headers[match[0]]
    # A file of replies or answers has no first posts, so the title is the question.
    if (
        "threads" in matches
        and "posts" in matches
        and _REPLIES_FILE.search(matches["posts"][0].name)
    ):
        columns = matches["threads"][1]
        if "body" not in columns and "title" in columns:
            columns["body"] = columns.pop("title")
    return matches


def _format_section(name: TableName, path: Path, columns: _Columns) -> str | None:
    """Return None if the table is read without a mapping."""
    lines = [
        f"{field} = {_format_value(names if len(names) > 1 else names[0])}"
        for field, names in columns.items()
        if name in ("posts", "threads") or names != [field]
    ]
    if not lines and path.name.partition(".")[0] == name:
        return None
    return "\n".join([f"[{name}]", f"file = {_format_value(path.name)}", *lines])


def _read_header(path: Path, encoding: str | None) -> list[str]:
    with suppress(DataError):
        table = Table(path, _AnyRow, TableMapping(encoding=encoding), visibility_rules={})
        next(table.iter_parsed_rows(), None)
        return table.source.column_names
    return []


def _propose_preset(headers: _Headers) -> list[str]:
    """Recognize a preset by its columns, because the files' names may have another prefix."""
    for preset_name in PRESET_NAMES:
        preset = read_preset(preset_name)
        paths = {
            name: next(_iter_paths_with_columns(headers, table), None)
            for name, table in preset.items()
        }
        if not paths["posts"]:
            continue
        sections = [f'preset = "{preset_name}"']
        for name, path in paths.items():
            lines = [
                f"include = {{ {column} = [] }}  # List the public ones."
                for column, values in preset[name]["include"].items()
                if values == []
            ]
            if path and path.name.partition(".")[0] != preset[name]["file"]:
                lines.insert(0, f"file = {_format_value(path.name)}")
            if lines:
                sections.append("\n".join([f"[{name}]", *lines]))
        return sections
    return []


def _iter_paths_with_columns(headers: _Headers, settings: dict[str, object]) -> Iterator[Path]:
    names = {name for key, name in settings.items() if key != "file" and isinstance(name, str)}
    names |= set(cast(dict[str, object], settings["include"]))
    return (path for path, header in headers.items() if names.issubset(header))


def _has_answer_column(headers: _Headers) -> bool:
    match = _find_table("consultations", headers)
    return bool(match and "answer" in match[1])


def _find_table(name: TableName, headers: _Headers) -> tuple[Path, _Columns] | None:
    """Return the file with the most columns of table `name`, among those with the required ones."""
    record_type, file_pattern, synonyms = _SYNONYMS[name]
    fields = get_mappable_fields(record_type)
    required = {field for field in fields if fields[field].is_required()} - {"consultation_id"}
    if name == "posts":
        required |= {"author_id", "body"}
    candidates = [
        (path, columns)
        for path, header in headers.items()
        if required <= (columns := _match_columns(header, synonyms)).keys()
        if name in ("pairs", "posts") or re.search(file_pattern, path.name.lower())
    ]
    return max(
        candidates,
        key=lambda match: (bool(re.search(file_pattern, match[0].name.lower())), len(match[1])),
        default=None,
    )


def _match_columns(header: list[str], synonyms: dict[str, str]) -> _Columns:
    name_by_key = {normalize_column_name(name): name for name in header}
    columns = {}
    for field, pattern in synonyms.items():
        keys = [key for key in name_by_key if key == normalize_column_name(field)]
        keys += [key for key in name_by_key if re.fullmatch(pattern, key) and key not in keys]
        if field == "question":  # A title precedes the body.
            titles = [key for key in keys if re.fullmatch(_TITLE, key)]
            keys = titles[:1] + [key for key in keys if key not in titles][:1]
        if keys:
            columns[field] = [
                name_by_key.pop(key) for key in keys[: 2 if field == "question" else 1]
            ]
    return columns


def _format_value(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
