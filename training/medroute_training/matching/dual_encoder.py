"""Joins a pretrained encoder and a fine-tuned copy of it into one encoder."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn

from medroute_training.encoder.torch_encoder import TorchEncoder


class _ConcatenatedNetwork(nn.Module):
    def __init__(self, pretrained: Any, tuned: Any) -> None:
        super().__init__()
        self.pretrained, self.tuned = pretrained, tuned
        self.transformer = pretrained.transformer

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        halves = [network(input_ids, attention_mask) for network in (self.pretrained, self.tuned)]
        return torch.cat(halves, dim=1) / math.sqrt(2)


def copy_for_tuning(encoder: TorchEncoder) -> TorchEncoder:
    """The word embeddings, which are most of the weights, are frozen and shared."""
    embeddings = encoder.network.transformer.get_input_embeddings().requires_grad_(False)
    return copy.deepcopy(encoder, {id(embeddings): embeddings})


def concatenate_encoders(pretrained: TorchEncoder, tuned: TorchEncoder) -> TorchEncoder:
    """Search uses the pretrained half, because tuning on pairs makes retrieval worse."""
    encoder = copy.copy(pretrained)
    encoder.network = _ConcatenatedNetwork(pretrained.network, tuned.network)
    encoder.spec = pretrained.spec.model_copy(update={"width": 2 * pretrained.spec.width})
    return encoder
