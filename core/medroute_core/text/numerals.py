"""Parses numbers written in digits, English words or Chinese numerals."""

import re
from itertools import count

from medroute_core.text.patterns import build_alternation

_ONES = "zero one two three four five six seven eight nine".split()
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_WORD_VALUES = {
    **dict(zip(_ONES + _TEENS, count())),
    **dict(zip(_TENS, count(20, 10))),
    **dict(zip("零一二三四五六七八九", count())),
    "两": 2,
}
_SCALES = {"hundred": 100, "thousand": 1000, "十": 10, "百": 100, "千": 1000, "万": 10_000}
_FRACTIONS = {
    **dict.fromkeys(["half", "半", "1/2", "二分之一"], 1 / 2),
    **dict.fromkeys(["quarter", "1/4", "四分之一"], 1 / 4),
    **dict.fromkeys(["1/3", "三分之一"], 1 / 3),
    **dict.fromkeys(["3/4", "四分之三"], 3 / 4),
}

_BELOW_100 = (
    rf"(?:{build_alternation(_TENS)})(?:[ -](?:{build_alternation(_ONES)}))?"
    rf"|{build_alternation(_ONES + _TEENS)}"
)
_ENGLISH_NUMBER = (
    rf"(?:{_BELOW_100})(?: (?:hundred|thousand)(?: (?:and )?(?:{_BELOW_100}))?){{0,2}}(?![a-z])"
)
_DIGIT = "[零一二三四五六七八九]"
_CHINESE_NUMBER = (
    rf"(?:(?:[两一二三四五六七八九]?十|[两一二三四五六七八九][百千万]零?){{1,4}}{_DIGIT}?|{_DIGIT}|两)"
    rf"(?:点{_DIGIT}{{1,3}})?"
)
_ARABIC_NUMBER = r"\d{1,3}(?:,\d{3}){1,3}(?!\d)|\d{1,12}(?:[.,]\d{1,6})?|(?<![a-z.])\.\d{1,6}"
_FRACTION = rf"(?:{'|'.join(_FRACTIONS)})(?![\da-z])"
NUMBER_PATTERN = rf"(?:{_FRACTION}|{_ARABIC_NUMBER}|{_ENGLISH_NUMBER}|{_CHINESE_NUMBER})"
NUMBER_WORDS = (*_WORD_VALUES, *_FRACTIONS)


def parse_number(number: str) -> float:
    """Return the value of `number`, which must be lowercase and match `NUMBER_PATTERN`."""
    if number in _FRACTIONS:
        return _FRACTIONS[number]
    if number[-1].isdecimal():
        has_grouping = re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", number) or number.count(",") > 1
        return float(number.replace(",", "" if has_grouping else "."))
    integer_part, _, decimal_part = number.partition("点")
    total, pending, scale = 0, 0, 0
    for word in re.findall(r"[a-z]+|\w", integer_part):
        if word in _SCALES:
            scale = _SCALES[word]
            if 0 < total < scale:
                total = (total + pending) * scale
            else:
                total += (pending or 1) * scale
            pending = 0
        else:
            pending += _WORD_VALUES.get(word, 0)
    if len(integer_part) > 2 and integer_part[-2] in _SCALES:  # 一百二 is 120.
        pending *= scale // 10
    decimal_digits = "".join(str(_WORD_VALUES[digit]) for digit in decimal_part)
    return total + pending + float(f"0.{decimal_digits}")
