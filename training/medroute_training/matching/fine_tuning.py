"""Fine-tunes an encoder on labelled pairs."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched, chain

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from medroute_core.schemas.records import Pair
from medroute_core.system.progress import track_progress
from medroute_core.text.greetings import clean_question
from medroute_training.encoder.optimizer import EncoderOptimizer, make_shuffled_batches
from medroute_training.encoder.torch_encoder import TorchEncoder

_EPOCH_COUNT = 2
_GROUPS_PER_BATCH = 16
_PAIRS_PER_GROUP = 3
_LEARNING_RATE = 1e-4
# Constants, so that the encoders of all folds have the same scale of cosines.
_LOGIT_SCALE, _BOUNDARY_COSINE = 15.0, 0.7
_LENGTH_BUCKET_COUNT = 3


def fine_tune_on_pairs(
    encoder: TorchEncoder, pairs: Sequence[Pair], rng: np.random.Generator, description: str
) -> None:
    groups = _group_by_question(pairs)
    lengths = [len(group[0].question_1) for group in groups]
    batches = make_shuffled_batches(lengths, _GROUPS_PER_BATCH, _EPOCH_COUNT, rng)
    learning_rate = _LEARNING_RATE * 384 / max(384, encoder.spec.width)
    optimizer = EncoderOptimizer(encoder, learning_rate, len(batches))
    for indexes in track_progress(batches, description):
        optimizer.update_weights(
            _compute_loss(encoder, [pair for index in indexes for pair in groups[index]])
        )


def _group_by_question(pairs: Sequence[Pair]) -> list[Sequence[Pair]]:
    """A shared `question_1` is then encoded once, in the same batch as its negatives."""
    pairs_by_question = defaultdict(list)
    for pair in pairs:
        pairs_by_question[pair.question_1].append(pair)
    return [
        group
        for question_pairs in pairs_by_question.values()
        for group in batched(question_pairs, _PAIRS_PER_GROUP, strict=False)
    ]


def _compute_loss(encoder: TorchEncoder, batch: Sequence[Pair]) -> Tensor:
    text_pairs = [(pair.question_1, pair.question_2) for pair in batch]
    texts = sorted(dict.fromkeys(chain(*text_pairs)), key=len)
    buckets = filter(len, np.array_split(np.arange(len(texts)), _LENGTH_BUCKET_COUNT))
    vectors = torch.cat(
        [
            encoder.embed_texts([clean_question(texts[index]) for index in bucket])
            for bucket in buckets
        ]
    )
    indexes = torch.tensor([[texts.index(text) for text in pair] for pair in text_pairs])
    first, second = indexes.to(encoder.device).T
    labels = torch.tensor([pair.label for pair in batch], device=encoder.device)

    logits = _LOGIT_SCALE * (vectors @ vectors.T - _BOUNDARY_COSINE)
    pair_loss = binary_cross_entropy_with_logits(logits[first, second], labels.float())
    return pair_loss + _compute_in_batch_loss(logits, first[labels], second[labels]) / len(batch)


def _compute_in_batch_loss(logits: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Each question must rank its duplicate above the other questions of the batch."""
    adjacency = torch.eye(len(logits), device=logits.device)
    adjacency[first, second] = adjacency[second, first] = 1
    queries, targets = torch.cat([first, second]), torch.cat([second, first])
    other_positives = (adjacency @ adjacency)[queries] > 0
    other_positives[torch.arange(len(queries)), targets] = False
    masked_logits = logits[queries].masked_fill(other_positives, -torch.inf)
    return cross_entropy(masked_logits, targets, reduction="sum") / 2
