"""Render an evaluation as one self-contained HTML file."""

import base64
import io
from collections.abc import Sequence

from matplotlib.figure import Figure

from medroute_core.system.templates import render_template
from medroute_training.evaluation.results import (
    COMPARED_METRIC_LABELS,
    METRIC_LABELS,
    CalibrationBin,
    Evaluation,
    Method,
)

_PLOT_COLOUR = "#1f6f8b"


def render_html_report(evaluation: Evaluation) -> str:
    return render_template(
        "medroute_training.evaluation",
        "report.html",
        evaluation=evaluation,
        metric_labels=METRIC_LABELS,
        compared_metric_labels=COMPARED_METRIC_LABELS,
        render_mrr_plot=_render_mrr_plot,
        render_calibration_plot=_render_calibration_plot,
    )


def _render_mrr_plot(methods: Sequence[Method]) -> str:
    figure = Figure(figsize=(7, 0.8 + 0.28 * len(methods)), layout="constrained")
    axes = figure.subplots()
    names = [method.name for method in methods]
    values = [method.metrics["mrr"].value for method in methods]
    margins = [method.metrics["mrr"].margin for method in methods]
    axes.barh(names, values, xerr=margins, color=_PLOT_COLOUR)
    axes.invert_yaxis()
    axes.set(xlabel="MRR", xlim=(0, None))
    return _encode_data_uri(figure)


def _render_calibration_plot(bins: Sequence[CalibrationBin]) -> str:
    figure = Figure(figsize=(4.5, 3.6), layout="constrained")
    axes = figure.subplots()
    scores = [bin_.score for bin_ in bins]
    hit_rates = [bin_.answered.value for bin_ in bins]
    margins = [bin_.answered.margin for bin_ in bins]
    axes.errorbar(scores, hit_rates, margins, fmt="o", color=_PLOT_COLOUR)
    axes.axline((0, 0), slope=1, color="grey", linestyle=":")
    axes.set(xlabel="Top-ranked doctor's score", ylabel="Fraction who answered")
    axes.set(xlim=(0, None), ylim=(0, None))
    return _encode_data_uri(figure)


def _encode_data_uri(figure: Figure) -> str:
    figure.axes[0].spines[["top", "right"]].set_visible(False)
    image = io.BytesIO()
    figure.savefig(image, format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
