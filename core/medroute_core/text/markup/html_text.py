"""Extracts the text of HTML and of phpBB's stored XML. Entities are left undecoded."""

import re
from collections import Counter
from html.parser import HTMLParser
from typing import NamedTuple, override

from medroute_core.text.markup.elements import (
    BLOCK_TAGS,
    HTML_TAGS,
    VOID_TAGS,
    find_hidden_classes,
    find_linked_placeholder,
    find_replacement,
)
from medroute_core.text.markup.media import PLACEHOLDERS

# An HTML parser finds a tag in "if a <b and c> d", so every other "<" is escaped before parsing.
_TAG_START = re.compile(
    r"""<(?: (?P<declaration> !-- | !doctype | !\[(?:end)?if | \?xml )
        | /? (?P<name>[a-z][\w:-]*+)
          (?: \s++ (?:allowfullscreen|async|autoplay|controls|hidden|loop|muted|nowrap)\b )*+
          (?: \s*+/?> | \s++[\w:-]++\s*+=(?=\s*+[^\s"'<>][^<>]*+>)
            | (?:\s++[\w:-]++){1,9}? (?: \s*+=\s*+(?P<quote>["']) | (?P<words>\s*+/?>) ) )
        | (?P<truncated>/[a-z]++\d?$) )?""",
    re.IGNORECASE | re.VERBOSE,
)
_END_TAG = re.compile(r"</([a-z][\w:-]*+)\s*+>")
_PHPBB_ROOT = re.compile(r"^<[rt]>|</[rt]>")
# Noncharacters, which `clean_characters` removes from the input, mark breaks and exponents.
_BLOCK_BREAK, _LINE_BREAK, _SUPERSCRIPT = "\ufdd0\ufdd1\ufdd2"
_WHITESPACE_RUN = re.compile(rf"[\s{_BLOCK_BREAK}{_LINE_BREAK}]{{2,}}|[^\S ]|[\ufdd0\ufdd1]")
_EXPONENT = re.compile(rf"(?<=\d){_SUPERSCRIPT}(?=[-−\d])")
_SEPARATOR_BY_TAG = dict.fromkeys(BLOCK_TAGS, _BLOCK_BREAK) | {"td": " ", "th": " "}


class _OpenElement(NamedTuple):
    tag: str
    start_index: int
    replacement: str | None
    linked_placeholder: str | None


class _TextExtractor(HTMLParser):
    CDATA_CONTENT_ELEMENTS = ("script", "style")  # type: ignore[misc]
    RCDATA_CONTENT_ELEMENTS = ()  # type: ignore[misc]

    def __init__(self, is_phpbb: bool) -> None:
        super().__init__()
        self._is_phpbb = is_phpbb
        self._parts: list[str] = []
        self._open_elements: list[_OpenElement] = []
        self._open_counts: Counter[str] = Counter()
        self._hidden_classes: set[str] = set()
        self._last_placeholder_index = -1

    def extract_text(self, markup: str) -> str:
        self.feed(markup)
        if self.rawdata.startswith("<"):  # The tag is truncated, or a quote in it is not closed.
            tag, _, remainder = self.rawdata.partition(">")
            self.reset()
            self.feed(f"{re.sub('["\']', '', tag)}>{remainder}")
        self.close()
        # Unclosed media, and the <s> of "tablet<s>", must not remove the rest of the post.
        for element in self._open_elements:
            if element.replacement == "" and element.tag not in ("s", "head", "script", "style"):
                del self._parts[element.start_index :]
                break
            self._parts[element.start_index] += f" {element.replacement} " * bool(
                element.replacement
            )
        text = _EXPONENT.sub("^", "".join(self._parts)).replace(_SUPERSCRIPT, "")
        return _WHITESPACE_RUN.sub(_collapse_whitespace, text).strip()

    @override
    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        # In phpBB's XML, <s> and <e> contain the BBCode source, and <E> contains an emoticon.
        replacement = (
            ""
            if self._is_phpbb and tag == "e"
            else find_replacement(tag.rpartition(":")[2], attributes, self._hidden_classes)
        )
        placeholder = find_linked_placeholder(attributes) if attributes else None
        self._open_elements.append(_OpenElement(tag, len(self._parts), replacement, placeholder))
        self._open_counts[tag] += 1
        self._parts.append(
            {"br": _LINE_BREAK, "sup": _SUPERSCRIPT}.get(tag) or _SEPARATOR_BY_TAG.get(tag, "")
        )
        if tag in VOID_TAGS and not (self._is_phpbb and tag == "img"):
            self._close_element()

    @override
    def handle_endtag(self, tag: str) -> None:
        if self._open_counts[tag]:
            while self._close_element() != tag:
                pass
        else:
            self._parts.append(_SEPARATOR_BY_TAG.get(tag, ""))

    @override
    def handle_data(self, data: str) -> None:
        if self.cdata_elem == "style":
            self._hidden_classes |= find_hidden_classes(data)
        self._parts.append(data)

    def _close_element(self) -> str:
        tag, start_index, replacement, placeholder = self._open_elements.pop()
        self._open_counts[tag] -= 1
        if replacement is not None:
            del self._parts[start_index:]
            placeholder = replacement
        elif self._last_placeholder_index >= start_index or self._parts[-1].startswith("http"):
            placeholder = None  # The link's content is a thumbnail or the URL itself.
        if placeholder:
            if placeholder in PLACEHOLDERS:
                self._last_placeholder_index = len(self._parts)
            self._parts.append(f" {placeholder} ")
        self._parts.append(_SEPARATOR_BY_TAG.get(tag, ""))
        return tag


def strip_phpbb_xml(post: str) -> str:
    return _strip_tags(post, is_phpbb=True) if _PHPBB_ROOT.search(post) else post


def strip_html(post: str) -> str:
    return _strip_tags(post, is_phpbb=False) if "<" in post else post


def _strip_tags(post: str, is_phpbb: bool) -> str:
    closed_tags = set(_END_TAG.findall(post.lower()))
    # Escaping "&" makes the parser return entities as they are written.
    escaped_post = post.replace("&", "&amp;")
    last_comment_end = escaped_post.rfind("-->")

    def escape_unless_tag(match: re.Match[str]) -> str:
        if name := match["name"]:
            name = name.lower()
            if match["words"]:  # As in "<b and c>", but also in "<div class>".
                is_tag = len(name) > 1 and name in closed_tags
            else:
                is_tag = bool(
                    is_phpbb or name in HTML_TAGS or name in closed_tags or match["quote"]
                )
        else:
            is_tag = bool(match["declaration"] or match["truncated"]) and (
                match[0] != "<!--" or match.end() <= last_comment_end
            )
        return match[0] if is_tag else f"&lt;{match[0][1:]}"

    markup = _TAG_START.sub(escape_unless_tag, escaped_post)
    return _TextExtractor(is_phpbb).extract_text(markup) if "<" in markup else post


def _collapse_whitespace(match: re.Match[str]) -> str:
    whitespace = match[0]
    break_count = (
        whitespace.count(_LINE_BREAK) or (_BLOCK_BREAK in whitespace) or whitespace.count("\n")
    )
    return "\n" * min(2, break_count) or " "
