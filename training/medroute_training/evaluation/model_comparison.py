"""Compares a model with a reference model on the same held-out rows."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from pathlib import Path

from medroute_core.errors import DataError
from medroute_core.schemas.model_manifest import ModelManifest
from medroute_core.system.arrays import FloatArray
from medroute_index.snapshots.manifest import MODEL_DIRECTORY
from medroute_index.workspace import Workspace
from medroute_training.evaluation.metrics import estimate_paired_difference
from medroute_training.evaluation.results import (
    COMPARED_METRIC_LABELS,
    ComparedMetric,
    Comparison,
    Estimate,
    MetricChange,
    Verdict,
)

ACTIVE_MODEL = "active"
# Retraining refits the triage thresholds, so a large test split would detect a harmless shift.
_TRIAGE_RATE_TOLERANCE = 0.02

type RowOutcomes = Mapping[ComparedMetric, FloatArray]
"""Each metric's value for each held-out row."""


@contextmanager
def open_reference_model(against: str | Path, home: str | Path | None) -> Generator[Path]:
    """Yield the model directory that `against` names. A snapshot is locked against pruning."""
    if against != ACTIVE_MODEL:
        yield Path(against)
        return
    workspace = Workspace.from_directory(home)
    with workspace.repository.open_snapshot(workspace.require_active_snapshot()) as snapshot:
        yield snapshot.directory / MODEL_DIRECTORY


def list_lost_capabilities(manifest: ModelManifest, reference: ModelManifest) -> list[str]:
    capabilities = _list_capabilities(manifest)
    return [name for name in _list_capabilities(reference) if name not in capabilities]


def compare_outcomes(
    outcomes: RowOutcomes,
    reference_outcomes: RowOutcomes,
    lost_capabilities: list[str],
    against: str,
) -> Comparison:
    """One significantly worse metric or one lost capability outweighs any gain."""
    changes = {}
    for metric in COMPARED_METRIC_LABELS:
        if metric in outcomes and metric in reference_outcomes:
            values, reference_values = outcomes[metric], reference_outcomes[metric]
            difference = estimate_paired_difference(values, reference_values)
            changes[metric] = MetricChange(
                rows=len(values),
                value=float(values.mean()),
                reference_value=float(reference_values.mean()),
                difference=difference,
                verdict=_judge_difference(metric, difference),
            )
    if not changes and not lost_capabilities:
        raise DataError(f"can't compare with {against}: no held-out rows for a task of both models")
    verdicts = {change.verdict for change in changes.values()}
    verdict: Verdict = "better" if "better" in verdicts else "no_difference"
    if lost_capabilities or "worse" in verdicts:
        verdict = "worse"
    return Comparison(
        against=against, verdict=verdict, metrics=changes, lost_capabilities=lost_capabilities
    )


def _judge_difference(metric: ComparedMetric, difference: Estimate) -> Verdict:
    if abs(difference.value) <= difference.margin:
        return "no_difference"
    if metric == "triage_rate":
        # A lower rate is not a gain: a model that never asks for triage has the lowest.
        return "worse" if difference.value > _TRIAGE_RATE_TOLERANCE else "no_difference"
    return "better" if difference.value > 0 else "worse"


def _list_capabilities(manifest: ModelManifest) -> list[str]:
    components = {
        "routing": manifest.routing,
        "similar questions": manifest.matching,
        "the urgency classifier": manifest.classifier,
    }
    languages = manifest.matching.verifiers if manifest.matching else ()
    return [
        *(name for name, component in components.items() if component),
        *(f"the {language.capitalize()} verifier" for language in languages),
    ]
