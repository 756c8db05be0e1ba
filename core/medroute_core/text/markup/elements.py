"""The meaning of HTML elements, including those of phpBB's XML and of converted BBCode."""

import re
from collections.abc import Mapping, Set

from medroute_core.text.markup.media import ATTACHMENT, IMAGE, VIDEO, find_url_placeholder

type Attributes = Mapping[str, str]

VOID_TAGS = frozenset(
    "area base br col embed hr img input link meta param source track wbr".split()
)
BLOCK_TAGS = frozenset(
    "address article aside blockquote caption center dd details div dl dt figcaption figure footer "
    "h1 h2 h3 h4 h5 h6 header hr li list main nav ol p pre quote section spoiler summary table tr "
    "ul".split()
)
_HIDDEN_TAGS = frozenset("del head s script strike strikethrough style template xml".split())
_PLACEHOLDER_BY_TAG = {
    **dict.fromkeys("canvas gallery image imagedata img picture svg thumb".split(), IMAGE),
    **dict.fromkeys(
        "bbvideo dailymotion embed facebook flash iframe instagram media tiktok video vimeo "
        "youtube yt".split(),
        VIDEO,
    ),
    **dict.fromkeys("attach attachimg attachment audio file object upload".split(), ATTACHMENT),
}
HTML_TAGS = (VOID_TAGS | BLOCK_TAGS).difference(
    "address area base details list main quote source spoiler summary track".split()
) | frozenset(
    "a abbr audio b big body cite code del em font head html i iframe ins kbd label mark o:p s "
    "script small span strike strong style sub sup svg tbody td tfoot th thead title u "
    "video".split()
)
"""The names that denote a tag even if it has no attributes and is never closed."""

_REPLACEMENT_BY_CLASS = {
    "lightbox-wrapper": IMAGE,
    **dict.fromkeys(
        "lazy-video-container lazyyt video-container video-placeholder-container".split(), VIDEO
    ),
    **dict.fromkeys(["attachment", "inline-attachment"], ATTACHMENT),
}
_STRUCK_CLASS = re.compile(r"(?:.*[_-])?(?:strike(?:-?through|out)?|line-?through)|bbcode-s")
_ICON_CLASS = re.compile(r"emoji|emoticon|smilie|smiley|avatar|\bicon\b")
_ICON_URL = re.compile(r"(?:^|/)(?:\{smilies_path\}|emojis?|emoticons|smilies|smileys)/", re.I)
_HIDDEN_STYLE = re.compile(r"line-through|display\s*:\s*none", re.I)
_QUOTE_CLASSES = frozenset(
    "bbcodeblock--quote bbcode_quote gmail_quote ipsquote mycode_quote".split()
)
_QUOTE_ATTRIBUTES = frozenset("author data-author data-quote data-username post_id".split())
_CLASS_SELECTOR = re.compile(r"\.([\w-]++)\s*+(?:,|$)")


def find_replacement(tag: str, attributes: Attributes, hidden_classes: Set[str]) -> str | None:
    """Return the text that replaces an element and its content, or None to keep the content."""
    if tag in _HIDDEN_TAGS:
        return ""
    if not attributes:
        return _PLACEHOLDER_BY_TAG.get(tag)
    classes = attributes.get("class", "").lower().split()
    if tag in ("img", "svg") and _is_icon(attributes):
        return ""
    if tag in _PLACEHOLDER_BY_TAG:
        url = attributes.get("src") or attributes.get("data", "")
        return find_url_placeholder(url) or _PLACEHOLDER_BY_TAG[tag]
    if placeholder := next(filter(None, map(_REPLACEMENT_BY_CLASS.get, classes)), None):
        return placeholder
    if "onebox" in classes and tag == "aside":  # Discourse's preview of a linked page.
        return attributes.get("data-onebox-src") or ATTACHMENT
    is_hidden = (
        "hidden" in attributes
        or _HIDDEN_STYLE.search(attributes.get("style", ""))
        or any(name in hidden_classes or _STRUCK_CLASS.fullmatch(name) for name in classes)
    )
    return "" if is_hidden or _is_quoted_post(tag, attributes, classes) else None


def find_linked_placeholder(attributes: Attributes) -> str | None:
    """Return the placeholder for an element's link target or background image."""
    if "url(" in attributes.get("style", ""):
        return IMAGE
    url = attributes.get("href") or attributes.get("url")
    return find_url_placeholder(url) if url else None


def find_hidden_classes(style_sheet: str) -> set[str]:
    """Return the classes that `style_sheet` strikes out or hides, as word processors write it."""
    rules = (rule.partition("{") for rule in style_sheet.lower().split("}"))
    return {
        name
        for selectors, _, declarations in rules
        if _HIDDEN_STYLE.search(declarations)
        for name in _CLASS_SELECTOR.findall(selectors)
    }


def _is_icon(attributes: Attributes) -> bool:
    return bool(
        attributes.get("aria-hidden") == "true"
        or _ICON_CLASS.search(attributes.get("class", "").lower())
        or _ICON_URL.search(attributes.get("src", ""))
    )


def _is_quoted_post(tag: str, attributes: Attributes, classes: list[str]) -> bool:
    """An unattributed quotation may be the author's own content, such as a lab report."""
    if tag == "aside" and "quote" in classes:
        return True
    has_author = tag in ("blockquote", "quote") and not _QUOTE_ATTRIBUTES.isdisjoint(attributes)
    return has_author or not _QUOTE_CLASSES.isdisjoint(classes)
