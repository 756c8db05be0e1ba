"""Converts a post in any forum's markup to its visible text."""

import html
import re

from medroute_core.text.characters import clean_characters
from medroute_core.text.markup.bbcode_tags import convert_bbcode
from medroute_core.text.markup.escapes import decode_escapes
from medroute_core.text.markup.html_text import strip_html, strip_phpbb_xml
from medroute_core.text.markup.markdown import convert_markdown
from medroute_core.text.markup.media import replace_data_uris

_MARKUP_CHARACTER = re.compile(r"[<>\[&*_~`#\\]")
_ENTITY = re.compile(r"&(?:[a-zA-Z]\w{1,30}|#\d{1,7}|#[xX][\da-fA-F]{1,6});")


def to_plain_text(post: str) -> str:
    """Remove markup, struck-out text and quoted posts, and replace media with placeholders."""
    post = replace_data_uris(clean_characters(post))
    if not _MARKUP_CHARACTER.search(post):
        return post
    # Entities are decoded last, so that no stage parses escaped text as markup.
    text = strip_phpbb_xml(decode_escapes(post))
    text = strip_html(convert_markdown(convert_bbcode(text)))
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return post if text == post else replace_data_uris(clean_characters(text))
