"""Detects birth dates, links to personal profiles, and social media handles."""

import re
from collections.abc import Iterator

from medroute_core.privacy.spans import PersonalDataKind, PersonalDataSpan

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = rf"""(?: \d{{1,4}}\ ?[-/.年]\ ?\d\d?\ ?[-/.月]\ ?\d{{1,4}}[日号]? | (?:19|20)\d{{6}}
    | {_DAY}[\ -]?(?:of\ )?{_MONTH}(?:,?[\ -]?(?:\d{{4}}|'?\d\d\b(?!\ ?[a-z]{{3}})))?
    | {_MONTH}\ {_DAY}(?:,?\ \d{{4}})? | \d\d?月\d\d?[日号] )(?!\d)"""
_BIRTH_DATE = re.compile(
    rf"""(?: \b(?:born|birth\ ?(?:day|date)|date\ of\ birth|d\.?o\.?b\.?)
      | 出生(?:日期|年月日?)?|生日|生于 )
    (?:\ (?:is|was|on|the)|[是为于])* [\ :(-]{{0,3}} (?P<after>{_DATE})
    | (?<!\d)(?=\d) (?P<before>{_DATE}) \ ?(?:出生|生的|生[,。])""",
    re.X,
)
_SOCIAL_SITES = (
    "facebook|fb|instagram|twitter|x|tiktok|linkedin|snapchat|threads|pinterest|weibo|douyin"
    "|xiaohongshu|t|wa|vk|onlyfans|linktr"
)
_URL_CHARACTER = r"[a-z\d_%=&?/.@~+#-]"
_PROFILE_LINK = re.compile(
    rf"""(?<![a-z\d.@/-]) (?:https?://)? (?:[a-z\d-]{{1,63}}\.){{0,3}}
    (?: (?:{_SOCIAL_SITES})\.(?:com|net|me|cn|ee)/
      | [a-z\d-]{{1,63}}\.[a-z]{{2,6}}/
        (?:(?:u|users?|members?|profile|people)/|@|memberlist\.php\?) )
    {_URL_CHARACTER}*[a-z\d_/]""",
    re.X,
)
# "Take it @night" and "@8pm" mean "at", so a bare handle needs more than letters or a clause start.
_HANDLE = re.compile(
    r"""(?<![\w@.]) (?: @(?=[a-z_][a-z]*[\d_.][a-z\d_]|[a-z]{3,}\d) | /?u/(?=[a-z\d_-]{3})
        | (?:^|(?<=[\n.!?,:])|(?<=[\n.!?,:]\ )|(?<=\bhi\ )|(?<=thanks\ ))
          @(?!(?:night|bedtime|home|work|noon|times|least)\b)(?=[a-z_]) )
      [a-z\d_.-]{1,29}[a-z\d_](?![a-z\d_(])
    | (?: \b(?:insta(?:gram)?|ig|twitter|tiktok|snap(?:chat)?|telegram|skype|discord|facebook
          |handle|user\ ?name|(?:follow|dm|message|add|find)\ me(?:\ (?:on|at))?)
        | 抖音|微博|小红书 )
      (?:\ (?:is|handle|id|name|at)|[号是])*
      (?:[\ :]{0,3}(?=@)|:\ ?|(?<=\ is)\ (?=[a-z]+[\d_])|(?<=[号是]))
      (?P<named>@?[a-z_][a-z\d_.\#-]{1,30}[a-z\d_])""",
    re.X,
)
_PATTERNS: dict[PersonalDataKind, tuple[re.Pattern[str], re.Pattern[str]]] = {
    "date": (re.compile(r"born|birth|d\.?o\.?b|生"), _BIRTH_DATE),
    "link": (re.compile(r"\.[a-z]{2,6}/"), _PROFILE_LINK),
    "handle": (re.compile(r"[@:号是]|u/| is [a-z]+[\d_]"), _HANDLE),
}
"""For each kind, a quick necessary condition and the full pattern."""


def find_identifiers(text: str) -> Iterator[PersonalDataSpan]:
    lowercase_text = text.lower()
    for kind, (prefilter, pattern) in _PATTERNS.items():
        if prefilter.search(lowercase_text):
            for match in pattern.finditer(lowercase_text):
                yield PersonalDataSpan(*match.span(match.lastgroup or 0), kind)
