"""The verifier's network for export: DeBERTa-v3 inference on one unpadded pair."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position


def compute_entailment_log_odds(logits: Tensor, config: Any) -> Tensor:
    """Reduce an NLI model's three logits to the log-odds of entailment."""
    entailment = config.label2id["entailment"]
    others = [index for index in range(config.num_labels) if index != entailment]
    return logits[:, entailment] - logits[:, others].logsumexp(dim=1)


class VerifierNetwork(nn.Module):
    """Gives the same result as the Hugging Face model, with less work for short inputs.

    That model projects all 512 relative positions in each layer of each call, and scores every
    token against them. Here the projections are constants, of which `2 * length - 1` are used.
    """

    def __init__(self, model: Any, max_tokens: int) -> None:
        super().__init__()
        self._config, self._max_tokens = model.config, max_tokens
        embeddings, encoder = model.deberta.embeddings, model.deberta.encoder
        self.embedding_norm = embeddings.LayerNorm
        # The layer norm cancels each row's scale, so the int8 table needs no scale factors.
        table = embeddings.word_embeddings.weight.detach()
        scales = table.abs().amax(dim=1, keepdim=True).clamp(min=1e-9) / 127
        self.word_table = nn.Buffer((table / scales).round().to(torch.int8))

        distances = torch.arange(1 - max_tokens, max_tokens)
        span = self._config.position_buckets
        buckets = make_log_bucket_position(distances, span, encoder.max_relative_positions).long()
        with torch.no_grad():
            positions = encoder.get_rel_embedding()[None, buckets + span]
            self.layers = nn.ModuleList(_Layer(layer, positions) for layer in encoder.layer)
        self.pooler, self.classifier = model.pooler, model.classifier

    def forward(self, input_ids: Tensor) -> Tensor:
        length = input_ids.shape[1]
        offsets = torch.arange(length)
        distance_indexes = offsets[:, None] - offsets + (length - 1)
        distance_rows = slice(self._max_tokens - length, self._max_tokens + length - 1)
        states = self.embedding_norm(self.word_table[input_ids].float())
        for layer in self.layers:
            states = layer(states, distance_rows, distance_indexes)
        return compute_entailment_log_odds(self.classifier(self.pooler(states)), self._config)


class _Layer(nn.Module):
    def __init__(self, layer: Any, positions: Tensor) -> None:
        super().__init__()
        self.layer, attention = layer, layer.attention.self
        self._head_count: int = attention.num_attention_heads
        self._head_dimension: int = attention.attention_head_size
        self.position_keys, self.position_queries = (
            nn.Buffer(self._split_heads(projection(positions)).mT.contiguous())
            for projection in (attention.key_proj, attention.query_proj)
        )

    def forward(self, states: Tensor, distance_rows: slice, distance_indexes: Tensor) -> Tensor:
        attention = self.layer.attention.self
        queries, keys, values = (
            self._split_heads(projection(states))
            for projection in (attention.query_proj, attention.key_proj, attention.value_proj)
        )
        indexes = distance_indexes.expand(self._head_count, -1, -1)
        content_to_position = (queries @ self.position_keys[..., distance_rows]).gather(2, indexes)
        position_to_content = (keys @ self.position_queries[..., distance_rows]).gather(
            2, indexes.transpose(1, 2)
        )
        scores = queries @ keys.transpose(1, 2)
        scores = scores + content_to_position + position_to_content.transpose(1, 2)
        weights = (scores / (3 * self._head_dimension) ** 0.5).softmax(dim=2)
        context = (weights @ values).transpose(0, 1)
        context = context.reshape(1, -1, self._head_count * self._head_dimension)
        states = self.layer.attention.output(context, states)
        output: Tensor = self.layer.output(self.layer.intermediate(states), states)
        return output

    def _split_heads(self, states: Tensor) -> Tensor:
        return states.reshape(-1, self._head_count, self._head_dimension).transpose(0, 1)
