"""Identifies the rows that a forum has deleted, hidden or made private."""

import re
from collections.abc import Callable, Mapping, Set
from functools import lru_cache, partial

from medroute_core.datasets.cells import (
    FALSE_NAMES,
    TRUE_NAMES,
    decode_binary,
    is_coded_null,
    is_spreadsheet_error,
)
from medroute_core.datasets.column_mapping import TableMapping, normalize_column_name
from medroute_core.datasets.dates import is_zero_date
from medroute_core.datasets.source import is_empty
from medroute_core.text.characters import to_half_width

type _Rule = Callable[[str], bool | None]
"""Returns whether a normalized cell hides its row, or None if the cell is ambiguous."""
type DefaultRules = Mapping[str, _Rule]
"""The rule for each pattern of normalized column names."""

_BOOLEANS = dict.fromkeys([*TRUE_NAMES.split(), "\x01"], "1") | dict.fromkeys(
    [*FALSE_NAMES.split(), "\x00"], "0"
)
_DATE = re.compile(r"(?!9999)(?=.*\d{4}|\d\d?[-/.]\w+[-/.]\d\d).*\d.*")
_IS_HIDDEN_BY_STATUS = dict.fromkeys(
    "public publish published visible everyone approved active live normal ok open new closed "
    "locked answered unanswered replied resolved solved completed 公开 正常 已发布 已回答 已回复 "
    "已解决".split(),
    False,
) | dict.fromkeys(
    "deleted softdeleted removed trash trashed hidden invisible unlisted private restricted "
    "internal spam draft unpublished unapproved rejected banned 删除 已删除 隐藏 私密".split(),
    True,
)


class AmbiguousVisibilityError(Exception):
    pass


def _read_hiding_flag(value: str) -> bool | None:
    """Read a boolean, or the time of deletion."""
    if value in ("", "0", "1"):
        return value == "1"
    if _DATE.fullmatch(value) or value == "-infinity":
        return not is_zero_date(value.upper()) and value != "-infinity"
    return _IS_HIDDEN_BY_STATUS.get(value)


def _read_showing_flag(value: str) -> bool | None:
    is_set = _read_hiding_flag(value) if value and not value.isalpha() else None
    return _IS_HIDDEN_BY_STATUS.get(value) if is_set is None else not is_set


def _read_status(value: str) -> bool | None:
    return _IS_HIDDEN_BY_STATUS.get(normalize_column_name(value)) if value else False


_PREFIX = "(?:post|topic|thread|question|answer|consultation)?"
_DELETION_COLUMN = (
    r"(?:is|user|soft|date)?(?:deleted|removed|discarded|trashed|hidden)(?:at|on|date|time|flag)?"
    r"|(?:delete|deletion|del)(?:date|time|flag)|isdel(?:ete)?"
)
DELETION_RULES: DefaultRules = {f"{_PREFIX}(?:{_DELETION_COLUMN})": _read_hiding_flag}
"""For doctors and pairs, whose `status` or `private` may mean anything."""
POST_RULES: DefaultRules = {
    **DELETION_RULES,
    f"{_PREFIX}(?:is)?(?:private|spam|draft)": _read_hiding_flag,
    f"{_PREFIX}(?:(?:is)?(?:visible|public|approved)|ispublished)": _read_showing_flag,
    f"(?:{_PREFIX}|moderation)(?:status|visibility)": _read_status,
}


def find_default_rule(normalized_name: str, rules: DefaultRules) -> _Rule | None:
    return next((rules[name] for name in rules if re.fullmatch(name, normalized_name)), None)


class VisibilityFilter:
    """Applies a mapping's `include` and `exclude`, and the default rules to the other columns."""

    def __init__(
        self, mapping: TableMapping, field_names: Set[str], default_rules: DefaultRules
    ) -> None:
        self._field_names, self._default_rules = field_names, default_rules
        self._included, self._excluded = (
            {
                normalize_column_name(name): set(map(_normalize_cell, cells))
                for name, cells in filters.items()
            }
            for filters in (mapping.include, mapping.exclude)
        )
        self._get_rules = lru_cache(64)(self._resolve_rules)

    def reads_column(self, normalized_name: str) -> bool:
        return self._find_rule(normalized_name) is not None

    def is_hidden(self, row: Mapping[object, object]) -> bool:
        ambiguous_column = None
        for column, rule in self._get_rules(tuple(row)):
            cell = row.get(column)
            is_hidden = None if is_spreadsheet_error(cell) else rule(_normalize_cell(cell))
            if is_hidden:
                return True
            if is_hidden is None:
                ambiguous_column = column
        if ambiguous_column is not None:
            raise AmbiguousVisibilityError(
                f"column {ambiguous_column}: the value does not say whether the row is public; "
                "in a columns file, list the public values with "
                f'include = {{ "{ambiguous_column}" = [...] }}, or ignore the column with '
                f'exclude = {{ "{ambiguous_column}" = [] }}'
            )
        return False

    def _resolve_rules(self, names: tuple[object, ...]) -> list[tuple[object, _Rule]]:
        # A JSON row may omit a column that is null.
        name_by_key: dict[str, object] = {key: key for key in self._included | self._excluded}
        name_by_key |= {normalize_column_name(name): name for name in names}
        return [(name, rule) for key, name in name_by_key.items() if (rule := self._find_rule(key))]

    def _find_rule(self, key: str) -> _Rule | None:
        if key in self._included or self._excluded.get(key):
            return partial(self._is_filtered_out, key)
        if key in self._excluded or key in self._field_names:
            return None
        return find_default_rule(key, self._default_rules)

    def _is_filtered_out(self, key: str, value: str) -> bool:
        return value in self._excluded.get(key, ()) or value not in self._included.get(key, [value])


def _normalize_cell(cell: object) -> str:
    """Return "" for null, "1" and "0" for booleans, and otherwise the cell in lower case."""
    text = "" if is_empty(cell) else to_half_width(str(decode_binary(cell))).strip()
    text = "" if is_coded_null(text) else text.lower().removesuffix(".0")
    return _BOOLEANS.get(text, text)
