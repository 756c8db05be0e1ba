"""Parses doses, measurements, durations and ages, and tests them for equivalence."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from medroute_core.text.characters import HAN_RANGE
from medroute_core.text.numerals import NUMBER_PATTERN, NUMBER_WORDS, parse_number
from medroute_core.text.patterns import build_alternation

TIME, AGE = "time", "age"
YEAR = 365.0
_MONTH = YEAR / 12

# For each dimension, each unit's conversion factor and names.
_DIMENSIONS: dict[str, dict[float, str]] = {
    "mass": {
        1e-9: "ng nanogram 纳克",
        1e-6: "mcg ug μg microgram 微克",
        1e-3: "mg milligram 毫克",
        1: "g gm gram 克",
        28.35: "oz ounce",
        50: "两",
        453.6: "lb pound 磅",
        500: "斤",
        1000: "kg kilo kilogram 公斤 千克",
        6350: "stone",
    },
    "volume": {
        1: "ml cc milliliter millilitre 毫升",
        5: "tsp teaspoon",
        15: "tbsp tablespoon",
        100: "dl",
        1000: "l liter litre 升",
    },
    "length": {
        1: "mm millimeter millimetre 毫米",
        10: "cm centimeter centimetre 厘米 公分",
        25.4: "inch inche",
        304.8: "ft",
        1000: "meter metre 米",
    },
    "moles": {1e-12: "pmol", 1e-9: "nmol", 1e-6: "umol μmol 微摩尔", 1e-3: "mmol 毫摩尔"},
    TIME: {
        1 / 86400: "sec second 秒",
        1 / 1440: "min minute 分钟",
        1 / 24: "h hr hour 小时 钟头",
        1: "day night 天 日",
        7: "w wk week 周 星期 礼拜",
        _MONTH: "mo mth month 月",
        YEAR: "yr year 年",
    },
    AGE: {YEAR: "yo y/o y-o y.o 岁 周岁"},
    "units": {1e-3: "miu", 1: "iu unit 单位 国际单位"},
    "pieces": {1: "tablet tab pill capsule 片 粒 颗 丸"},
    "times": {1: "x time 次 遍"},
    "drops": {1: "drop 滴"},
    "percent": {1: "% percent"},
    "degrees": {1: "°c °f ° c f celsius fahrenheit degree 度 摄氏度"},
    "pressure": {1: "mmhg"},
    "pulse": {1: "bpm"},
    **{name: {1: name} for name in "袋包支瓶杯勺喷针级期类型个"},
}
_UNITS = {
    name: (dimension, factor)
    for dimension, names_by_factor in _DIMENSIONS.items()
    for factor, names in names_by_factor.items()
    for name in names.split()
}
_PHRASES = {
    "once": "1 time",
    "twice": "2 times",
    "thrice": "3 times",
    "hourly": "1 hour",
    "daily": "1 day",
    "nightly": "1 day",
    "everyday": "1 day",
    "weekly": "1 week",
    "monthly": "1 month",
    "yearly": "1 year",
    "every other day": "2 days",
    "a fortnight": "2 weeks",
    "overnight": "8 hours",
    "last night": "12 hours",
    "yesterday": "1 day",
    "昨晚": "12 hours",
    "昨天": "1 day",
    "前天": "2 days",
    "隔天": "2 days",
    "上周": "1 week",
    "上个月": "1 month",
    "去年": "1 year",
    "多年": "5 years",
}
_IMPLICIT_COUNTS = {
    **dict.fromkeys(["a", "an", "per", "each", "every", "last", "每", "/"], 1),
    **dict.fromkeys(["a couple of", "a couple", "couple of"], 2),
    **dict.fromkeys(["a few", "few", "several", "for", "好几"], 3),
}

_UNIT = rf"(?:{build_alternation(_UNITS)})"
_UNIT_END = r"s?(?:(?<![a-z])|(?![a-z]))"
_TIME_UNIT = build_alternation(
    [name for name, unit in _UNITS.items() if unit[0] == TIME and name != "second"]
)
_QUANTITY = re.compile(
    rf"""
    (?: (?P<minus>(?<![\da-z])-(?=\d))? (?P<first>{NUMBER_PATTERN})
        (?: \s? (?:-|–|~|/|to\ |or\ |over\ |到|至|(?<=[一两二三四五六七八])(?=[两三四五六七八九]))
            \s? (?P<last>{NUMBER_PATTERN}) )?
        (?P<half>\ and\ a\ half|个半)? (?:\ of)? (?:\ an?(?=\ ))?
      | (?P<vague>{build_alternation(_IMPLICIT_COUNTS)}) (?=\ ?个?(?:{_TIME_UNIT}){_UNIT_END}) )
    (?: [\ -]? 个?多? (?P<unit>{_UNIT}){_UNIT_END} (?:\ ?/\ ?(?P<per>[md]?l|kg){_UNIT_END})?
        (?P<more>半|\ and\ a\ half|(?<=[度米])[一二三四五六七八九\d](?![\d十]))?
        (?P<old>[\ -]olds?\b|\ of\ age|大的|龄)? )?
    """,
    re.X,
)
_PHRASE = re.compile(rf"(?:{build_alternation(_PHRASES)})(?:(?<![a-z])|(?![a-z]))")
_FIRST_WORDS = {name.split()[0] for name in (*NUMBER_WORDS, *_PHRASES, *_IMPLICIT_COUNTS)}
_QUANTITY_START = re.compile(
    rf"(?:{build_alternation(_FIRST_WORDS)})(?:(?:{_TIME_UNIT})s?)?|[\d.-]+"
)
_ONCE_AS_CONJUNCTION = re.compile(r"once (?:i|you|s?he|it|we|they|the|my)\b")
_AGE_PREFIX = re.compile(
    r"(?:\b(?:i[ ']?a?m|s?he[ ']?i?s|who is|aged?|age of|^at|turn(?:ed|ing)"
    r"|(?:fe)?male|(?:wo)?man(?: of)?"
    r"|(?:son|daughter|mother|father|mom|mum|dad|wife|husband|sister|brother|child) is)"
    r"|今年|年龄|男|女)[ ,:]*(?:only |now |almost |an? )?$"
)
_AGE_AND_SEX = re.compile(r"([1-8]\d) ?[mf]\b")
_TOKEN = re.compile(rf"[^\W\d_{HAN_RANGE}]+|\d+|\S")
# A month is 4 weeks or 30 days, and a pound is 0.45 kg.
_TIME_CONVERSION_TOLERANCE, _CONVERSION_TOLERANCE = 0.09, 0.02


@dataclass(frozen=True)
class Quantity:
    numbers: tuple[float, float]
    """The bounds of a range, the two values of a blood pressure, or a single number repeated."""
    dimension: str = ""
    unit: float = 1

    @property
    def values(self) -> list[float]:
        return [number * self.unit for number in self.numbers]

    def is_equivalent(self, other: Quantity) -> bool:
        """Return whether the two are the same value, up to a conversion between units."""
        dimensions = {self.dimension, other.dimension}
        if "" in dimensions:
            return self.numbers == other.numbers
        is_time = dimensions <= {AGE, TIME}
        tolerance = _TIME_CONVERSION_TOLERANCE if is_time else _CONVERSION_TOLERANCE
        return (is_time or len(dimensions) == 1) and all(
            math.isclose(first, second, rel_tol=1e-9 if self.unit == other.unit else tolerance)
            for first, second in zip(self.values, other.values, strict=True)
        )


def iter_quantities(text: str) -> Iterator[tuple[Quantity, int, int]]:
    """Yield each quantity in the lowercase `text`, with its start and end offsets."""
    end = 0
    for token in _TOKEN.finditer(text):
        start, word = token.start(), token[0]
        if start < end or (word.isascii() and not _QUANTITY_START.fullmatch(word)):
            continue
        if (parsed := _parse_quantity(text, start)) and parsed[1] >= token.end():
            quantity, end = parsed
            # Without a unit, a number word is mostly grammar: "which one", 一直 (always).
            if quantity.dimension or any(map(str.isdigit, text[start:end])):
                yield quantity, start, end


def _parse_quantity(text: str, start: int) -> tuple[Quantity, int] | None:
    """Return the quantity at offset `start` of the lowercase `text`, and its end offset."""
    if (phrase := _PHRASE.match(text, start)) and not _ONCE_AS_CONJUNCTION.match(text, start):
        parsed_phrase = _parse_quantity(_PHRASES[phrase[0]], 0)
        return parsed_phrase and (parsed_phrase[0], phrase.end())
    if age_match := _AGE_AND_SEX.match(text, start):
        return Quantity((float(age_match[1]),) * 2, AGE, YEAR), age_match.end(1)
    match = _QUANTITY.match(text, start)
    if not match:
        return None
    first = _IMPLICIT_COUNTS[match["vague"]] if match["vague"] else parse_number(match["first"])
    first *= -1 if match["minus"] else 1
    last = parse_number(match["last"]) if match["last"] else first
    fraction_text = match["half"] or match["more"] or "0"
    fraction = 0.5 if fraction_text.endswith(("half", "半")) else parse_number(fraction_text) / 10
    numbers = (first + fraction, last + fraction)

    if match["unit"]:
        dimension, factor = _UNITS[match["unit"]]
        if match["per"]:
            denominator_dimension, denominator_factor = _UNITS[match["per"]]
            dimension, factor = f"{dimension}/{denominator_dimension}", factor / denominator_factor
        dimension = AGE if match["old"] and dimension == TIME else dimension
        return Quantity(numbers, dimension, factor), match.end()
    end = match.end("last" if match["last"] else "first")
    if first == last < 110 and _AGE_PREFIX.search(text[max(0, start - 24) : start]):
        return Quantity(numbers, AGE, YEAR), end
    return Quantity(numbers), end
