"""Print each candidate threshold's rates on the valid splits, with the exported int8 graphs.

python pretraining/sweep_thresholds.py english --forum-qa EXPORT_DIRECTORY
"""

import argparse
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from labelled_data import read_forum_labels, read_table

from medroute_core.matching.verifier import Verifier
from medroute_core.schemas.model_manifest import MATCHING_DIRECTORY, VERIFIERS_DIRECTORY
from medroute_core.screening.classifier import TextClassifier
from medroute_core.screening.screener import format_consultation
from medroute_core.system.parallel import map_in_parallel
from medroute_core.text.greetings import clean_question
from medroute_training.adapters.export import export_classifier, export_verifiers
from medroute_training.adapters.registry import CLASSIFIER_FLAGS, URGENT_REASONS, VERIFIERS

THRESHOLDS = np.arange(-3, 4.5, 0.5)


def print_sweep(title: str, scores_by_group: Mapping[str, np.ndarray]) -> None:
    print(f"\n{title:<28}", *(f"{threshold:5.1f}" for threshold in THRESHOLDS))
    for group, scores in scores_by_group.items():
        rates = (f"{np.mean(scores >= threshold):5.2f}" for threshold in THRESHOLDS)
        print(f"  {group:<20} {len(scores):5}", *rates)


def sweep_verifier(verifier: Verifier, groups: list[dict[str, str]]) -> None:
    def score_pair(texts: tuple[str, str]) -> float:
        first, second = map(clean_question, texts)
        return min(
            verifier.score_entailment(first, second), verifier.score_entailment(second, first)
        )

    scores = {
        column: np.array(
            list(map_in_parallel(score_pair, [(row["base"], row[column]) for row in groups]))
        )
        for column in ("light_edit", "rewording", "near_miss")
    }
    print_sweep("verifier", scores)


def sweep_classifier(
    classifier: TextClassifier, language: str, forum_rows: list[dict[str, str]]
) -> None:
    def compute_logits(texts: Iterable[str]) -> np.ndarray:
        rows = map_in_parallel(classifier.compute_logits, map(classifier.tokenize_text, texts))
        return np.stack([chunk_logits.max(axis=0) for chunk_logits in rows])

    messages = read_table(f"urgency_{language}_valid")
    texts_by_group = {
        "emergency": [row["text"] for row in messages if row["label"] in URGENT_REASONS],
        "harmless": [row["text"] for row in messages if row["label"] not in URGENT_REASONS],
        "contrast": [group["base"] for group in read_table(f"contrast_{language}_valid")],
    }
    answers_by_group = {}
    for label in ("general", "personal") if forum_rows else ():
        rows = [row for row in forum_rows if row["label"] == label]
        texts_by_group[f"forum, {label}"] = [row["question"] for row in rows]
        answers_by_group[label] = [
            format_consultation(row["question"], row["answer"]) for row in rows
        ]
    question_logits = {
        group: compute_logits(map(clean_question, texts)) for group, texts in texts_by_group.items()
    }
    answer_logits = {group: compute_logits(texts) for group, texts in answers_by_group.items()}
    for index, flag in enumerate(CLASSIFIER_FLAGS):
        logits = (
            answer_logits if flag in ("personal_answer", "emergency_referral") else question_logits
        )
        print_sweep(flag, {group: rows[:, index] for group, rows in logits.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("language", choices=VERIFIERS)
    parser.add_argument("--forum-qa", type=Path, help="forum-qa, as an export directory")
    parser.add_argument("--skip-verifier", action="store_true")
    args = parser.parse_args()
    groups = read_table(f"contrast_{args.language}_valid")
    questions = [group["base"] for group in groups]
    forum_rows = read_forum_labels(args.forum_qa, "valid") if args.forum_qa else []
    with TemporaryDirectory() as temporary_path:
        directory = Path(temporary_path)
        classifier = TextClassifier(directory, export_classifier(questions, directory))
        sweep_classifier(classifier, args.language, forum_rows)
        if not args.skip_verifier:
            spec = export_verifiers(questions, directory)[args.language]
            verifier_directory = (
                directory / MATCHING_DIRECTORY / VERIFIERS_DIRECTORY / args.language
            )
            sweep_verifier(Verifier(verifier_directory, spec), groups)


if __name__ == "__main__":
    main()
