"""The pooling modes of sentence-transformers, which reduce token states to one vector."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize


class UnitNormalization(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return normalize(vectors, dim=-1)


def compute_weighted_mean(states: Tensor, weights: Tensor) -> Tensor:
    return (states * weights).sum(dim=1) / weights.sum(dim=1).clamp(min=1e-3)


def _weight_by_position(mask: Tensor) -> Tensor:
    return mask * torch.ones_like(mask).cumsum(dim=1)


def _select_peak_state(states: Tensor, scores: Tensor) -> Tensor:
    return (states * (scores == scores.amax(dim=1, keepdim=True))).sum(dim=1)


POOLING_FUNCTIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda states, mask: compute_weighted_mean(states, mask * (mask.cumsum(dim=1) == 1)),
    "max": lambda states, mask: (states - 1e4 * (1 - mask)).amax(dim=1),
    "mean": compute_weighted_mean,
    "mean_sqrt_len_tokens": lambda states, mask: (
        compute_weighted_mean(states, mask) * mask.sum(dim=1).sqrt()
    ),
    "weightedmean": lambda states, mask: compute_weighted_mean(states, _weight_by_position(mask)),
    "lasttoken": lambda states, mask: _select_peak_state(states, _weight_by_position(mask)),
}
"""Each takes states (texts, tokens, dimension) and a float mask (texts, tokens, 1)."""
