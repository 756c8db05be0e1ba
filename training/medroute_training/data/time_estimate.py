"""Estimate the training time of `--preset fast` on this machine's CPU, without PyTorch."""

import re
import time
from collections.abc import Sequence
from itertools import chain

import numpy as np

from medroute_core.schemas.records import Pair
from medroute_core.system.arrays import sample_evenly
from medroute_core.text.characters import HAN_RANGE
from medroute_training.data.routing_dataset import RoutingDataset
from medroute_training.presets import PRESETS

_WEIGHTS_PER_LAYER = 12 * 384**2
_ENGLISH_LAYER_COUNT, _MULTILINGUAL_LAYER_COUNT = 6, 12
# Forward passes over each text. A pass with gradients counts as three.
_ROUTING_PASS_COUNT, _PAIR_PASS_COUNT = 1 + 3 * 3, 2 * 3 + 2
_EFFICIENCY = 0.7
"""The measured throughput of training, as a fraction of that of a plain matrix product."""
_EXPORT_SECONDS = 25
_TOKEN_PATTERN = re.compile(rf"[{HAN_RANGE}]{{1,2}}|[^\W{HAN_RANGE}]{{1,7}}|\S")
_MAX_SAMPLE_TEXTS = 500


def estimate_training_minutes(dataset: RoutingDataset | None, pairs: Sequence[Pair]) -> float:
    pair_texts = list({text for pair in pairs for text in (pair.question_1, pair.question_2)})
    flop_count = _PAIR_PASS_COUNT * _estimate_flop_count(pair_texts)
    if dataset:
        train_texts = [question.text for question in dataset.train] + dataset.profiles
        history_questions = {
            entry.question for history in dataset.histories for entry in history.consultations
        }
        flop_count += _ROUTING_PASS_COUNT * _estimate_flop_count(train_texts)
        flop_count += _estimate_flop_count([*history_questions, *chain(*dataset.dialogues)])
    compute_seconds = flop_count / (_EFFICIENCY * _measure_flops_per_second())
    export_seconds = _EXPORT_SECONDS * (1 + bool(dataset))
    return round((compute_seconds + export_seconds) / 60, 1)


def _estimate_flop_count(texts: Sequence[str]) -> float:
    """Estimate the floating-point operations of one forward pass over `texts`."""
    if not (sample := sample_evenly(texts, _MAX_SAMPLE_TEXTS)):
        return 0
    max_tokens = PRESETS["fast"].max_tokens
    token_counts = [min(max_tokens, 2 + len(_TOKEN_PATTERN.findall(text))) for text in sample]
    joined_text = "".join(sample)
    is_english = len(joined_text.encode()) < 1.05 * len(joined_text)
    layer_count = _ENGLISH_LAYER_COUNT if is_english else _MULTILINGUAL_LAYER_COUNT
    return float(2 * _WEIGHTS_PER_LAYER * layer_count * np.mean(token_counts) * len(texts))


def _measure_flops_per_second() -> float:
    matrix, durations = np.ones((1024, 1024), np.float32), []
    for _ in range(5):
        start_time = time.perf_counter()
        matrix @ matrix
        durations.append(time.perf_counter() - start_time)
    return 2 * 1024**3 / min(durations)
