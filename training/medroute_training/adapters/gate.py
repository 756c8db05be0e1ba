"""The urgency gate's network: small convolutional networks over pretrained word embeddings."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pad

from medroute_training.encoder.pooling import POOLING_FUNCTIONS

WEIGHTS_FILE = "model.safetensors"
_MEMBER_COUNT = 3
_DIMENSION = 96
_DILATIONS = (1, 2)


class GateMember(nn.Module):
    def __init__(self, embedding_dimension: int) -> None:
        super().__init__()
        self.projection = nn.Linear(embedding_dimension, _DIMENSION)
        self.convolutions = nn.ModuleList(nn.Linear(3 * _DIMENSION, _DIMENSION) for _ in _DILATIONS)
        self.head = nn.Sequential(
            nn.Linear(2 * _DIMENSION, _DIMENSION), nn.ReLU(), nn.Linear(_DIMENSION, 1)
        )

    def project_embeddings(self, word_embeddings: Tensor) -> Tensor:
        states: Tensor = self.projection(layer_norm(word_embeddings, word_embeddings.shape[-1:]))
        return states

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """Return one logit for each text. The convolutions are matrix products, for int8."""
        states = states * mask
        for dilation, convolution in zip(_DILATIONS, self.convolutions, strict=True):
            padded = pad(states, (0, 0, dilation, dilation))
            windows = [padded[:, : -2 * dilation], states, padded[:, 2 * dilation :]]
            states = (states + convolution(torch.cat(windows, dim=2)).relu()) * mask
        pooled = [POOLING_FUNCTIONS[mode](states, mask) for mode in ("max", "mean")]
        logits: Tensor = self.head(torch.cat(pooled, dim=1))[:, 0]
        return logits


def create_members(embedding_dimension: int) -> nn.ModuleList:
    return nn.ModuleList(GateMember(embedding_dimension) for _ in range(_MEMBER_COUNT))


class GateEnsemble(nn.Module):
    """Averages the members, which miss different texts. Their projections are precomputed."""

    def __init__(self, members: list[GateMember], word_embeddings: Tensor) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        tables = [member.project_embeddings(word_embeddings) for member in members]
        self.table = nn.Embedding.from_pretrained(torch.cat(tables, dim=1).detach())

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        mask = attention_mask[..., None].float()
        inputs = self.table(input_ids).split(_DIMENSION, dim=2)
        logits = [member(states, mask) for member, states in zip(self.members, inputs, strict=True)]
        return torch.stack(logits).mean(dim=0)
