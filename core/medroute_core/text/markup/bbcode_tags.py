"""Converts BBCode tags to HTML tags of the same names."""

import html
import re
from collections import defaultdict
from collections.abc import Mapping

import bbcode

_END_TAG = re.compile(r"\[/([a-z][a-z\d]{0,20})\s*\]")
_PHPBB_UID = re.compile(r"\[/[a-z*]++(?::[a-z])?(:[a-z\d]{5,10})\]", re.I)
_UNCLOSED_TAG = re.compile(
    r"\[(?:(?:attachment|color|font|quote|size|url)=|img\]|[biu]\](?<![a-z\d]...)(?=[^\W\d])|hr\])",
    re.I,
)
"""Other unclosed tags are ordinary text, as in "tablet[s]" and "my knee [left]"."""
_STANDALONE_TAGS = {"*": "<li>", "hr": "<hr>", "img": "<img>", "br": "<br>"}
_APOSTROPHE = "\ufdd3"
"""The tokenizer reads the apostrophe in [quote=O'Brien] as an opening quote."""


def convert_bbcode(post: str) -> str:
    if "[" not in post or not ("[/" in post or _UNCLOSED_TAG.search(post)):
        return post
    if uid := _PHPBB_UID.search(post):  # Before 3.2, phpBB stored [b] as [b:1a2b3c4d].
        post = re.sub(rf"(?::[a-z])?{uid[1]}\]", "]", post)
    parser = bbcode.Parser(install_defaults=False)
    parser.recognized_tags = {
        *_END_TAG.findall(post.lower()),
        *_STANDALONE_TAGS,
        *"attachment b i u color font quote size url".split(),
    }
    tokens = parser.tokenize(post.replace("'", _APOSTROPHE))
    parts = [source for *_, source in tokens]
    start_indices: dict[str, list[int]] = defaultdict(list)
    for index, (token_type, name, _, _) in enumerate(tokens):
        if token_type == parser.TOKEN_TAG_START:
            start_indices[name].append(index)
        elif token_type == parser.TOKEN_TAG_END:
            # An HTML <img> has no content, whereas [img] contains the URL.
            tag = {"*": "li", "img": "picture"}.get(name, name)
            parts[index] = f"</{tag}>"
            if start_indices[name]:
                start_index = start_indices[name].pop()
                parts[start_index] = _format_start_tag(tag, tokens[start_index][2])
    for name, indices in start_indices.items():
        for index in indices:
            preceding = tokens[index - 1][3][-1:] if index else ""
            context = preceding + "".join(token[3][:12] for token in tokens[index : index + 2])
            if name in _STANDALONE_TAGS or _UNCLOSED_TAG.match(context, len(preceding)):
                parts[index] = _STANDALONE_TAGS.get(name, "<span>")
            if name == "attachment" and tokens[index][2]:  # MyBB's tag has no content.
                parts[index] = "<attachment></attachment>"
    return "".join(parts).replace(_APOSTROPHE, "'")


def _format_start_tag(tag: str, options: Mapping[str, str]) -> str:
    if tag == "quote" and options:
        return '<quote author="">'
    if tag == "url" and options:
        return f'<url href="{html.escape(options.get("url", ""))}">'
    return f"<{tag}>"
