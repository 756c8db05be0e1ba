"""Train and evaluate similar questions with several seeds, and print the mean of each metric.

    python benchmarks/similar.py PAIRS WORK [--archive DATA] [--without-pairs] [--seeds 0 1 2]

With --without-pairs, the model is trained on the archive alone, and PAIRS is only evaluated.
Models in WORK are reused.
"""

import argparse
from pathlib import Path

from seeds import print_means, train_if_missing

import medroute


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pairs", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--archive", type=Path, help="an export whose questions join the archive")
    parser.add_argument("--without-pairs", action="store_true")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    args = parser.parse_args()
    if args.without_pairs and not args.archive:
        parser.error("--without-pairs requires --archive")

    training_data = args.archive if args.without_pairs else args.pairs
    metrics_by_seed = []
    for seed in args.seeds:
        name = f"{args.preset}-{'without' if args.without_pairs else 'with'}-pairs-{seed}"
        model = train_if_missing(training_data, args.work / name, args.preset, seed)
        evaluation = medroute.evaluate(
            args.archive or args.pairs, model, pairs=args.pairs, split=args.split
        )
        estimates = evaluation.pairs.get_estimates()
        metrics_by_seed.append({name: estimate.value for name, estimate in estimates.items()})
    print_means(metrics_by_seed)


if __name__ == "__main__":
    main()
