"""Replaces personal data with placeholders such as [phone], leaving other text unchanged."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from pydantic import BaseModel

from medroute_core.privacy.contacts import find_contacts, normalize_contact
from medroute_core.privacy.identifiers import find_identifiers
from medroute_core.privacy.spans import PersonalDataSpan
from medroute_core.text.characters import FULL_WIDTH_TO_ASCII, is_chinese
from medroute_core.text.greetings import remove_greetings
from medroute_core.text.patterns import build_alternation
from medroute_core.text.word_frequency import get_zipf_frequency

# Maps one character to one, so that offsets in the normalized text apply to the original.
_TO_ASCII = FULL_WIDTH_TO_ASCII | str.maketrans("\xa0‐‑–—−’İ", " -----'I")
_MAX_PROPAGATED_NAMES = 100
_MAX_PROPAGATED_NAME_ZIPF = 4.5
"""A more frequent word, such as "Will", is a name only where the tagger finds it."""
_CLAUSE_BOUNDARY = re.compile(r"(?<![Dd]r)[.]|[,!?;\n，。！？；]")
_NAMING_PHRASE = re.compile(r"(?:\bname is|\bdr\.?|叫|姓名[:：]?) ?$", re.I)
UNCERTAIN_PLACEHOLDER = re.compile(r"\[(?:(name)|address|date)\]")
_FULL_NAME = re.compile(r"(?:[A-Z][a-z]+ )+[A-Z][a-z]+")
_CLAUSE_CONTEXT_CHARACTERS = 60


class MaskedText(NamedTuple):
    text: str
    is_certain: bool
    """False if a masked word could be a clinical fact, as in "I am [name], can I fly?"."""


class Masker(BaseModel, frozen=True):
    enabled: bool = True
    own_contacts: tuple[str, ...] = ()
    """The forum's phone numbers and e-mail addresses, which are not masked."""

    def mask_text(self, text: str) -> str:
        return self.mask_texts([text])[0].text

    def mask_texts(self, texts: Sequence[str]) -> list[MaskedText]:
        return list(map(apply_spans, texts, self.find_spans(texts), strict=True))

    def find_spans(self, texts: Sequence[str]) -> list[list[PersonalDataSpan]]:
        """Return the spans of each text. A name in one of `texts` is found in all of them."""
        if not self.enabled:
            return [[] for _ in texts]
        # Imported lazily: commands that only read a manifest need no ONNX Runtime.
        from medroute_core.privacy.tagger import find_names_and_addresses

        texts = [text if text.isascii() else text.translate(_TO_ASCII) for text in texts]
        pattern_spans = [
            _merge_spans([*find_contacts(text, self._allowed_contacts), *find_identifiers(text)])
            for text in texts
        ]
        texts = list(map(_blank_spans, texts, pattern_spans, strict=True))
        tagged_spans = [list(find_names_and_addresses(text)) for text in texts]
        names = {
            word
            for text, spans in zip(texts, tagged_spans, strict=True)
            for start, end, kind in spans
            if kind == "name"
            for word in text[start:end].split()
        }
        propagated_names = list(filter(_is_rare_word, sorted(names)[:_MAX_PROPAGATED_NAMES]))
        return [
            _merge_spans([*spans, *tagged, *_find_name_occurrences(propagated_names, text)])
            for text, spans, tagged in zip(texts, pattern_spans, tagged_spans, strict=True)
        ]

    @cached_property
    def _allowed_contacts(self) -> frozenset[str]:
        return frozenset(
            normalize_contact(contact.translate(_TO_ASCII)) for contact in self.own_contacts
        )


def _find_name_occurrences(names: Sequence[str], text: str) -> Iterable[PersonalDataSpan]:
    alternation = build_alternation(name for name in names if name in text)
    if not alternation:
        return ()
    # An eponymous disease can have the same name as the patient.
    pattern = rf"(?<![A-Za-z])(?:{alternation})(?![A-Za-z]|(?:'s)? (?:disease|syndrome|palsy))"
    return (PersonalDataSpan(*match.span(), "name") for match in re.finditer(pattern, text))


def _is_rare_word(word: str) -> bool:
    is_long_enough = len(word) > (1 if is_chinese(word) else 2)
    return is_long_enough and get_zipf_frequency(word.lower()) < _MAX_PROPAGATED_NAME_ZIPF


def _blank_spans(text: str, spans: list[PersonalDataSpan]) -> str:
    """Hide what the patterns have found from the tagger, which would extend it, keeping offsets."""
    parts, offset = [], 0
    for start, end, _ in spans:
        parts += [text[offset:start], "0".ljust(end - start)]
        offset = end
    return "".join([*parts, text[offset:]])


def _merge_spans(spans: list[PersonalDataSpan]) -> list[PersonalDataSpan]:
    """Return sorted, disjoint spans. An overlap takes the kind of the span that starts first."""
    merged: list[PersonalDataSpan] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(span.end, merged[-1].end))
        else:
            merged.append(span)
    return merged


def apply_spans(text: str, spans: Sequence[PersonalDataSpan]) -> MaskedText:
    parts, offset = [], 0
    for start, end, kind in spans:
        parts += [text[offset:start], f"[{kind}]"]
        offset = end
    placeholders = (
        PersonalDataSpan(*match.span(), "name" if match[1] else "address")
        for match in UNCERTAIN_PLACEHOLDER.finditer(text)  # The text may be masked already.
    )
    is_certain = all(_is_certain(text, span) for span in (*spans, *placeholders))
    return MaskedText("".join([*parts, text[offset:]]), is_certain)


def _is_certain(text: str, span: PersonalDataSpan) -> bool:
    """The tagger can mistake a clinical word for a name, and a birth date gives an age."""
    start, end, kind = span
    if kind not in ("name", "address", "date"):
        return True
    if kind == "name" and _FULL_NAME.fullmatch(text, start, end):
        return True
    before = _CLAUSE_BOUNDARY.split(text[max(0, start - _CLAUSE_CONTEXT_CHARACTERS) : start])[-1]
    after = _CLAUSE_BOUNDARY.split(text[end : end + _CLAUSE_CONTEXT_CHARACTERS])[0]
    is_introduced = _NAMING_PHRASE.search(before)
    return kind == "name" and bool(is_introduced or not remove_greetings(f"{before} {after}"))
