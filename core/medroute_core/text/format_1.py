"""The plain-text conversion of store format 1.

Frozen: stored erasures hold fingerprints of its output. `markup` converts all other text.
"""

import html
import re

_TAG_NAMES = (
    "a|abbr|article|b|big|blockquote|body|br|center|cite|code|dd|del|div|dl|dt|em|figcaption|figure"
    "|font|h[1-6]|head|hr|html|i|iframe|img|ins|label|li|link|mark|meta|o:p|ol|p|pre|s|script"
    "|section|small|span|strike|strong|style|sub|sup|table|tbody|td|tfoot|th|thead|title|tr|u|ul|wbr"
)
# An HTML parser finds a tag in "if a <b and c> d". This matches only known, well-formed tags.
_ATTRIBUTE = (
    r"""\s++(?:[\w:-]++\s*+=\s*+(?:"[^"]*+"|'[^']*+'|[^\s"'<>]++)|allowfullscreen|hidden)"""
)
_TAG = re.compile(
    rf"<(?P<closing>/?)(?P<name>{_TAG_NAMES})(?:{_ATTRIBUTE}){{0,40}}+\s*+/?>"
    "|<!--(?s:(?!<!--).)*?-->|<!doctype html>",
    re.I,
)
_ENTITY = re.compile(r"&(?:[a-zA-Z]\w{1,30}|#\d{1,7}|#[xX][\da-fA-F]{1,6});")
_HIDDEN_TAGS = {"script", "style", "head", "iframe", "s", "strike", "del"}
"""Elements whose content is dropped. Struck-out text is retracted, so it is among them."""
# Private-use characters mark breaks until whitespace is collapsed.
_BLOCK_BREAK = "\ue000"
_LINE_BREAK = "\ue001"
_TAG_REPLACEMENTS = {
    **dict.fromkeys(
        "article blockquote dd div dl dt figcaption figure h1 h2 h3 h4 h5 h6 hr li ol p pre "
        "section table tr ul".split(),
        _BLOCK_BREAK,
    ),
    "br": _LINE_BREAK,
    "td": " ",
    "th": " ",
}
_WHITESPACE_RUN = re.compile(r"[\s\ue000\ue001]+")
_EMOJI = re.compile("emoji|emoticon|smil", re.I)

_FULL_WIDTH_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x3000: 0x20}
_FULL_WIDTH_CHARACTER = re.compile("[\uff01-\uff5e\u3000]")
_FULL_WIDTH_ALPHANUMERICS = re.compile(
    "(?:[０-９Ａ-Ｚａ-ｚ\u3000]|(?<=[\\d０-９])[．／](?=[\\d０-９]))+"
)
_EAST_ASIAN = re.compile("[\u3040-\u30ff\u3400-\u9fff]")
_LINE_END = re.compile(r"\r++\n?")


def to_format_1_text(post: str) -> str:
    if "<" in post:
        post = _strip_tags(post)
    if "&" in post:
        post = _ENTITY.sub(lambda entity: html.unescape(entity[0]), post)
    if "\r" in post:
        post = _LINE_END.sub(lambda end: "\n" if "\n" in end[0] else "\n" * len(end[0]), post)
    if post.isascii():
        return post
    post = post.replace("\xa0", " ")
    if not _FULL_WIDTH_CHARACTER.search(post):
        return post
    if _EAST_ASIAN.search(post):  # Full-width punctuation is correct in Chinese, so it is retained.
        return _FULL_WIDTH_ALPHANUMERICS.sub(lambda match: _to_half_width(match[0]), post)
    return _to_half_width(post)


def _to_half_width(text: str) -> str:
    return text.translate(_FULL_WIDTH_TO_ASCII)


def _strip_tags(post: str) -> str:
    parts: list[str] = []
    hidden_start_by_tag: dict[str, int] = {}
    offset = 0
    for tag in _TAG.finditer(post):
        parts.append(post[offset : tag.start()])
        offset, tag_name = tag.end(), (tag["name"] or "").lower()
        if tag_name in _HIDDEN_TAGS and not tag["closing"]:
            hidden_start_by_tag[tag_name] = len(parts)
        elif tag_name in hidden_start_by_tag:
            del parts[hidden_start_by_tag.pop(tag_name) :]
        elif tag_name == "sup" and not tag["closing"] and parts[-1][-1:].isdigit():
            parts.append("^" * (post[offset : offset + 1] in "-0123456789"))
        elif tag_name == "img" and not _EMOJI.search(tag[0]):
            parts.append(" [image] ")  # A question that depends on an image is never a duplicate.
        else:
            parts.append(_TAG_REPLACEMENTS.get(tag_name, ""))
    if not offset:
        return post
    return _WHITESPACE_RUN.sub(_collapse_whitespace, "".join([*parts, post[offset:]])).strip()


def _collapse_whitespace(match: re.Match[str]) -> str:
    whitespace = match[0]
    break_count = (
        whitespace.count(_LINE_BREAK) or (_BLOCK_BREAK in whitespace) or whitespace.count("\n")
    )
    return "\n" * min(2, break_count) or " "
