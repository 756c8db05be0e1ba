import csv
from pathlib import Path

import pytest

from medroute_core.privacy.masker import Masker
from medroute_core.schemas.model_manifest import ModelManifest
from medroute_core.screening.classifier import TextClassifier
from medroute_core.screening.screener import ClassifierScreener
from support import read_sample_rows

VALID_TABLE = Path(__file__).parents[3] / "pretraining" / "data" / "urgency_english_valid.csv"
HARMLESS_QUERY = "Which moisturiser is best for dry skin in winter?"
mask_text = Masker().mask_text


@pytest.fixture(scope="module")
def classifier(tiny_model):
    return TextClassifier(tiny_model, ModelManifest.read_manifest(tiny_model).classifier)


def test_the_gate_changes_no_urgency_result_on_the_valid_split(classifier):
    screener = ClassifierScreener(classifier, None)
    with VALID_TABLE.open(encoding="utf-8", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    skipped_texts = list(filter(classifier.is_clearly_harmless, texts))
    assert skipped_texts
    assert not any(screener.screen_query(mask_text(text)).urgent_reason for text in skipped_texts)


def test_a_quarter_of_the_sample_questions_skip_masking_and_the_classifier(classifier):
    questions = [row["question"] for row in read_sample_rows()[1][:100]]
    masked_queries = []

    def record_masking(query):
        masked_queries.append(query)
        return query

    for question in questions:
        ClassifierScreener(classifier, None).screen_urgency(question, record_masking)
    assert len(masked_queries) <= 75


@pytest.mark.parametrize("repeat_count", [0, 5, 60])
def test_an_emergency_at_the_end_of_a_harmless_post_passes_the_gate(classifier, repeat_count):
    query = f"{HARMLESS_QUERY} " * repeat_count + "My father collapsed and is not breathing."
    assert not classifier.is_clearly_harmless(query)


@pytest.mark.parametrize("query", ["我父亲晕倒了，没有呼吸", "Mi padre se desmayó y ya no respira"])
def test_the_gate_does_not_pass_another_language_as_harmless(classifier, query):
    assert ClassifierScreener(classifier, None).screen_urgency(query, mask_text).is_unreadable


def test_a_listed_sign_applies_to_a_query_that_skips_the_classifier(classifier, tmp_path):
    (signs_path := tmp_path / "signs.txt").write_text("dry skin")
    assert classifier.is_clearly_harmless(HARMLESS_QUERY)
    screening = ClassifierScreener(classifier, signs_path).screen_urgency(HARMLESS_QUERY, mask_text)
    assert screening.urgent_reason == "listed_sign"
