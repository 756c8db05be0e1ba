"""Converts Markdown to HTML. List markers are left, because "+" and "-" can be test results."""

import html
import re
from collections.abc import Iterable, Iterator
from typing import override

from markdown_it import MarkdownIt
from markdown_it.token import Token

from medroute_core.text.characters import HAN_RANGE

_POSSIBLE_MARKDOWN = re.compile(r"[*`]|~~|(?<![^\W_])_|\][(:]|^ *+[#>]|\\[_\[#.-]", re.M)
_LINK_TARGET = re.compile(r"^(?:[a-z]+:|[/\[#]|www\.)|\.[a-z]{2,4}\d?(?:$|[/?])", re.I)
_NUMERAL = r"[\d一二两三四五六七八九十百半]"
# CommonMark finds markup in "5*3*2", "3~~5天" and "> 100 bpm". Such literals are masked.
_LITERAL_OR_MARKUP = re.compile(
    rf"""(?P<markup>
        (?: (?<![^\s(\[>*_]) | (?<=[{HAN_RANGE}，：:])(?<!{_NUMERAL}.)(?<!{_NUMERAL}..)
            (?<!{_NUMERAL})(?=~~(?:\d|{_NUMERAL}+[次片粒颗袋天周克毫])) )
            ~~ (?:[^~\n]|(?<!\n)\n|~(?!~)){{1,1000}}+ ~~(?!~)
        | ^(?:>[ ]?){{1,5}}+ (?= [A-Z][a-z ] | [{HAN_RANGE}*] | [a-z].*+\n | \n )
        | ^\#{{2,6}}[ ] | ^\#[ ](?=[A-Z{HAN_RANGE}])
    )
    | ~++ | ^[ ]*+[>\#]++ | [*_]{{4,}}
    | (?<=[^\W_])(?:\*|`++)(?=[\w(]) | (?<=[\d)])\*(?=\d) | (?<=[a-zA-Z\d])\*++(?=[a-zA-Z\d])
    | (?<=[^\w\s*\\])[*_](?=[^\w\s*])""",
    re.MULTILINE | re.VERBOSE,
)
_SYNTAX_CHARACTERS, _NONCHARACTERS = "*_~`>#", "\ufdd4\ufdd5\ufdd6\ufdd7\ufdd8\ufdd9"
_MASK = str.maketrans(_SYNTAX_CHARACTERS, _NONCHARACTERS)
_UNMASK = str.maketrans(_NONCHARACTERS, _SYNTAX_CHARACTERS)
_TEXT_TOKENS = {"paragraph_open", "paragraph_close", "text", "html_inline"}


class _Parser(MarkdownIt):
    @override
    def validateLink(self, url: str) -> bool:
        """Reject the unit in "[Na](mmol/L)"."""
        return bool(_LINK_TARGET.search(url))

    @override
    def normalizeLink(self, url: str) -> str:
        return url


_PARSER = (
    _Parser("zero", {"html": True})
    .enable(
        "backticks blockquote emphasis escape fence heading html_inline image link reference "
        "strikethrough".split()
    )
    .disable("text_join")
)


def convert_markdown(post: str) -> str:
    if not _POSSIBLE_MARKDOWN.search(post):
        return post
    masked_post = _LITERAL_OR_MARKUP.sub(
        lambda match: match["markup"] or match[0].translate(_MASK), post
    )
    if not _POSSIBLE_MARKDOWN.search(masked_post):
        return post
    tokens = list(_flatten_tokens(_PARSER.parse(masked_post)))
    if all(token.type in _TEXT_TOKENS for token in tokens):
        return post
    return f"<div>{''.join(map(_render_token, tokens))}</div>".translate(_UNMASK)


def _flatten_tokens(tokens: Iterable[Token]) -> Iterator[Token]:
    for token in tokens:
        yield from (token.children or []) if token.type == "inline" else [token]


def _render_token(token: Token) -> str:
    """Text is not escaped: the post's own tags and entities are converted afterwards."""
    match token.type:
        case "image":
            return f'<img src="{html.escape(str(token.attrs["src"]))}">'
        case "link_open":
            url = str(token.attrs["href"])
            # The text of a link to one of Discourse's uploads is the file name.
            class_name = "attachment" if url.startswith("upload:") else ""
            return f'<a class="{class_name}" href="{html.escape(url)}">'
        case "link_close" | "s_close":
            return f"</{token.tag}>"
        case "s_open":
            return "<s>"
        case "paragraph_close" | "heading_close" | "fence":
            return f"{token.content}\n\n"
        case _:
            return token.content
