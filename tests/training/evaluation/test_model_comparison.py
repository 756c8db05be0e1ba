import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import medroute
from medroute_core.errors import DataError, ModelError, SnapshotError
from medroute_core.schemas.model_manifest import ModelManifest
from medroute_training.evaluation.metrics import estimate_paired_difference
from medroute_training.evaluation.model_comparison import compare_outcomes, list_lost_capabilities
from support import SAMPLE_DIRECTORY, read_sample_rows, run_cli, write_forum


def make_outcomes(one_count, row_count=1000):
    return (np.arange(row_count) < one_count).astype(float)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"mrr": (500, 500)}, "no_difference"),
        ({"mrr": (498, 500)}, "no_difference"),
        ({"mrr": (490, 500)}, "worse"),  # Unpaired intervals would overlap.
        ({"mrr": (510, 500)}, "better"),
        ({"mrr": (600, 500), "pair_accuracy": (700, 800)}, "worse"),
        ({"mrr": (600, 500), "triage_rate": (540, 20)}, "worse"),
        ({"mrr": (600, 500), "triage_rate": (35, 20)}, "better"),
        ({"triage_rate": (0, 200)}, "no_difference"),
    ],
)
def test_the_verdict_follows_the_significant_changes(counts, expected):
    outcomes, reference_outcomes = (
        {metric: make_outcomes(pair[index]) for metric, pair in counts.items()} for index in (0, 1)
    )
    assert compare_outcomes(outcomes, reference_outcomes, [], "active").verdict == expected


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=1, max_size=30))
def test_swapping_the_models_negates_the_difference(rows):
    values, reference_values = np.array(rows).T
    forward = estimate_paired_difference(values, reference_values)
    backward = estimate_paired_difference(reference_values, values)
    assert (forward.value, forward.margin) == pytest.approx((-backward.value, backward.margin))
    assert forward.margin > 0


@pytest.mark.parametrize("row_count", [10, 50, 1000])
def test_an_equally_good_model_is_rarely_judged_worse(row_count):
    samples = 1 / np.random.default_rng(0).geometric(0.3, (1000, 2, row_count))
    verdicts = [compare_outcomes({"mrr": a}, {"mrr": b}, [], "active").verdict for a, b in samples]
    assert verdicts.count("worse") < 40


def test_a_lost_capability_is_worse_and_a_gained_one_is_not(model):
    manifest = ModelManifest.read_manifest(model)
    matching = manifest.matching.model_copy(update={"verifiers": {}})
    reduced = manifest.model_copy(update={"routing": None, "matching": matching})
    assert list_lost_capabilities(manifest, reduced) == []
    comparison = compare_outcomes({}, {}, list_lost_capabilities(reduced, manifest), "active")
    assert comparison.summary == "Worse than active: lacks routing, lacks the English verifier."
    with pytest.raises(DataError, match="no held-out rows for a task of both"):
        compare_outcomes({"mrr": make_outcomes(5)}, {}, [], "active")


def test_a_model_does_not_differ_from_its_copy(tiny_model, other_model):
    evaluation = medroute.evaluate(SAMPLE_DIRECTORY, tiny_model, against=other_model)
    changes = evaluation.comparison.metrics
    assert evaluation.comparison.verdict == "no_difference"
    assert [change.difference.value for change in changes.values()] == [0, 0, 0]
    assert changes["mrr"].value == evaluation.routing.methods[0].metrics["mrr"].value
    assert changes["pair_accuracy"].value == evaluation.pairs.accuracy.value


def test_the_command_fails_for_a_model_that_is_worse_than_the_active_one(
    home, tiny_model, tmp_path
):
    doctors, rows = read_sample_rows()
    rows = [{**row, "split": "test"} for row in rows[::11]] + [
        {**row, "split": "valid"} for row in rows[1::11]
    ]
    export = write_forum(tmp_path / "export", doctors=doctors, consultations=rows)
    result = run_cli(
        *("evaluate", export, "--model", tiny_model, "--against", "active"),
        *("--home", home, "--json", "--html", tmp_path / "report.html"),
    )
    comparison = json.loads(result.stdout)["comparison"]
    assert result.returncode == 1
    assert comparison["metrics"]["mrr"]["verdict"] == "worse"
    assert comparison["summary"].startswith("Worse than active: lacks the English verifier, MRR -")
    assert comparison["summary"] in (tmp_path / "report.html").read_text()


def test_a_missing_reference_model_is_reported(tiny_model, tmp_path):
    with pytest.raises(SnapshotError, match="no index"):
        medroute.evaluate(SAMPLE_DIRECTORY, tiny_model, against="active", home=tmp_path)
    with pytest.raises(ModelError, match="not a medroute model"):
        medroute.evaluate(SAMPLE_DIRECTORY, tiny_model, against=tmp_path)
