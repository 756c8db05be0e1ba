"""Pooling layers that compute one doctor embedding from a profile and dialogues."""

from typing import Literal

import torch
from torch import Tensor, nn

MASKED_LOGIT = -1e4
"""Zero probability after a softmax. It is finite, so a fully masked row gives no NaN."""

type TextSource = Literal["profile", "dialogues", "both"]


def compute_masked_mean(memory: Tensor, present: Tensor) -> Tensor:
    weights = present.to(memory.dtype)[..., None]
    return (memory * weights).sum(dim=1) / weights.sum(dim=1).clamp(min=1)


def _compute_masked_softmax(logits: Tensor, present: Tensor) -> Tensor:
    return logits.masked_fill(~present, MASKED_LOGIT).softmax(dim=-1)


class Pooling(nn.Module):
    """The mean of a doctor's text vectors; subclasses weight them by attention.

    A missing profile is a row of zeros. Each source is the fallback when the other is missing.
    """

    def __init__(self, source: TextSource = "dialogues", *, use_profile_query: bool = True) -> None:
        super().__init__()
        self._source = source
        self._use_profile_query = use_profile_query

    def forward(self, profiles: Tensor, dialogues: Tensor, present: Tensor) -> Tensor:
        """Shapes: (doctors, dimension), (doctors, slots, dimension) and (doctors, slots)."""
        has_profile = profiles.abs().sum(dim=1, keepdim=True) > 0
        has_history = present.to(profiles.dtype).sum(dim=1, keepdim=True) > 0
        if self._source == "profile":
            return self.pool_memory(profiles, profiles[:, None], torch.ones_like(has_profile))
        query = compute_masked_mean(dialogues, present)
        if self._use_profile_query:
            query = torch.where(has_profile, profiles, query)
        include_profile = has_profile if self._source == "both" else has_profile & ~has_history
        memory = torch.cat([profiles[:, None], dialogues], dim=1)
        return self.pool_memory(query, memory, torch.cat([include_profile, present], dim=1))

    def pool_memory(self, query: Tensor, memory: Tensor, present: Tensor) -> Tensor:
        return compute_masked_mean(memory, present)


class ProfileDialogueAverage(Pooling):
    """The average of the profile and the mean dialogue."""

    def pool_memory(self, query: Tensor, memory: Tensor, present: Tensor) -> Tensor:
        return (query + compute_masked_mean(memory, present)) / 2


class DotAttention(Pooling):
    def pool_memory(self, query: Tensor, memory: Tensor, present: Tensor) -> Tensor:
        logits = (memory @ query[..., None])[..., 0] * query.shape[1] ** 0.5
        return (_compute_masked_softmax(logits, present)[..., None] * memory).sum(dim=1)


class ConcatAttention(Pooling):
    def __init__(self, dimension: int, hidden_dimension: int = 128) -> None:
        super().__init__()
        self._scale = dimension**0.5
        self.query = nn.Linear(dimension, hidden_dimension)
        self.key = nn.Linear(dimension, hidden_dimension, bias=False)
        self.logit = nn.Linear(hidden_dimension, 1)

    def pool_memory(self, query: Tensor, memory: Tensor, present: Tensor) -> Tensor:
        hidden = (self._scale * (self.query(query)[:, None] + self.key(memory))).tanh()
        weights = _compute_masked_softmax(self.logit(hidden)[..., 0], present)
        return (weights[..., None] * memory).sum(dim=1)


class MultiHeadAttention(Pooling):
    """Equations 1 to 4 of the paper.

    There is one query per doctor, so the key and value projections are applied once per doctor
    instead of once per dialogue, with the same result.
    """

    def __init__(
        self,
        dimension: int,
        heads: int = 6,
        source: TextSource = "dialogues",
        *,
        use_profile_query: bool = True,
    ) -> None:
        super().__init__(source, use_profile_query=use_profile_query)
        self._dimension, self._head_count = dimension, heads
        self._head_dimension = -(-dimension // heads)
        self.query, self.key, self.value = (
            nn.Linear(dimension, heads * self._head_dimension, bias=False) for _ in range(3)
        )
        self.output = nn.Linear(heads * self._head_dimension, dimension, bias=False)
        self.dropout = nn.Dropout(0.2)

    def initialize_as_mean(self) -> None:
        """Initialize to unweighted mean pooling, a strong baseline on a small forum."""
        nn.init.zeros_(self.query.weight)
        nn.init.eye_(self.value.weight)
        nn.init.eye_(self.output.weight)

    def pool_memory(self, query: Tensor, memory: Tensor, present: Tensor) -> Tensor:
        shape = (self._head_count, self._head_dimension, self._dimension)
        queries = self.query(query).reshape(-1, self._head_count, self._head_dimension)
        projected_queries = torch.einsum("dhs,hsw->dhw", queries, self.key.weight.reshape(shape))
        # Inputs have unit norm; the factor `dimension` gives them the unit variance of BERT's.
        scale = self._dimension / self._head_dimension**0.5
        logits = projected_queries @ memory.transpose(1, 2) * scale
        pooled = self.dropout(_compute_masked_softmax(logits, present[:, None])) @ memory
        head_outputs = torch.einsum("dhw,hsw->dhs", pooled, self.value.weight.reshape(shape))
        embedding: Tensor = self.output(head_outputs.flatten(1))
        return embedding
