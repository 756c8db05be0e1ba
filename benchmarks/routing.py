"""Train and evaluate routing with several seeds, and print the mean of each metric.

    python benchmarks/routing.py DATA WORK [--seeds 0 1 2] [--newcomers] [--without-busiest]

Models and results are cached in WORK, so an interrupted run can be resumed.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from pydantic import BaseModel
from seeds import print_means, train_if_missing

import medroute
from medroute_core.datasets.forum import ForumDataset
from medroute_core.datasets.splits import split_consultations
from medroute_core.routing.model import RoutingModel
from medroute_core.schemas.model_manifest import ModelManifest
from medroute_core.schemas.records import Consultation, Split
from medroute_training.data.evaluation_set import EvaluationSet
from medroute_training.evaluation.metrics import compute_ranks, compute_reciprocal_rank
from medroute_training.evaluation.results import Evaluation
from medroute_training.evaluation.served import SERVED_METHOD, score_with_recommender


def write_rows(path: Path, rows: Iterable[BaseModel]) -> None:
    path.write_text("".join(f"{row.model_dump_json()}\n" for row in rows), encoding="utf-8")


def write_subset(
    export_directory: Path, output_directory: Path, predicate: Callable[[Split, Consultation], bool]
) -> Path:
    """Copy the doctors, and the consultations that satisfy `predicate` with their splits fixed."""
    dataset = ForumDataset(export_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    write_rows(output_directory / "doctors.jsonl", dataset.read_doctors())
    consultations = (
        consultation.model_copy(update={"split": split})
        for split, consultation in split_consultations(dataset)
        if predicate(split, consultation)
    )
    write_rows(output_directory / "consultations.jsonl", consultations)
    return output_directory


def write_without_busiest_doctor(export_directory: Path, output_directory: Path) -> Path:
    """Copy the export without the doctor who has the most training consultations."""
    dataset = ForumDataset(export_directory)
    counts = Counter(
        row.doctor_id for split, row in split_consultations(dataset) if split == "train"
    )
    excluded_id = counts.most_common(1)[0][0]
    write_subset(export_directory, output_directory, lambda _, row: row.doctor_id != excluded_id)
    doctors = [doctor for doctor in dataset.read_doctors() if doctor.doctor_id != excluded_id]
    write_rows(output_directory / "doctors.jsonl", doctors)
    return output_directory


def evaluate_model(export_directory: Path, model_directory: Path) -> dict[str, float]:
    cache_path = model_directory.with_suffix(".json")
    if not cache_path.exists():
        evaluation = medroute.evaluate(export_directory, model_directory)
        cache_path.write_text(evaluation.model_dump_json(), encoding="utf-8")
    results = Evaluation.model_validate_json(cache_path.read_bytes()).routing
    return {
        f"{method.name}: {metric}": estimate.value
        for method in results.methods
        for metric, estimate in method.metrics.items()
    } | {"calibration error": results.calibration_error, "triage rate": results.triage_rate.value}


def rank_doctors(export_directory: Path, model_directory: Path) -> tuple[EvaluationSet, np.ndarray]:
    dataset = ForumDataset(export_directory)
    test_set = EvaluationSet.from_dataset(dataset, ["train", "valid"], "test")
    spec = ModelManifest.read_manifest(model_directory).routing
    served = score_with_recommender(test_set, RoutingModel(model_directory, spec, "auto"))
    return test_set, compute_ranks(served.scores[SERVED_METHOD], np.random.default_rng(0))


def evaluate_cold_start(
    export_directory: Path, model_directory: Path, preset: str, seed: int
) -> dict[str, float]:
    """Remove the history of 10% of the doctors, retrain, and compare with `model_directory`."""
    doctor_ids = [doctor.doctor_id for doctor in ForumDataset(export_directory).read_doctors()]
    rng = np.random.default_rng(seed)
    new_doctor_ids = set(rng.choice(doctor_ids, len(doctor_ids) // 10, replace=False))
    work_directory = model_directory.with_name(f"{model_directory.name}-newcomers")
    cold_start_export = write_subset(
        export_directory,
        work_directory / "data",
        lambda split, row: split == "test" or row.doctor_id not in new_doctor_ids,
    )
    cold_start_model = train_if_missing(cold_start_export, work_directory / "model", preset, seed)
    test_set, baseline_ranks = rank_doctors(export_directory, model_directory)
    _, cold_start_ranks = rank_doctors(cold_start_export, cold_start_model)

    is_new = [history.doctor.doctor_id in new_doctor_ids for history in test_set.histories]
    new_doctor_relevance = test_set.relevance_mask & is_new
    has_new_doctor = new_doctor_relevance.any(axis=1)
    groups = {
        "new doctors": (has_new_doctor, new_doctor_relevance),
        "other doctors": (~has_new_doctor, test_set.relevance_mask),
    }
    conditions = {"full history": baseline_ranks, "history removed": cold_start_ranks}
    return {
        f"MRR of {group}, {condition}": compute_reciprocal_rank(ranks, relevance)[row_mask].mean()
        for group, (row_mask, relevance) in groups.items()
        for condition, ranks in conditions.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--newcomers", action="store_true", help="also measure cold start")
    parser.add_argument("--without-busiest", action="store_true")
    args = parser.parse_args()

    export_directory, work_directory = args.data, args.work
    if args.without_busiest:
        work_directory /= "without-busiest"
        export_directory = write_without_busiest_doctor(export_directory, work_directory / "data")

    metrics_by_seed = []
    for seed in args.seeds:
        model_directory = work_directory / f"{args.preset}-{seed}"
        train_if_missing(export_directory, model_directory, args.preset, seed)
        metrics = evaluate_model(export_directory, model_directory)
        if args.newcomers:
            metrics |= evaluate_cold_start(export_directory, model_directory, args.preset, seed)
        metrics_by_seed.append(metrics)
    print_means(metrics_by_seed)


if __name__ == "__main__":
    main()
