"""Detects phone numbers, e-mail addresses, and identity and record numbers.

A number is classified as personal by its format, or by a cue phrase before it. Masking a dose or
a lab value would change an answer, so a number followed by a unit never matches.
"""

import re
from collections.abc import Collection, Iterator

from medroute_core.privacy.spans import PersonalDataSpan
from medroute_core.text.characters import HAN_RANGE

_AT = r"(?:\\?@|%40|\\u0040|\ @\ |\ ?[(\[{]at[)\]}]\ ?)"
_LETTER = rf"[^\W_{HAN_RANGE}]"
_EMAIL = re.compile(
    rf"""(?<!{_LETTER})(?<![._%+-]) {_LETTER}
    (?:{_LETTER}|[\u0300-\u036f._+'-]|\\[._+-]|%(?!40)){{0,63}}+
    (?: {_AT} (?!\d){_LETTER}(?:{_LETTER}|-){{0,62}} | @\d+[a-z\d-]*
      | \ at\ (?:gmail|hotmail|yahoo|outlook) )
    (?: (?:\\?\.|\ dot\ |\ ?[(\[{{]dot[)\]}}]\ ?)
        (?!\d){_LETTER}(?:{_LETTER}|-){{1,62}} ){{1,5}}""",
    re.X,
)
_EMAIL_MARKERS = ("@", "%40", "u0040", "at)", "at]", "at}", " dot ", "mail.", "yahoo.")
_NUMBER_PREFILTER = re.compile(r"\d(?:\d\d|\d[ .-]\d\d[ .-]\d)|微信|wechat")

_START = r"(?<![a-z\d+])(?<!\d[.,])"
_UNITS = (
    "[mµμunpk]?g|mcg|[mµμd]?l|cc|[mk]?iu|u|units?|copies|cells|cfu|mm|cm|mmhg|[mµμun]?mol|bpm|k?cal"
    "|per|calories|steps|lbs?|pounds|dollars"
)
_END = rf"(?![a-z\d]|[.,]\d|\ ?(?:%|(?:{_UNITS})\b|[毫微千]?[克升]|单位|国际|拷贝|元|/[mµμud]?l))"
_EXTENSION = r"(?:\ ?(?:x|ext\.?\ ?|转)\d{1,6})?"
_NUMBER_BY_FORMAT = re.compile(
    rf"""(?=[\d(+]) {_START} (?:
      (?P<id>
        [1-9]\d{{5}} \ ?(?:19|20)\d\d[01]\d[0-3]\d\ ? \d{{3}}[\dx]     # A Chinese identity card
      | \d{{3}}-\d\d-\d{{4}}                                         # US social security
      | [3-6]\d{{3}} (?:[ -]\d{{4}}){{3}} )                            # A payment card
    | (?P<mobile> (?:(?:\+|00)?86[ -]?)? 1[3-9]\d [ -]?\d{{4}} [ -]?\d{{4}} )
    | (?P<phone>
        (?:(?:\+|00)?1[ .-]?)? (?:\([1-9]\d\d\)[ -]?|[2-9]\d\d[ .-]?|1\d\d[.-]) \d{{3}}[ .-]?\d{{4}}
      | (?:\+|00(?=[1-9]))[1-9] (?:[ .-]?\(?\d\)?){{7,14}}
      | (?:\(0[1-9]\d{{0,3}}\)|0[1-9]\d{{0,3}}) [ -]?\d{{3,4}} [ -]?\d{{3,4}}
      | 0[1-9]\d{{0,3}} (?:\.\d{{3,4}}){{2}} | 0[1-9] (?:[ .]\d\d){{4}} | [6-9]\d{{4}}[ -]\d{{5}} )
    | (?P<long> \d{{10,24}} )
    ) {_EXTENSION} {_END}""",
    re.X,
)
_NUMBER = r"(?:\ (?:number|num|no\b\.?|\#|id))"
_NUMBER_AFTER_CUE = re.compile(
    rf"""(?:
      (?: \b(?: mrn|ssn|nhs|nino|uhid|aadhaa?r|passport|medicare|medicaid|social\ security
              | medical\ record|national\ insurance|id|licen[cs]e ){_NUMBER}?
        | \b(?: record|chart|case|file|hospital|patient|policy|member(?:ship)?|account|claim|card
              | insurance|identity|registration|reference|accession|prescription|rx ){_NUMBER}
        | (?:病[历案例理人]|住院|门诊|就诊|医保|社保
          |档案|登记|患者|检[查验]|影像|标本|证件|诊疗)
          [卡单]?(?:编?号码?|id) | 身份证号?码? | 护照号?码? | 卡号 | (?:医保|社保|就诊)卡 )
      (?:\ (?:is|was)|[是为])? [ :\#]{{0,3}}
      (?P<id> (?!(?:is|was|at|on|in|of|for|to|by|from|since)\ |1-8\d\d-) (?:[a-z]{{1,5}}[ -]?)?\d
        (?:[a-z\d]|[/-](?=[a-z\d])|\ (?=\d\d)){{3,30}}+ )
    | (?:wechat(?:\ id)?|微信号?|\bqq号?|(?<=[^\x00-\x7f])qq号?) (?:\ is|[是为])? [ :]{{0,3}}
      (?P<account> (?=[a-z_-]*\d)[a-z\d][a-z\d_-]{{4,24}}+ )
    | (?: \b(?:(?:tele|cell\ ?)?phone|tel|mobile|cell(?=:|\ n)|my\ cell|fax
          |whatsapp|contact|my\ number){_NUMBER}?
        | \b(?:call|text|reach|ring|contact|phone)(?:\ (?:me|us|him|her))?(?:\ back)?
          (?:\ (?:at|on))?
        | (?:电话|手机|座机|致电|联系(?:方式|我)?)号?码? )
      (?:\ is|[是为])? [ :.]{{0,3}} (?P<phone> [+(]?\d (?:[ .)-]{{0,2}}\d){{6,14}}+ )
    ) {_EXTENSION} {_END}""",
    re.X,
)
_DATE = re.compile(
    r" ?(?:(?:19|20)\d\d[./-][01]?\d[./-][0-3]?\d|[0-3]?\d[./-][0-3]?\d[./-](?:19|20)\d\d)\b.*"
)
_TIMESTAMP_OR_ROUND = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:[0-2]\d(?:[0-5]\d){0,2})?|\d+0{5}")
_ROUND_NUMBER_SERIES = re.compile(r"\d+0(?:[ -]\d+0){2,}")

# A toll-free number is never a personal one.
_TOLL_FREE_NUMBER = re.compile(
    r"1?8(?:00|33|44|55|66|77|88)\d{7}|400\d{7}|(?:0|44)(?:80[08]|30[03]|345)\d{4,7}|1[38]00\d{6}"
)
_CRISIS_LINES = {"82951332", "64383562", "81899120", "25629459", "85029595", "83712977"}
"""The crisis lines of Beijing, Shanghai, Guangzhou, Shenzhen, Hangzhou and Nanjing."""
CRISIS_LINE_TERM = re.compile(
    r"hot ?line|help ?line|lifeline|(?:crisis|emergency|suicide) \w*\b|poison|samaritans"
    "|热线|急救|危机"
)
_CRISIS_LINE_CUE = re.compile(
    rf"(?:{CRISIS_LINE_TERM.pattern})"
    r"(?:(?!\b(?:my|me|i)\b|我)[^.!?。\n\d]){0,40}$"
)
_KEY_DIGIT_COUNT = 8


def normalize_contact(contact: str) -> str:
    """Return a comparison key that ignores case, a number's spacing and its country code."""
    if "@" in contact:
        return contact.strip().lower()
    return _extract_digits(contact)[-_KEY_DIGIT_COUNT:]


def find_contacts(text: str, allowed_contacts: Collection[str]) -> Iterator[PersonalDataSpan]:
    """Yield the contacts in `text`, except those whose normalized form is in `allowed_contacts`."""
    lowercase_text = text.lower()
    if any(marker in lowercase_text for marker in _EMAIL_MARKERS):
        for match in _EMAIL.finditer(lowercase_text):
            if match[0] not in allowed_contacts:
                yield PersonalDataSpan(*match.span(), "email")
    if not _NUMBER_PREFILTER.search(lowercase_text):
        return
    for pattern in (_NUMBER_AFTER_CUE, _NUMBER_BY_FORMAT):
        for match in pattern.finditer(lowercase_text):
            kind = str(match.lastgroup)
            start, end, number = match.start(kind), match.end(), match[kind]
            if normalize_contact(number) in allowed_contacts:
                continue
            if _is_false_positive(number, has_cue=pattern is _NUMBER_AFTER_CUE):
                continue
            # A US toll-free number without hyphens has the format of a Chinese mobile number.
            is_chinese_mobile = kind == "mobile" and not lowercase_text.isascii()
            is_personal = kind in ("id", "account") or is_chinese_mobile
            if is_personal or not _is_public_number(lowercase_text, start, number):
                yield PersonalDataSpan(start, end, "phone" if kind in ("phone", "mobile") else "id")


def _is_false_positive(number: str, *, has_cue: bool) -> bool:
    if _DATE.fullmatch(number) and len(_extract_digits(number.split()[0])) <= _KEY_DIGIT_COUNT:
        return True
    return not has_cue and bool(
        _TIMESTAMP_OR_ROUND.fullmatch(number) or _ROUND_NUMBER_SERIES.fullmatch(number)
    )


def _is_public_number(text: str, start: int, number: str) -> bool:
    return bool(
        _TOLL_FREE_NUMBER.fullmatch(_extract_digits(number))
        or normalize_contact(number) in _CRISIS_LINES
        or _CRISIS_LINE_CUE.search(text[max(0, start - 60) : start])
    )


def _extract_digits(text: str) -> str:
    return re.sub(r"\D", "", text)
