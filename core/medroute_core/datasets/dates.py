"""Parsing of common date formats. An ambiguous order of day and month raises an error."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cached_property
from typing import Literal, get_args

from dateutil import parser, tz

from medroute_core.datasets.month_names import DateTranslator

DateOrder = Literal["dmy", "mdy", "ymd"]
_ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)

_NUMERIC_DATE = re.compile(
    r"(\d{1,4}) ?[-/.年] ?(\d\d?) ?[-/.月] ?(\d{1,4})(?!\d)[日号.]?(.*)", re.S
)
_MONTH_NAME = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.I)
_NUMBER = re.compile(r"\d+(\.\d+)?")
_CHINESE_TIME = re.compile(r"(上午|下午)? ?(\d\d?)[:时点](\d\d?)?[:分]?(\d\d?)?秒?$")
_TIME_ZONE_NAME = re.compile(
    r"(?:GMT|UTC|(?<=[\dM] )(?![AP]M)[A-Z]{2,5}|(?<=:\d\d)[A-Z]{3,5}) ?(?=[+-]\d)"
)
_TIME_OF_DAY = re.compile(r"[T\s]*(?<!\d)\d\d?:\d\d\S*(?: [+-]\d+)?")
# Zero, and the first year of the calendars of .NET, SQL Server, spreadsheets and Unix.
_ZERO_DATE = re.compile(
    r"^[0\W年月日]*(?:UTC|GMT)?$|^-(?:infinity|\d+)$"
    r"|(?<![\d+])(?<![\sTC]-)(?:0000|0001|1753|1899|1900|1969|1970)(?:0101(?:0{6})?)?(?!\d)"
)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_SPREADSHEET_DAYS = range(30_000, 70_000)
_UNIX_SECONDS = range(6 * 10**8, 4 * 10**9)
_INVALID_DATE_MESSAGE = "is not a date, such as 2026-03-31 or 31 Mar 2026 09:30"


class AmbiguousDateError(Exception):
    pass


class DateColumn:
    """Parses a date such as 03/04/2026 in the only order that is valid for the entire column."""

    def __init__(self, iter_cells: Callable[[], Iterable[object]], order: DateOrder | None) -> None:
        self._iter_cells, self._explicit_order = iter_cells, order

    def parse_date(self, cell: object) -> datetime | None:
        """Return None for a zero date."""
        text = _normalize_cell(cell)
        if is_zero_date(text):
            return None
        if isinstance(cell, date):
            return cell if isinstance(cell, datetime) else datetime.combine(cell, time())
        try:
            if match := _NUMERIC_DATE.fullmatch(text):
                return _combine_with_time(self._resolve_date(match), match[4].strip(", "))
            if _NUMBER.fullmatch(text):
                return _parse_numeric_timestamp(text)
            is_year_first = self._explicit_order == "ymd"
            with suppress(ValueError):
                return _parse_textual_date(text, is_year_first)
            return _parse_textual_date(self._translator.translate_date(text), is_year_first)
        except _DateOrderError:
            raise
        except ValueError, OverflowError:
            raise ValueError(_INVALID_DATE_MESSAGE) from None

    def _resolve_date(self, match: re.Match[str]) -> date:
        if _starts_with_year(match):
            return _parse_in_order(match, "ymd")
        if not (date_by_order := _parse_in_all_orders(match)):
            raise ValueError
        if self._explicit_order:
            if self._explicit_order not in date_by_order:
                raise _DateOrderError(f"is not a valid date in the order {self._explicit_order}")
            return date_by_order[self._explicit_order]
        candidates = set(date_by_order.values())
        if len(candidates) > 1:
            candidates = {
                date_by_order[order] for order in date_by_order.keys() & self._consistent_orders
            }
        if len(candidates) != 1:
            raise AmbiguousDateError
        return candidates.pop()

    @cached_property
    def _translator(self) -> DateTranslator:
        return DateTranslator(map(_normalize_cell, self._iter_cells()))

    @cached_property
    def _consistent_orders(self) -> set[DateOrder]:
        texts = map(_normalize_cell, self._iter_cells())
        matches = filter(None, map(_NUMERIC_DATE.fullmatch, texts))
        parses = (_parse_in_all_orders(match) for match in matches if not _starts_with_year(match))
        return set(_ORDERS).intersection(*filter(None, parses))


class _DateOrderError(ValueError):
    pass


def is_zero_date(text: str) -> bool:
    if _NUMBER.fullmatch(text):  # The fraction of a timestamp can contain any digits.
        text = text.partition(".")[0]
    return bool(_ZERO_DATE.search(_TIME_OF_DAY.sub("", text) or text))


def _normalize_cell(cell: object) -> str:
    return unicodedata.normalize("NFKC", str(cell)).strip()


def _starts_with_year(match: re.Match[str]) -> bool:
    return len(match[1]) == 4 or "年" in match[0]


def _parse_in_all_orders(match: re.Match[str]) -> dict[DateOrder, date]:
    date_by_order = {}
    for order in _ORDERS:
        with suppress(ValueError):
            date_by_order[order] = _parse_in_order(match, order)
    return date_by_order


def _parse_in_order(match: re.Match[str], order: DateOrder) -> date:
    parts = dict(zip(order, match.groups(), strict=False))
    year = int(parts["y"])
    if len(parts["y"]) == 2 and 2000 + year <= date.today().year:
        year += 2000
    elif len(parts["y"]) != 4:
        raise ValueError
    return date(year, int(parts["m"]), int(parts["d"]))


def _combine_with_time(calendar_date: date, time_text: str) -> datetime:
    with suppress(ValueError):
        return datetime.combine(calendar_date, time.fromisoformat(time_text or "00"))
    if chinese_match := _CHINESE_TIME.match(time_text):
        meridiem, *numbers = chinese_match.groups("0")
        suffix = {"上午": " am", "下午": " pm"}.get(meridiem, "")
        time_text = ":".join(number.zfill(2) for number in numbers) + suffix
    return _parse_textual_date(f"{calendar_date:%d %b %Y} {time_text}")


def _parse_textual_date(text: str, is_year_first: bool = False) -> datetime:
    # dateutil follows POSIX, in which GMT+8 and CST+0800 are west of Greenwich.
    text = re.sub(r" \(.*\)$", "", text)
    if ":" in text:
        text = _TIME_ZONE_NAME.sub("", text)
    if _MONTH_NAME.search(text):
        # A component missing from `text` comes from `default`, so the two results then differ.
        first, second = (
            parser.parse(
                text,
                default=datetime(year, month, month),
                yearfirst=is_year_first,
                tzinfos=_resolve_timezone,
            )
            for year, month in ((2000, 1), (2004, 3))
        )
        if first == second:
            return first
    raise ValueError


def _resolve_timezone(name: str | None, offset: int | None) -> tzinfo:
    """Ignore `name`: one such as CST is ambiguous, and an error of a few hours is acceptable."""
    return tz.tzoffset(None, offset) if offset else UTC


def _parse_numeric_timestamp(text: str) -> datetime:
    if len(text) in (8, 12, 14) and text.isdigit():
        return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
    if int(number := float(text)) in _SPREADSHEET_DAYS:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    for seconds in (number, number / 1000):
        if int(seconds) in _UNIX_SECONDS:
            return datetime.fromtimestamp(seconds, UTC)
    raise ValueError
