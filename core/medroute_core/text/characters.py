"""Character classes that several parsers share, and character normalization."""

import re
import unicodedata

HAN_RANGE = "\u3400-\u9fff"
WORD_PATTERN = re.compile(rf"[^\W\d_{HAN_RANGE}]+(?:'[a-z]+)?|\d+(?:\.\d+)?|[{HAN_RANGE}]+")
"""A word, a number, or a run of Chinese characters."""

FULL_WIDTH_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x3000: 0x20}

_INVISIBLE_RANGES = (
    "\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    "\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufdd0-\ufdef\ufe00-\ufe0f"
    "\ufeff\uffa0\ufff0-\ufffb\ufffe\uffff\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    "\U000e0000-\U000e0fff"
)
"""Control characters, lone surrogates, noncharacters and Unicode's default-ignorable characters."""
_SPACE_RANGES = "\xa0\u1680\u2000-\u200a\u202f\u205f\u2800\u3000"
_LINE_END_RANGES = "\v\f\x85\u2028\u2029"
_IRREGULAR_CHARACTER = re.compile(
    f"[{_INVISIBLE_RANGES}{_SPACE_RANGES}{_LINE_END_RANGES}\r\u200c\u200d\u0335\u0336]"
)
_REPLACEMENTS = [
    (re.compile(f"[{_INVISIBLE_RANGES}]"), ""),
    # A joiner is part of the spelling after a letter of an Arabic or Indic script.
    (re.compile("(?:(?<![\u0620-\u0dff])|(?<=\\d))[\u200c\u200d]+"), ""),
    (re.compile(f"[{_SPACE_RANGES}]"), " "),
    (re.compile(f"[{_LINE_END_RANGES}]"), "\n"),
    # Text that is struck out with combining strokes.
    (re.compile("(?:(?<!\\S)(?:.?[\u0335\u0336])++ ?)|.?[\u0335\u0336]"), ""),
]
_CARRIAGE_RETURNS = re.compile(r"\r++\n?")
_FULL_WIDTH_CHARACTER = re.compile("[\uff01-\uff5e]")
_FULL_WIDTH_ALPHANUMERICS = re.compile(r"(?:[０-９Ａ-Ｚａ-ｚ]|(?<=\d)[．／](?=\d))+")
_EAST_ASIAN = re.compile(f"[\u3040-\u30ff{HAN_RANGE}]")
_VARIATION_SELECTORS = "\ufe0e\ufe0f"
_QUOTES = str.maketrans("‘’`´“”", "''''\"\"")


def is_chinese(word: str) -> bool:
    return HAN_RANGE[0] <= word[0] <= HAN_RANGE[-1]


def to_half_width(text: str) -> str:
    return text if text.isascii() else text.translate(FULL_WIDTH_TO_ASCII)


def clean_characters(text: str) -> str:
    """Remove invisible characters, and normalize spaces, line ends, accents and widths."""
    if _IRREGULAR_CHARACTER.search(text):
        for pattern, replacement in _REPLACEMENTS:
            text = pattern.sub(replacement, text)
        text = _CARRIAGE_RETURNS.sub(
            lambda end: "\n" * (1 if "\n" in end[0] else len(end[0])), text
        )
    if text.isascii():
        return text
    if _FULL_WIDTH_CHARACTER.search(text):
        # Full-width punctuation is correct in Chinese, so it is retained.
        pattern = _FULL_WIDTH_ALPHANUMERICS if _EAST_ASIAN.search(text) else _FULL_WIDTH_CHARACTER
        text = pattern.sub(lambda match: to_half_width(match[0]), text)
    return unicodedata.normalize("NFC", text)


def normalize_characters(text: str) -> str:
    """Remove invisible characters, and replace typographic quotes with ASCII ones."""
    text = text.translate(_QUOTES)
    if text.isascii():
        return text
    return "".join(
        character
        for character in text
        if unicodedata.category(character) != "Cf" and character not in _VARIATION_SELECTORS
    )
