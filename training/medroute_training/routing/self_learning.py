"""The paper's first stage: classify whether a dialogue and a profile have the same doctor."""

import logging
from itertools import batched

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from medroute_core.system.progress import track_progress
from medroute_training.data.routing_dataset import RoutingDataset
from medroute_training.encoder.optimizer import EncoderOptimizer, make_shuffled_batches
from medroute_training.encoder.torch_encoder import TorchEncoder

log = logging.getLogger(__name__)

_EPOCH_COUNT = 2
_LEARNING_RATE = 5e-5
# A profile is long, so each encoded profile is reused for several of its doctor's dialogues.
_PROFILES_PER_STEP = 8
_DIALOGUES_PER_PROFILE = 5


def run_self_learning(
    encoder: TorchEncoder, dataset: RoutingDataset, rng: np.random.Generator
) -> None:
    """Fine-tune `encoder` in place, so that the next stage starts from these weights."""
    groups = [
        (row, texts)
        for row, doctor_dialogues in enumerate(dataset.dialogues)
        if dataset.profiles[row]
        for texts in batched(doctor_dialogues, _DIALOGUES_PER_PROFILE, strict=False)
    ]
    if len({row for row, _ in groups}) < 2:
        log.warning("Skipping self-learning: it needs two doctors with a profile and a history.")
        return

    batches = make_shuffled_batches([1] * len(groups), _PROFILES_PER_STEP, _EPOCH_COUNT, rng)
    scale = torch.nn.Parameter(torch.tensor(10.0, device=encoder.device))
    bias = torch.nn.Parameter(torch.tensor(-5.0, device=encoder.device))
    optimizer = EncoderOptimizer(encoder, _LEARNING_RATE, len(batches), extra=[scale, bias])
    for group_indices in track_progress(batches, "Self-learning"):
        batch = [groups[index] for index in group_indices]
        profiles = encoder.embed_texts([dataset.profiles[row] for row, _ in batch])
        dialogues = encoder.embed_texts([text for _, texts in batch for text in texts])
        owners = torch.tensor([row for row, texts in batch for _ in texts])
        labels = (owners[:, None] == torch.tensor([row for row, _ in batch])).to(profiles)
        positive_weight = (1 - labels).sum().clamp(min=1) / labels.sum()
        logits = scale * dialogues @ profiles.T + bias
        optimizer.update_weights(
            binary_cross_entropy_with_logits(logits, labels, pos_weight=positive_weight)
        )
