"""Parsers that convert database and spreadsheet cells to record field values."""

import ast
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from uuid import UUID

from medroute_core.datasets.column_mapping import normalize_column_name
from medroute_core.datasets.decoding import MARK_UNDECODABLE
from medroute_core.text.characters import to_half_width
from medroute_core.text.markup import to_plain_text
from medroute_core.text.markup.media import replace_data_uris

# A spreadsheet stores 15 significant digits, so a larger number has already been rounded.
_MAX_EXACT_FLOAT = 1e15
_SCIENTIFIC_NOTATION = re.compile(r"\d[.,]\d+E\+\d\d")
_SQL_NULLS = ("NULL", r"\N")
_NULL_MARKER = re.compile(r"null|none|nil|na[nt]?|n/a|-", re.I)
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|[A-Z][A-Z/_0]+[!?]|GETTING_DATA)")

DATE_FIELDS = ("asked_at", "posted_at")
MAX_TEXT_CHARACTERS = 100_000
_MAX_MARKUP_CHARACTERS = 5 * MAX_TEXT_CHARACTERS

type CellParser = Callable[[object], object]


def _make_enum_parser(aliases: Mapping[object, str], error_message: str) -> CellParser:
    """`aliases` maps each value to its accepted names, separated by spaces."""
    value_by_name = {name: value for value, names in aliases.items() for name in names.split()}

    def parse_enum(cell: object) -> object:
        if (name := to_half_width(str(cell)).strip().lower()) not in value_by_name:
            raise ValueError(error_message)
        return value_by_name[name]

    return parse_enum


TRUE_NAMES, FALSE_NAMES = "1 1.0 true t yes y 是", "0 0.0 false f no n 否"
_parse_role = _make_enum_parser(
    {
        "patient": "patient user asker customer 患者 病人 用户",
        "doctor": "doctor dr physician therapist nurse clinician expert assistant 医生 大夫 医师",
        "unknown": "unknown system moderator admin bot 系统",
    },
    "has a turn whose role is neither patient nor doctor",
)


def _coerce_integer(cell: object) -> object:
    """Convert an exact, integral float or Decimal to int; return any other cell unchanged."""
    if not isinstance(cell, Decimal | float):
        return cell
    is_exact = isinstance(cell, Decimal) or abs(cell) < _MAX_EXACT_FLOAT
    return int(cell) if is_exact and cell % 1 == 0 else cell


def _parse_identifier(cell: object) -> object:
    if isinstance(cell := _coerce_integer(cell), float) or _SCIENTIFIC_NOTATION.fullmatch(
        str(cell)
    ):
        raise ValueError("is a rounded or fractional number; store ids as text")
    return (
        to_half_width(str(cell)).strip()
        if isinstance(cell, str | int | UUID) and not isinstance(cell, bool)
        else cell
    )


def _parse_text(cell: object) -> object:
    if not isinstance(cell, str):
        return _coerce_integer(cell)
    if len(cell) > _MAX_MARKUP_CHARACTERS:
        _require_length(len(replace_data_uris(cell)), _MAX_MARKUP_CHARACTERS, "text and markup")
    text = to_plain_text(cell)
    _require_length(len(text), MAX_TEXT_CHARACTERS, "text")
    return text


def _require_length(character_count: int, limit: int, content_name: str) -> None:
    if character_count > limit:
        raise ValueError(f"is over the limit of {limit:,} characters of {content_name}")


def _parse_turns(cell: object) -> object:
    turns = _parse_literal(cell) if isinstance(cell, str) else cell
    if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
        raise ValueError('is not a JSON list of {"role": ..., "text": ...}, or is truncated')
    normalized_turns = [
        turn if "role" in turn else {normalize_column_name(key): turn[key] for key in turn}
        for turn in turns
    ]
    if not all("text" in turn for turn in normalized_turns):
        raise ValueError("has a turn with no text")
    texts = [_parse_text(decode_binary(turn["text"]) or "") for turn in normalized_turns]
    _require_length(sum(len(str(text)) for text in texts), MAX_TEXT_CHARACTERS, "text")
    return [
        {"role": _parse_role(decode_binary(turn.get("role"))), "text": text}
        for turn, text in zip(normalized_turns, texts, strict=True)
    ]


def _parse_literal(cell: str) -> object:
    for parse in (json.loads, ast.literal_eval):  # pandas writes a list as a Python literal.
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(cell)
    return None


CODED_FIELD_PARSERS: dict[str, CellParser] = {
    "active": _make_enum_parser(
        {True: f"{TRUE_NAMES} active", False: f"{FALSE_NAMES} inactive"}, "is neither yes nor no"
    ),
    "accepted": _make_enum_parser(
        {True: f"{TRUE_NAMES} accepted", False: FALSE_NAMES}, "is neither yes nor no"
    ),
    "has_attachment": _make_enum_parser(
        {True: TRUE_NAMES, False: FALSE_NAMES}, "is neither yes nor no"
    ),
    "label": _make_enum_parser(
        {True: f"{TRUE_NAMES} same duplicate", False: f"{FALSE_NAMES} different"},
        "is none of 1, 0, yes, no, true and false",
    ),
    "split": _make_enum_parser(
        {"train": "train training", "valid": "valid val validation dev", "test": "test testing"},
        "is none of train, valid and test",
    ),
    "turns": _parse_turns,
    "position": _coerce_integer,
}


def is_id_field(field: str) -> bool:
    return field.rpartition("_")[2] == "id"


def get_cell_parser(field: str) -> CellParser:
    return CODED_FIELD_PARSERS.get(field, _parse_identifier if is_id_field(field) else _parse_text)


def decode_binary(cell: object) -> object:
    """Decode a cell of a binary Parquet column, and return any other cell unchanged."""
    return cell.decode(errors=MARK_UNDECODABLE) if isinstance(cell, bytes) else cell


def is_spreadsheet_error(cell: object) -> bool:
    return isinstance(cell, str) and bool(_SPREADSHEET_ERROR.fullmatch(cell))


def is_coded_null(text: str) -> bool:
    return text in _SQL_NULLS or bool(_NULL_MARKER.fullmatch(text.strip()))


def is_null_marker(field: str, cell: object) -> bool:
    """Whether `cell` of an optional `field` denotes null. In text fields, "NA" and "null" don't."""
    if not isinstance(cell, str):
        return False
    if cell == "#N/A":  # A failed lookup must not leave a doctor active.
        return field != "active"
    is_coded = field in CODED_FIELD_PARSERS or field in DATE_FIELDS
    return is_coded_null(cell) if is_coded else cell in _SQL_NULLS
