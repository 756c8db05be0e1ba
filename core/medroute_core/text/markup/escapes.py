"""Decodes a post that an exporter has serialized as a JSON string or escaped as HTML."""

import html
import json
import re

_MAX_ENCODING_DEPTH = 3
_JSON_ESCAPES = re.compile(r'(?:\\(?:u[\da-fA-F]{4}|["\\/bfnrt]))++')
_JSON_MARKUP = re.compile(r'\\u003[cC]|[<\[]\\++/|<\w++ [\w-]++=\\++"')
_ESCAPED_TAG = re.compile(r"&(?:amp;)?lt;(?:/[a-z]++\d?&|br ?/?&|img [a-z]++=)")


def decode_escapes(post: str) -> str:
    for _ in range(_MAX_ENCODING_DEPTH):
        if _is_json_string(stripped := post.strip()):
            post = _decode_json_escapes(stripped[1:-1])
        elif _JSON_MARKUP.search(post):
            post = _decode_json_escapes(post)
        elif "<" not in post and _ESCAPED_TAG.search(post):
            post = html.unescape(post)
        else:
            break
    return post


def _is_json_string(post: str) -> bool:
    """A quotation with neither an escape nor a tag is ordinary text."""
    if not post[:1] == post[-1:] == '"':
        return False
    unescaped_text, escape_count = _JSON_ESCAPES.subn("", post[1:-1])
    return {'"', "\\"}.isdisjoint(unescaped_text) and bool(escape_count or "</" in post)


def _decode_json_escapes(text: str) -> str:
    """Decode each run separately, because a truncated or unquoted string is not valid JSON."""
    return _JSON_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)
