"""The text classifier's network: a sentence encoder with a per-token head."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool1d

_WINDOW_TOKENS = 11
"""About one clause. Windows need no punctuation, which many posts lack."""


class ClassifierNetwork(nn.Module):
    """Adds the logits of the highest-scoring window to the logits of the whole text.

    The window term finds one clause in a long post. The whole-text term lets the rest of the post
    put that clause in the past or make it hypothetical.
    """

    def __init__(self, transformer: Any, label_count: int) -> None:
        super().__init__()
        self.transformer = transformer
        self.head = nn.Linear(transformer.config.hidden_size, 2 * label_count)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        states = self.transformer(input_ids=input_ids, attention_mask=attention_mask)[0]
        mask = attention_mask[:, None].to(states.dtype)
        window_logits, text_logits = (self.head(states).transpose(1, 2) * mask).chunk(2, dim=1)
        window_sums, window_sizes = (
            avg_pool1d(values, _WINDOW_TOKENS, stride=1, padding=_WINDOW_TOKENS // 2)
            for values in (window_logits, mask)
        )
        window_means = window_sums / window_sizes.clamp(min=1e-6) - 1e4 * (1 - mask)
        text_means: Tensor = text_logits.sum(dim=2) / mask.sum(dim=2)
        return torch.amax(window_means, dim=2) + text_means
