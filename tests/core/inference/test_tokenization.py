import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers

from medroute_core.inference.tokenization import TextTokenizer
from medroute_core.routing.tfidf import count_terms
from medroute_core.schemas.model_manifest import EncoderSpec

WORDS = ["[UNK]", "fever", "rash", "hypercholesterolaemia"]
MAX_TOKENS = 8


@pytest.fixture(scope="module")
def tokenizer():
    backend = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    spec = EncoderSpec(name="test", width=1, max_tokens=MAX_TOKENS, padding_id=0, unknown_id=0)
    return TextTokenizer(backend, spec)


@given(st.lists(st.integers(1, 3), max_size=200))
def test_the_character_limit_changes_no_token_of_ordinary_text(tokenizer, token_ids):
    tokenized = tokenizer.tokenize_text(" ".join(WORDS[token_id] for token_id in token_ids))
    assert tokenized.ids == token_ids[:MAX_TOKENS]
    assert tokenized.truncated == (len(token_ids) > MAX_TOKENS)


def test_text_past_the_character_limit_is_reported_as_truncated(tokenizer):
    text = f"fever{' ' * 1000}rash"
    assert tokenizer.tokenize_text(text).truncated
    assert tokenizer.tokenize_text("rash", text).truncated


def test_the_time_to_tokenize_a_huge_text_is_bounded(tokenizer):
    text = "fever rash " * 900_000
    initial_seconds = time.process_time()
    tokenized, (hashes, _) = tokenizer.tokenize_text(text, text), count_terms(text)
    assert time.process_time() - initial_seconds < 0.5
    assert tokenized.truncated
    assert np.isin(count_terms("fever rash")[0], hashes).all()
