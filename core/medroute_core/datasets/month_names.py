"""Translates dates with month names in other languages to English."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from typing import Any

_SAMPLE_SIZE = 60
_MAX_SCANNED_CELLS = 10_000
_MAX_DATE_CHARACTERS = 60
_DIGITS = re.compile(r"\d")
_DAY_AND_YEAR = re.compile(r"\d\D+\d")


class DateTranslator:
    """Prefers the language of the whole column: "listopada" is another month in Croatian."""

    def __init__(self, column: Iterable[str]) -> None:
        # dateparser is slow to import, and most exports have numeric dates.
        from dateparser.conf import settings
        from dateparser.languages.loader import default_loader

        self._settings = settings
        shapes = dict.fromkeys(filter(None, map(_get_shape, islice(column, _MAX_SCANNED_CELLS))))
        sample = list(shapes)[:_SAMPLE_SIZE]
        match_counts = {
            locale: sum(self._is_applicable(locale, shape) for shape in sample)
            for locale in default_loader.get_locales()  # In order of their use on the web.
        }
        self._locales = sorted(
            filter(match_counts.get, match_counts), key=lambda locale: -match_counts[locale]
        )
        self._find_locale = lru_cache(4096)(self._find_applicable_locale)

    def translate_date(self, text: str) -> str:
        if not (shape := _get_shape(text)) or not (locale := self._find_locale(shape)):
            raise ValueError
        # Russian, among others, has the word for "year" after the number.
        return re.sub(r"year\.?", "", locale.translate(text, settings=self._settings))

    def _find_applicable_locale(self, shape: str) -> Any:
        return next(
            (locale for locale in self._locales if self._is_applicable(locale, shape)), None
        )

    def _is_applicable(self, locale: Any, shape: str) -> bool:
        return bool(locale.is_applicable(shape, settings=self._settings))


def _get_shape(text: str) -> str | None:
    """Return `text` with each digit replaced by 1, or None if it can't be a textual date."""
    is_candidate = len(text) <= _MAX_DATE_CHARACTERS and _DAY_AND_YEAR.search(text)
    return _DIGITS.sub("1", text) if is_candidate and re.search(r"[^\W\dTZ]", text) else None
