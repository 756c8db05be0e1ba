"""Training and reporting for the benchmarks that run several seeds."""

from pathlib import Path

import numpy as np

import medroute


def train_if_missing(export_directory: Path, model_directory: Path, preset: str, seed: int) -> Path:
    if not model_directory.exists():
        medroute.train(export_directory, model_directory, preset=preset, seed=seed)
    return model_directory


def print_means(metrics_by_seed: list[dict[str, float]]) -> None:
    for name in metrics_by_seed[0]:
        values = [metrics.get(name, np.nan) for metrics in metrics_by_seed]
        print(f"{name:<46} {np.mean(values):.4f}  ({' '.join(f'{value:.3f}' for value in values)})")
