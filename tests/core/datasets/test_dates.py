from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from medroute_core.datasets.dates import AmbiguousDateError, DateColumn


def parse_dates(*cells, order=None):
    column = DateColumn(lambda: cells, order)
    times = map(column.parse_date, cells)
    return [time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC) for time in times]


@pytest.mark.parametrize(
    "cell",
    [
        "2026-03-04T14:30:00Z",
        "2026-03-04 22:30:00+08",
        "2026-03-04 14:30:00.000 UTC",
        "2026/3/4 14:30",
        "2026.03.04 2:30 PM",
        "2026年3月4日 下午2点30分",
        "２０２６－０３－０４ １４：３０",
        "4 Mar 2026 14:30",
        "04-Mar-2026 14:30",
        "March 4th, 2026 at 2:30pm",
        "Wed, 04 Mar 2026 14:30:00 GMT",
        "Wed Mar 04 2026 22:30:00 GMT+0800 (China Standard Time)",
        "Wed Mar 04 2026 14:30:00 GMT+0000 (Coordinated Universal Time)",
        "4 Mar 2026 2:30 PM -0000",
        "20260304143000",
        1772634600,
        "1772634600000",
        46085.604166667,
    ],
)
def test_common_formats_parse_to_the_same_timestamp(cell):
    assert parse_dates(cell) == [datetime(2026, 3, 4, 14, 30, tzinfo=UTC)]


@pytest.mark.parametrize(
    "cell", ["March 2026", "4 March", "2026", "14:30", "2026-13-01", "31/31/2026", "soon", 7]
)
def test_an_incomplete_or_invalid_date_is_rejected(cell):
    with pytest.raises(ValueError, match="is not a date"):
        parse_dates(cell)


@given(
    st.lists(st.dates(datetime(2001, 1, 1).date(), datetime(2026, 12, 31).date()), min_size=1),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%y/%m/%d", "%Y%m%d"]),
)
def test_a_column_is_parsed_correctly_or_rejected_as_ambiguous(days, date_format):
    cells = [f"{day:{date_format}}" for day in days]
    order = "".join(filter(str.isalpha, date_format)).lower()
    assert [time.date() for time in parse_dates(*cells, order=order)] == days
    try:
        assert [time.date() for time in parse_dates(*cells)] == days
    except AmbiguousDateError:
        assert "%y" in date_format or all(day.day <= 12 for day in days)


def test_a_column_with_mixed_date_orders_is_rejected():
    with pytest.raises(AmbiguousDateError):
        parse_dates("13/01/2026", "01/13/2026", "01/02/2026")
    with pytest.raises(ValueError, match="in the order dmy"):
        parse_dates("01/13/2026", order="dmy")


@pytest.mark.parametrize(
    "cell",
    [
        "4 Maret 2026, 14:30",
        "4 de marzo de 2026 14:30",
        "Mittwoch, 4. März 2026 14:30",
        "mer. 4 mars 2026 14:30",
        "4 марта 2026 г., 14:30",
        "2026-03-04 22:30:00 CST+0800",
        "4 Mar 2026 10:30 PM CST+08:00",
        "04-MAR-2026 09:30:00 EST-0500",
    ],
)
def test_other_languages_and_named_offsets_parse_to_the_same_timestamp(cell):
    assert parse_dates(cell) == [datetime(2026, 3, 4, 14, 30, tzinfo=UTC)]


def test_the_column_determines_the_language_of_a_month_name():
    assert parse_dates("4 listopada 2026", "4 stycznia 2026")[0].month == 11
    assert parse_dates("4 listopada 2026", "4 siječnja 2026")[0].month == 10


@pytest.mark.parametrize(("order", "year", "day"), [("ymd", 2026, 4), ("dmy", 2004, 26)])
def test_the_date_order_applies_to_a_month_name(order, year, day):
    assert parse_dates("26-Mar-04", order=order) == [datetime(year, 3, day, tzinfo=UTC)]


@pytest.mark.parametrize(
    "cell",
    [
        *"0 0.0 00000000 00/00/0000 0000-00-00T00:00:00.000Z 0001-01-01 -infinity".split(),
        "0000-00-00 00:00:00 +0800",
        "01.01.1970 01:00",
        datetime(1899, 12, 30),
    ],
)
def test_a_zero_date_is_no_date(cell):
    assert DateColumn(list, None).parse_date(cell) is None
