"""Text normalization, question hashing and blank detection."""

import unicodedata
from hashlib import blake2b


def normalize_text(text: str) -> str:
    """Normalize case, character width (NFKC) and whitespace."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def hash_question(question: str) -> bytes:
    """Return a digest shared by all copies of `question`.

    Only trailing punctuation is ignored: elsewhere it can be significant ("1.5 mg").
    """
    return blake2b(normalize_text(question).rstrip("?!.。 ").encode(), digest_size=16).digest()


def is_blank(text: str) -> bool:
    """Return whether `text` contains only whitespace, control and format characters."""
    return all(char.isspace() or unicodedata.category(char) in ("Cc", "Cf") for char in text)
