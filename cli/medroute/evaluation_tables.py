"""Terminal output of an evaluation."""

from medroute.terminal import console, create_table, sanitize_text
from medroute_training.evaluation.results import (
    COMPARED_METRIC_LABELS,
    METRIC_LABELS,
    Comparison,
    Estimate,
    Evaluation,
    Method,
    PairResults,
)


def print_evaluation(evaluation: Evaluation) -> None:
    if routing := evaluation.routing:
        console.print(
            f"Routing: {routing.questions} {evaluation.split} questions, "
            f"{routing.doctors} doctors. ± gives a 95% interval.\n"
        )
        for title, methods in routing.get_tables().items():
            _print_methods(title, methods)
        method_names = list(routing.slices[0].mrr)
        table = create_table("By", "Slice", "n", *method_names, title="MRR by slice")
        for data_slice in routing.slices:
            cells = (_format_estimate(data_slice.mrr[name]) for name in method_names)
            label = sanitize_text(data_slice.label)
            table.add_row(data_slice.dimension, label, str(data_slice.questions), *cells)
        console.print(table)
        console.print(f"\nSent to triage: {_format_estimate(routing.triage_rate)}")
        console.print(f"Calibration error of the first doctor: {routing.calibration_error:.3f}")
    if pairs := evaluation.pairs:
        console.print(
            f"\nPairs: {pairs.pairs} {evaluation.split} pairs, "
            f"and an archive of {pairs.archive} questions\n"
        )
        _print_pair_results(pairs)
    if evaluation.comparison:
        _print_comparison(evaluation.comparison)


def _print_comparison(comparison: Comparison) -> None:
    table = create_table(
        "Measure", "Rows", "Reference", "This model", "Paired difference", "Verdict"
    )
    for metric, change in comparison.metrics.items():
        table.add_row(
            COMPARED_METRIC_LABELS[metric],
            str(change.rows),
            f"{change.reference_value:.3f}",
            f"{change.value:.3f}",
            f"{change.difference.value:+.3f} ±{change.difference.margin:.3f}",
            change.verdict.replace("_", " "),
        )
    console.print()
    if comparison.metrics:
        console.print(table)
    console.print(sanitize_text(comparison.summary), soft_wrap=True)


def _print_pair_results(pairs: PairResults) -> None:
    table = create_table("Measure", "Value")
    for name, estimate in pairs.get_estimates().items():
        table.add_row(name, _format_estimate(estimate))
    console.print(table)
    if pairs.consistently_wrong is not None:
        title = f"\nConsistently wrong: {len(pairs.consistently_wrong)}"
        table = create_table("Label", "Question 1", "Question 2", title=title)
        for pair in pairs.consistently_wrong:
            label = "same" if pair.label else "different"
            table.add_row(label, sanitize_text(pair.question_1), sanitize_text(pair.question_2))
        console.print(table)


def _print_methods(title: str, methods: list[Method]) -> None:
    metric_names = list(methods[0].metrics)
    table = create_table(
        "Method", *(METRIC_LABELS[metric_name] for metric_name in metric_names), title=title
    )
    table.padding, table.pad_edge = (0, 0, 0, 0), False
    for column in table.columns[1:]:
        column.justify = "right"
        column.min_width = 5
    for method in methods:
        cells = (
            _format_estimate(method.metrics[metric_name], separator="\n")
            for metric_name in metric_names
        )
        table.add_row(method.name, *cells)
    console.print(table)
    console.print()


def _format_estimate(estimate: Estimate, separator: str = " ") -> str:
    return f"{estimate.value:.3f}{separator}±{estimate.margin:.3f}"
