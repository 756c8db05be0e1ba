"""Removes greetings, thanks and requests for help, which don't affect a question's meaning."""

import re
import unicodedata
from hashlib import blake2b

from medroute_core.text.characters import normalize_characters
from medroute_core.text.normalization import normalize_text

_ADDRESSEE = (
    r"(?:[ ,]+(?:doctors?|docs?|dr|all|everyone|everybody|there|guys|folks|team|sir|madam))*"
)
_ENGLISH_GREETING = rf"""
    (?:hi|hello|hey|dear|greetings|good\ (?:morning|afternoon|evening|day)
        |(?:morning|evening)(?=\ (?:all|everyone|doc)\w*[,.!])){_ADDRESSEE}
    | (?:many\ )?(?:thanks|thank\ you|thank\ u|thanx|thx|cheers)(?!\ to\ (?!all|any))
        (?:\ (?:so|very)\ much|\ a\ lot|\ kindly)?(?:\ in\ advance)?{_ADDRESSEE}
        (?:\ for\ (?:your|the|any)\ (?:time|help|answers?|advice|reply|replies)|\ for\ reading)?
    | (?:please|pls|plz|kindly)
        (?:\ (?:help|advise|reply|respond|answer)(?:\ me|\ us)?(?=\W*$|\s*[,.!?])|\ tell\ me)?
    | (?:any|your)\ (?:help|advice|replies|reply|thoughts|input)
        \ (?:(?:is|are|would\ be|will\ be|much|greatly|really)\ )*(?:appreciated|welcome)
    | i(?:['’]?d|\ would)\ (?:be\ )?(?:so\ |very\ |really\ )?(?:grateful|appreciate)
        (?:\ (?:for\ )?(?:any|some|your)\ (?:help|advice)
        |(?:\ it)?\ if\ (?:someone|anyone|you)\ (?:could|can)\ (?:help|answer|reply))?
    | (?:hope|hoping)\ (?:someone|you)\ can\ help
    | can\ (?:someone|anyone)\ help(?:\ me)?(?=\s*[,.!?])
    | sorry\ (?:to\ bother\ you|if\ this\ (?:has\ been|was)\ asked\ before)
    | (?:kind|best|warm)\ (?:regards|wishes) | god\ bless(?:\ you)?{_ADDRESSEE} | quick\ question
"""
_TITLE = "(?:各位|好心的?|尊敬的)?(?:医生|大夫|专家|主任|老师|教授)们?"
_CHINESE_GREETING = f"""
    (?:{_TITLE})?(?:[您你]们?好|大家好)(?:{_TITLE})?
    | (?<!\\w)(?:{_TITLE}|各位|大家)?(?:早上|上午|下午|晚上|新年)好(?!\\w) | {_TITLE}好(?!\\w)
    | (?:非常|十分|万分|先)?(?:谢谢|感谢|多谢|谢过|跪谢|拜谢|拜托|有劳|辛苦(?=[了您你医大]))
        (?:[您你]们?|大家|各位|{_TITLE})?的?(?:解答|回答|回复|帮助)?[了啦]?
    | (?:麻烦|请|求|希望)(?:[您你]|大家|各位|{_TITLE})(?:帮忙|给予)?
        (?:解答|回答|回复|指点|帮帮忙|了)(?:一下)?
    | (?:我?想|麻烦|冒昧)?(?:请问|请教|咨询一?下|问一下)(?:一?下)?(?:[您你]|{_TITLE})?
    | 打扰[您你]?(?:了|一下) | 不好意思 | 感激不尽 | 不胜感激 | 在线等 | 急急+ | 求助 | 求解答
    | 祝[您你]?(?:工作顺利|身体健康|生活愉快)
"""
_DELIMITED_ENGLISH_GREETING = rf"(?<![\w-])(?:{_ENGLISH_GREETING})(?![\w-])"
_GREETING, _ASCII_GREETING = (
    re.compile(rf"(?:{pattern})[ ,.!:~。]{{0,8}}", re.I | re.X)
    for pattern in (
        f"{_DELIMITED_ENGLISH_GREETING}|{_CHINESE_GREETING}",
        _DELIMITED_ENGLISH_GREETING,
    )
)
_MASK_PLACEHOLDER = re.compile(r"\[(?:name|phone|email|id)\]")
# Stored fingerprints depend on the pattern above, so later placeholders have their own.
_LATER_MASK_PLACEHOLDER = re.compile(r"\[(?:address|handle)\]")
# Before a digit, punctuation is significant: 1.5 mg.
_PUNCTUATION = re.compile(r"[,.:](?!\d)|[!?;~。、]")


def remove_greetings(text: str) -> str:
    """Return `text` without greetings and mask placeholders. The result may be empty."""
    text = _MASK_PLACEHOLDER.sub("", unicodedata.normalize("NFKC", text))
    pattern = _ASCII_GREETING if text.isascii() else _GREETING
    return " ".join(pattern.sub(" ", text).split())


def strip_greetings(question: str) -> str:
    """Return `question` without greetings, unless that would be empty."""
    return remove_greetings(question) or question


def clean_question(question: str) -> str:
    """Return `question` without greetings, invisible characters and typographic quotes."""
    text = _LATER_MASK_PLACEHOLDER.sub("", normalize_characters(question))
    return strip_greetings(text) or question


def compute_fingerprint(question: str) -> bytes:
    """Return a digest shared by copies of `question` that differ in greetings and punctuation."""
    normalized_text = normalize_text(_PUNCTUATION.sub(" ", strip_greetings(question)))
    return blake2b(normalized_text.encode(), digest_size=16).digest()
