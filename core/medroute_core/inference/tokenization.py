"""Tokenization and padding, shared by training and serving."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tokenizers import Encoding, Tokenizer

from medroute_core.errors import ModelError
from medroute_core.schemas.model_manifest import TOKENIZER_FILE, EncoderSpec
from medroute_core.system.arrays import IntArray, sample_evenly

_MAX_UNKNOWN_TOKEN_FRACTION = 0.3
_MAX_UNREADABLE_TEXT_FRACTION = 0.3
_READABILITY_SAMPLE_SIZE = 1000
_MAX_CHARACTERS_PER_TOKEN = 40
"""A tokenizer processes all of its input before it truncates, so text is first cut by length."""

type TokenIdRows = Sequence[Sequence[int]]
"""One row of token ids for each text."""


@dataclass(frozen=True)
class TokenizedText:
    ids: list[int]
    segment_ids: list[int]
    """For each token, the index of its text within a pair."""
    truncated: bool
    readable: bool
    """False if many tokens are out of vocabulary, as in an unsupported script."""


class TextTokenizer:
    def __init__(self, tokenizer: Tokenizer, spec: EncoderSpec, overlap: int = 0) -> None:
        """`overlap` is the number of tokens that `tokenize_in_chunks` repeats in each chunk."""
        # Configured once: reconfiguring a tokenizer that threads share raises an error.
        tokenizer.no_padding()
        tokenizer.enable_truncation(spec.max_tokens, stride=overlap)
        tokenizer.encode_special_tokens = True  # "[SEP]" in a question is ordinary text.
        self.backend = tokenizer
        self.spec = spec
        self._max_characters = _MAX_CHARACTERS_PER_TOKEN * spec.max_tokens
        self._prompt_token_count = len(tokenizer.encode(spec.prompt, add_special_tokens=False))

    def __deepcopy__(self, memo: object) -> TextTokenizer:
        """Return `self`: it is immutable, and a copy would lose `encode_special_tokens`."""
        return self

    def tokenize_text(self, text: str, second_text: str | None = None) -> TokenizedText:
        limit = self._max_characters
        encoding = self.backend.encode(
            self.spec.prompt + text[:limit], second_text and second_text[:limit]
        )
        is_cut = max(len(text), len(second_text or "")) > limit
        return self._convert_encoding(encoding, truncated=is_cut or bool(encoding.overflowing))

    def tokenize_in_chunks(self, text: str) -> list[TokenizedText]:
        """Return all of `text`, in chunks of at most `spec.max_tokens` tokens."""
        encoding = self.backend.encode(text)
        chunks = (encoding, *encoding.overflowing)
        return [self._convert_encoding(chunk, truncated=False) for chunk in chunks]

    def _convert_encoding(self, encoding: Encoding, *, truncated: bool) -> TokenizedText:
        ids: list[int] = encoding.ids
        text_token_count = len(ids) - sum(encoding.special_tokens_mask) - self._prompt_token_count
        unknown_count = ids.count(-1 if self.spec.unknown_id is None else self.spec.unknown_id)
        is_readable = unknown_count < _MAX_UNKNOWN_TOKEN_FRACTION * text_token_count
        return TokenizedText(ids, encoding.type_ids, truncated, is_readable)

    def require_readable(self, texts: Sequence[str]) -> None:
        """Raise ModelError if the encoder's vocabulary doesn't cover the language of `texts`."""
        sample = sample_evenly(texts, _READABILITY_SAMPLE_SIZE)
        unreadable_count = sum(not self.tokenize_text(text).readable for text in sample)
        if unreadable_count > _MAX_UNREADABLE_TEXT_FRACTION * len(sample):
            raise ModelError(
                f"the encoder {self.spec.name} can't read {unreadable_count / len(sample):.0%} of "
                f"these questions (limit: {_MAX_UNREADABLE_TEXT_FRACTION:.0%}); train on this "
                "forum with an encoder for its language, or the default encoder"
            )

    def pad_rows(self, rows: TokenIdRows, length_multiple: int = 1) -> dict[str, IntArray]:
        """Pad `rows` to a multiple of `length_multiple`, but to at most `spec.max_tokens`."""
        rounded_length = math.ceil(max(1, *map(len, rows)) / length_multiple) * length_multiple
        padded_length = min(rounded_length, self.spec.max_tokens)
        ids = np.full((len(rows), padded_length), self.spec.padding_id, dtype=np.int64)
        mask = np.zeros_like(ids)
        for index, row in enumerate(rows):
            ids[index, : len(row)] = row
            mask[index, : len(row)] = 1
        return {"input_ids": ids, "attention_mask": mask}

    def pad_pairs(
        self, rows: Sequence[TokenizedText], length_multiple: int = 1
    ) -> dict[str, IntArray]:
        inputs = self.pad_rows([row.ids for row in rows], length_multiple)
        segment_ids = self.pad_rows([row.segment_ids for row in rows], length_multiple)["input_ids"]
        return {**inputs, "token_type_ids": segment_ids * inputs["attention_mask"]}


def load_tokenizer(directory: Path) -> Tokenizer:
    path = directory / TOKENIZER_FILE
    try:
        return Tokenizer.from_file(str(path))
    except Exception as error:  # `tokenizers` raises no narrower exception type.
        raise ModelError(f"{path}: missing or corrupt") from error


def batch_by_length(rows: TokenIdRows, max_batch_tokens: int) -> Iterator[list[int]]:
    """Yield batches of row indices, grouped by row length to minimize padding."""
    batch: list[int] = []
    for index in sorted(range(len(rows)), key=lambda index: len(rows[index])):
        if batch and (len(batch) + 1) * len(rows[index]) > max_batch_tokens:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
