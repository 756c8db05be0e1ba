"""Matches a query against a list of urgent signs."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from medroute_core.errors import SetupError
from medroute_core.text.normalization import normalize_text

DEFAULT_SIGNS_PATH = Path(__file__).with_name("urgent_signs.txt")

_SENTENCE_END = re.compile(r"[!?。]|\.(?!\d)")
_LIST_SEPARATOR = re.compile("[,;、]")
_APOSTROPHE = re.compile("['’`]")


class UrgentSigns:
    def __init__(self, signs: Sequence[Sequence[re.Pattern[str]]]) -> None:
        """A sign matches if all of its patterns occur in one sentence."""
        self._signs = signs

    @classmethod
    def from_file(cls, path: Path | None = None) -> Self:
        path = path or DEFAULT_SIGNS_PATH
        try:
            lines = path.read_text(encoding="utf-8-sig").splitlines()
        except UnicodeDecodeError:
            raise SetupError(f"{path}: the text is not UTF-8; save the file as UTF-8") from None
        except OSError as error:
            raise SetupError(f"{path}: can't read the urgent signs ({error.strerror})") from None
        signs = []
        for line_number, line in enumerate(lines, 1):
            if sign := _normalize_phrase(line).partition("#")[0]:
                location = f"{path}, line {line_number}"
                if _LIST_SEPARATOR.search(sign):
                    raise SetupError(f"{location}: give each sign a line, with no comma")
                parts = [[word.strip() for word in part.split("|")] for part in sign.split("+")]
                if not all(map(all, parts)):
                    raise SetupError(f"{location}: a + or | has no word beside it")
                signs.append([_compile_prefix_pattern(words) for words in parts])
        if not signs:
            raise SetupError(f"{path}: lists no urgent sign")
        return cls(signs)

    def matches_text(self, question: str) -> bool:
        text = _normalize_phrase(question)
        candidates = [sign for sign in self._signs if sign[0].search(text)]
        return any(
            len(sign) == 1 or all(part.search(sentence) for part in sign)
            for sign in candidates
            for sentence in _SENTENCE_END.split(text)
        )


def _normalize_phrase(text: str) -> str:
    return _APOSTROPHE.sub("", normalize_text(text))


def _compile_prefix_pattern(words: Sequence[str]) -> re.Pattern[str]:
    """The boundary check follows each word, so that a search can skip to its first letter."""
    patterns = (
        f"{word}(?<![a-z]{word})" if word[0].isascii() else word for word in map(re.escape, words)
    )
    return re.compile("|".join(patterns))
