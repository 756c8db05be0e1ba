"""Bar chart of the measurements of benchmarks/speed.py."""

from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure


class Measurement(NamedTuple):
    server_name: str
    route: str
    question_length: str
    p50_ms: float
    requests_per_second: float

    @property
    def label(self) -> str:
        """The server's name without its configuration (the text after a comma), and the route."""
        return f"{self.server_name.partition(',')[0]} {self.route}"


_PANELS = [
    ("short", "requests_per_second", max, "Short questions: requests/s"),
    ("long", "requests_per_second", max, "Long questions: requests/s"),
    ("short", "p50_ms", min, "Short questions: p50, ms"),
]


def write_chart(measurements: list[Measurement], output_path: Path) -> None:
    """Plot one bar per label. A server with several configurations gets its best value."""
    by_route = sorted(measurements, key=lambda row: row.route == "/similar-questions")
    labels = list(dict.fromkeys(row.label for row in by_route))
    colors = ["#0b6e6e" if label.startswith("medroute") else "#a9b4b8" for label in labels]
    figure = Figure((10, 2.4), layout="constrained")
    panels = zip(figure.subplots(1, len(_PANELS), sharey=True), _PANELS, strict=True)
    for axes, (question_length, metric, select_best, title) in panels:
        rows = [row for row in measurements if row.question_length == question_length]
        values = [
            select_best(getattr(row, metric) for row in rows if row.label == label)
            for label in labels
        ]
        value_format = "{:.1f}" if metric == "p50_ms" else "{:.0f}"
        axes.bar_label(axes.barh(labels, values, color=colors), fmt=value_format, padding=3)
        axes.set(xticks=[], xlim=(0, 1.2 * max(values)), ylim=(len(labels) - 0.5, -0.5))
        axes.set_title(title, loc="left", size=10)
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(output_path, metadata={"Date": None})
