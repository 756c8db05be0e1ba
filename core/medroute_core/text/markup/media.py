"""The placeholders for media. A question that has one is never a duplicate."""

import re
from mimetypes import MimeTypes

IMAGE, VIDEO, ATTACHMENT = PLACEHOLDERS = "[image]", "[video]", "[attachment]"

_MIME_TYPES = MimeTypes().types_map[True]
_ATTACHMENT_TYPE = re.compile(r"audio/|application/(?:pdf|zip|dicom|msword|vnd\.)")
# The backslashes are JSON escapes. A payload may be wrapped into lines of 60 or more characters.
_DATA_URI = re.compile(
    r"""data:(?P<type>[a-z]{4,11})\\?/[\w.+-]{1,80}+(?:;[\w=.-]{1,80}+){0,4}+,
    (?:[\w+/%=-]++ | \\/ | \\u00(?:2b|3d) | (?:\s{1,2}|\\n)(?=[\w+/]{60}|[\w+/]++(?:=|["')])))*+""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)


def replace_data_uris(text: str) -> str:
    if ";base64," not in text and "data:" not in text:
        return text
    return _DATA_URI.sub(
        lambda uri: {"image": IMAGE, "video": VIDEO}.get(uri["type"].lower(), ATTACHMENT), text
    )


def find_url_placeholder(url: str) -> str | None:
    """Return the placeholder for the file at `url`, or None for a web page."""
    if url in PLACEHOLDERS:  # A replaced data URI.
        return url
    extension = re.split(r"[?#]", url, maxsplit=1)[0].rpartition(".")[2]
    mime_type = _MIME_TYPES.get(f".{extension.lower()}", "")
    if placeholder := {"image": IMAGE, "video": VIDEO}.get(mime_type.partition("/")[0]):
        return placeholder
    return ATTACHMENT if url.startswith("upload:") or _ATTACHMENT_TYPE.match(mime_type) else None
