"""The result models of an evaluation."""

from typing import Literal

from pydantic import BaseModel, computed_field

type ComparedMetric = Literal["mrr", "pair_accuracy", "triage_rate"]
type Verdict = Literal["better", "no_difference", "worse"]

COMPARED_METRIC_LABELS: dict[ComparedMetric, str] = {
    "mrr": "MRR",
    "pair_accuracy": "pair accuracy",
    "triage_rate": "triage rate",
}
METRIC_LABELS = {
    "p_at_1": "P@1",
    "hit_at_5": "Hit@5",
    "mrr": "MRR",
    "map": "MAP",
    "err_at_5": "ERR@5",
    "right_department": "Dept.",
    "recall_at_100": "R@100",
    "gini": "Gini",
}


class Estimate(BaseModel):
    value: float
    margin: float
    """Half the width of a 95% confidence interval."""


class Method(BaseModel):
    name: str
    metrics: dict[str, Estimate]


class Slice(BaseModel):
    dimension: str
    label: str
    questions: int
    mrr: dict[str, Estimate]
    """Keyed by method name."""


class CalibrationBin(BaseModel):
    questions: int
    score: float
    """The mean score of the top-ranked doctor."""
    answered: Estimate
    """The fraction of questions that the top-ranked doctor answered."""


class RoutingResults(BaseModel):
    questions: int
    doctors: int
    methods: list[Method]
    paper_table: list[Method] = []
    head_sweep: list[Method] = []
    slices: list[Slice]
    calibration: list[CalibrationBin]
    calibration_error: float
    triage_rate: Estimate

    def get_tables(self) -> dict[str, list[Method]]:
        tables = {
            "This model and its baselines": self.methods,
            "The paper's Table 2, trained on this forum": self.paper_table,
            "The paper's model by number of heads": self.head_sweep,
        }
        return {title: methods for title, methods in tables.items() if methods}


class WrongPair(BaseModel):
    question_1: str
    question_2: str
    label: bool
    models: int
    """The number of models that misclassified the pair."""


class PairResults(BaseModel):
    """An estimate is None if no pair or query contributes to it."""

    pairs: int
    archive: int
    """The number of questions in the archive that the paraphrases were queried against."""
    accuracy: Estimate
    precision: Estimate | None
    recall: Estimate | None
    likely_precision: Estimate | None
    likely_recall: Estimate | None
    """These two count the verdicts `likely` and `duplicate`."""
    recall_at_1: Estimate | None
    false_duplicates: Estimate | None
    consistently_wrong: list[WrongPair] | None = None

    def get_estimates(self) -> dict[str, Estimate]:
        estimates = {
            "Accuracy of the pair scorer": self.accuracy,
            "Precision of likely or duplicate": self.likely_precision,
            "Recall of likely or duplicate": self.likely_recall,
            "Precision of duplicate": self.precision,
            "Recall of duplicate": self.recall,
            "Paired question ranked first": self.recall_at_1,
            "False duplicate without the paired question": self.false_duplicates,
        }
        return {name: estimate for name, estimate in estimates.items() if estimate}


class MetricChange(BaseModel):
    rows: int
    value: float
    reference_value: float
    difference: Estimate
    """`value - reference_value`, with a paired interval."""
    verdict: Verdict


class Comparison(BaseModel):
    against: str
    verdict: Verdict
    metrics: dict[ComparedMetric, MetricChange]
    """A metric is missing unless both models support it and the data has rows for it."""
    lost_capabilities: list[str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        """The verdict and the findings that decide it, in one line."""
        findings = [f"lacks {name}" for name in self.lost_capabilities] + [
            f"{COMPARED_METRIC_LABELS[metric]} {change.difference.value:+.3f} "
            f"±{change.difference.margin:.3f}"
            for metric, change in self.metrics.items()
            if change.verdict == self.verdict
        ]
        headline = {
            "better": "Better than",
            "no_difference": "Neither better nor worse than",
            "worse": "Worse than",
        }[self.verdict]
        return f"{headline} {self.against}: {', '.join(findings)}."


class Evaluation(BaseModel):
    split: str
    routing: RoutingResults | None
    pairs: PairResults | None
    comparison: Comparison | None = None
