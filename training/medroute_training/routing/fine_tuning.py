"""Fine-tune the encoder with a softmax over doctors.

As in a snapshot, a doctor is the centroid of their texts, not a learned vector. The latest vector
of each text is cached, so that a step encodes only its batch.
"""

import math
from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor

from medroute_core.routing.roster_building import PROFILE_WEIGHT
from medroute_core.schemas.records import normalize_departments
from medroute_core.system.progress import track_progress
from medroute_training.data.evaluation_set import RoutedQuestion, build_relevance_mask
from medroute_training.data.routing_dataset import RoutingDataset
from medroute_training.encoder.optimizer import EncoderOptimizer, make_shuffled_batches
from medroute_training.encoder.torch_encoder import TorchEncoder
from medroute_training.routing.attention import MASKED_LOGIT

_EPOCH_COUNT = 3
_BATCH_SIZE = 32
_EMBEDDING_LEARNING_RATE = 1e-3
_LOGIT_SCALE = 20
_DEPARTMENT_LOSS_WEIGHT = 0.5
_TOKEN_DROPOUT = 0.1
_MAX_TOKENS = 160


def fine_tune_on_doctors(
    encoder: TorchEncoder,
    dataset: RoutingDataset,
    cold_start_rows: Collection[int],
    rng: np.random.Generator,
) -> None:
    """Train on the questions and profiles of `dataset`.

    The profiles of the doctors in `cold_start_rows`, and of those with no history, are excluded.
    """
    profiles = [
        RoutedQuestion(profile, (row,))
        for row, profile in enumerate(dataset.profiles)
        if profile and row not in cold_start_rows and dataset.histories[row].consultations
    ]
    examples = dataset.train + profiles
    texts = [example.text for example in examples]
    token_rows = [encoder.tokenizer.tokenize_text(text).ids for text in texts]
    text_weights = torch.tensor([1.0] * len(dataset.train) + [PROFILE_WEIGHT] * len(profiles))
    doctor_count = len(dataset.histories)

    def compute_centroid_weights(batch: Sequence[int]) -> Tensor:
        """Return the weight of each text in `batch` (row) in each doctor's sum (column)."""
        relevance_mask = build_relevance_mask([examples[index] for index in batch], doctor_count)
        weights = torch.from_numpy(relevance_mask) * text_weights[list(batch), None]
        return weights.to(encoder.device)

    cached_vectors = torch.from_numpy(encoder.encode_texts(texts, "Encoding texts"))
    cached_vectors = cached_vectors.to(encoder.device)
    doctor_sums = torch.zeros(doctor_count, encoder.spec.width, device=encoder.device)
    for chunk in torch.arange(len(texts)).split(1024):
        doctor_sums += compute_centroid_weights(chunk.tolist()).T @ cached_vectors[chunk]

    same_department = _build_same_department_matrix(dataset).to(encoder.device)
    token_counts = [len(token_ids) for token_ids in token_rows]
    batches = make_shuffled_batches(token_counts, _BATCH_SIZE, _EPOCH_COUNT, rng)
    optimizer = EncoderOptimizer(
        encoder,
        _compute_learning_rate(encoder),
        len(batches),
        embedding_learning_rate=_EMBEDDING_LEARNING_RATE,
    )
    for batch in track_progress(batches, "Fine-tuning the encoder"):
        vectors = encoder.embed_tokens([_drop_tokens(token_rows[index], rng) for index in batch])
        centroid_weights = compute_centroid_weights(batch)
        cosines, is_defined = compute_leave_one_out_cosines(
            vectors, cached_vectors[batch], centroid_weights, doctor_sums
        )
        optimizer.update_weights(
            _compute_loss(cosines, is_defined, centroid_weights > 0, same_department)
        )
        doctor_sums += centroid_weights.T @ (vectors.detach() - cached_vectors[batch])
        cached_vectors[batch] = vectors.detach()


def compute_leave_one_out_cosines(
    vectors: Tensor, cached_vectors: Tensor, centroid_weights: Tensor, doctor_sums: Tensor
) -> tuple[Tensor, Tensor]:
    """Return each text's cosine with each doctor's sum minus that text's cached vector.

    The second result is a mask of the defined cosines, whose remaining sum is not zero.
    """
    self_products = (vectors * cached_vectors).sum(dim=1, keepdim=True)
    inner_products = vectors @ doctor_sums.T - centroid_weights * self_products
    squared_norms = (
        doctor_sums.square().sum(dim=1)
        - 2 * centroid_weights * (cached_vectors @ doctor_sums.T)
        + centroid_weights.square()
    )
    return inner_products / squared_norms.clamp(min=0.01).sqrt(), squared_norms > 0.01


def _compute_loss(
    cosines: Tensor, is_defined: Tensor, relevance_mask: Tensor, same_department: Tensor
) -> Tensor:
    """Return the cross-entropy of the relevant doctors plus that of their departments."""
    logits = (_LOGIT_SCALE * cosines).masked_fill(~is_defined, MASKED_LOGIT)
    log_probabilities = logits.log_softmax(dim=1)
    targets = (relevance_mask & is_defined).float()
    doctor_loss = -(log_probabilities * targets).sum(dim=1) / targets.sum(dim=1).clamp(min=1)
    in_department = (relevance_mask.float() @ same_department > 0) & is_defined
    department_terms = log_probabilities.masked_fill(~in_department, MASKED_LOGIT)
    department_loss = -department_terms.logsumexp(dim=1) * in_department.any(dim=1)
    return (doctor_loss + _DEPARTMENT_LOSS_WEIGHT * department_loss).mean()


def _build_same_department_matrix(dataset: RoutingDataset) -> Tensor:
    names = normalize_departments(history.doctor.department for history in dataset.histories)
    return torch.from_numpy((names[:, None] == names) & (names != "")).float()


def _compute_learning_rate(encoder: TorchEncoder) -> float:
    """A deeper encoder needs a lower learning rate to stay stable."""
    return 3e-4 / math.sqrt(encoder.network.transformer.config.num_hidden_layers)


def _drop_tokens(token_ids: Sequence[int], rng: np.random.Generator) -> list[int]:
    """Apply token dropout and truncate to `_MAX_TOKENS`, retaining the first and last tokens."""
    keep_mask = rng.random(len(token_ids)) >= _TOKEN_DROPOUT
    keep_mask[_MAX_TOKENS - 1 :] = False
    keep_mask[[0, -1]] = True
    return [token_id for token_id, keep in zip(token_ids, keep_mask, strict=True) if keep]
