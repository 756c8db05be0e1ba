"""Distil the fine-tuned encoder into a static query encoder with the same vector space."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, normalize

from medroute_core.inference.static_encoder import StaticEncoder, StaticWeights
from medroute_core.inference.tokenization import TokenIdRows, batch_by_length
from medroute_core.routing.roster_building import VectorsByText
from medroute_core.system.arrays import FloatArray, QuantizedVectors, sample_evenly
from medroute_core.system.progress import track_progress
from medroute_training.data.routing_dataset import RoutingDataset
from medroute_training.encoder.optimizer import make_shuffled_batches
from medroute_training.encoder.torch_encoder import TorchEncoder

_MAX_TEXTS = 60_000
_TOKENS_PER_SPAN = 30
"""One span is sampled for this many tokens of text, so that their cost is proportional."""
_MAX_SPANS = 40_000
_SPAN_LENGTHS = (6, 14, 22)
_QUESTION_SPAN_FRACTION = 2 / 3
_TEACHER_BATCH_TOKENS = 2048
_HIDDEN_DIMENSION = 512
_HIDDEN_SCALE = 8
"""Unit vectors have small components, which would slow the MLP's training."""
_RESIDUAL_SCALE = 3
_TOKEN_DROPOUT = 0.1
_EPOCH_COUNT = 10
_BATCH_SIZE = 128
_LEARNING_RATE = 3e-3


class StaticNetwork(nn.Module):
    """The trainable form of `StaticEncoder`.

    A token's vector is a linear map of the teacher's word embedding, which generalizes to tokens
    that the forum lacks. Each of `trained_ids` also has a free residual.
    """

    def __init__(self, word_embeddings: Tensor, trained_ids: Tensor, output_dimension: int) -> None:
        super().__init__()
        self._word_embeddings = word_embeddings
        token_count, dimension = word_embeddings.shape
        self._residual_rows = torch.zeros(token_count, dtype=torch.long)
        self._residual_rows[trained_ids] = torch.arange(1, len(trained_ids) + 1)
        self.residuals = nn.Embedding(len(trained_ids) + 1, dimension, padding_idx=0)
        self.importance = nn.Linear(dimension, 1)
        self.projection = nn.Linear(dimension, output_dimension, bias=False)
        self.hidden = nn.Linear(output_dimension, _HIDDEN_DIMENSION)
        self.output = nn.Linear(_HIDDEN_DIMENSION, output_dimension)
        nn.init.zeros_(self.residuals.weight)
        nn.init.zeros_(self.importance.weight)
        nn.init.eye_(self.projection.weight)

    def _embed_tokens(self, token_ids: Tensor) -> Tensor:
        vectors = layer_norm(self._word_embeddings[token_ids], self._word_embeddings.shape[1:])
        vectors = vectors + _RESIDUAL_SCALE * self.residuals(self._residual_rows[token_ids])
        weighted_vectors: Tensor = vectors * self.importance(vectors).sigmoid()
        return weighted_vectors

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        unique_ids, indices = input_ids.unique(return_inverse=True)
        counts = torch.zeros(len(input_ids), len(unique_ids))
        counts.scatter_add_(1, indices, attention_mask.float())
        pooled = normalize(self.projection(counts @ self._embed_tokens(unique_ids)))
        correction = self.output(self.hidden(_HIDDEN_SCALE * pooled).relu()) / _HIDDEN_SCALE
        return normalize(pooled + correction)

    @torch.no_grad()
    def export_weights(self) -> StaticWeights:
        id_blocks = torch.arange(len(self._word_embeddings)).split(8192)
        table = QuantizedVectors.from_blocks(
            self.projection(self._embed_tokens(token_ids)).numpy() for token_ids in id_blocks
        )
        return StaticWeights(
            token_codes=table.codes,
            token_scales=table.scales,
            hidden_weights=_HIDDEN_SCALE * self.hidden.weight.numpy(),
            hidden_bias=self.hidden.bias.numpy(),
            output_weights=self.output.weight.numpy() / _HIDDEN_SCALE,
            output_bias=self.output.bias.numpy() / _HIDDEN_SCALE,
        )


def distil_query_encoder(
    teacher: TorchEncoder, dataset: RoutingDataset, vectors: VectorsByText, rng: np.random.Generator
) -> StaticEncoder:
    """Fit the teacher's `vectors` outside the valid split, and its vectors of random spans."""
    tokenizer = teacher.tokenizer
    valid_texts = {question.text for question in dataset.valid}
    texts = sample_evenly(
        [text for text in vectors if text and text not in valid_texts], _MAX_TEXTS
    )
    text_rows = [tokenizer.tokenize_text(text).ids for text in texts]
    question_rows = [tokenizer.tokenize_text(question.text).ids for question in dataset.train]
    span_rows = _sample_spans(question_rows, text_rows, rng)
    text_vectors = np.stack([vectors[text] for text in texts])
    targets = torch.from_numpy(np.vstack([text_vectors, _encode_rows(teacher, span_rows)]))
    rows = text_rows + span_rows

    word_embeddings = teacher.network.transformer.get_input_embeddings().weight.detach().cpu()
    trained_ids = torch.tensor(sorted({token_id for row in rows for token_id in row}))
    network = StaticNetwork(word_embeddings, trained_ids, teacher.spec.width)
    batches = make_shuffled_batches(list(map(len, rows)), _BATCH_SIZE, _EPOCH_COUNT, rng)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, _LEARNING_RATE, len(batches), pct_start=0.1, cycle_momentum=False
    )
    for batch in track_progress(batches, "Distilling the query encoder"):
        arrays = tokenizer.pad_rows([rows[index] for index in batch])
        input_ids, mask = map(torch.from_numpy, arrays.values())
        mask[:, 1:] *= torch.rand(mask[:, 1:].shape) >= _TOKEN_DROPOUT
        loss = 1 - (network(input_ids, mask) * targets[batch]).sum(dim=1).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return StaticEncoder(tokenizer.backend, teacher.spec, network.export_weights())


def _sample_spans(
    question_rows: TokenIdRows, text_rows: TokenIdRows, rng: np.random.Generator
) -> list[list[int]]:
    """Short spans show each token in more contexts. They retain the first and last tokens."""
    spans = []
    for _ in range(min(_MAX_SPANS, sum(map(len, text_rows)) // _TOKENS_PER_SPAN)):
        rows = question_rows if rng.random() < _QUESTION_SPAN_FRACTION else text_rows
        row, length = rows[int(rng.integers(len(rows)))], rng.choice(_SPAN_LENGTHS)
        start = int(rng.integers(max(1, len(row) - 1 - length)))
        spans.append([row[0], *row[1:-1][start : start + length], row[-1]])
    return spans


def _encode_rows(teacher: TorchEncoder, rows: Sequence[Sequence[int]]) -> FloatArray:
    vectors = np.empty((len(rows), teacher.spec.width), np.float32)
    batches = list(batch_by_length(rows, _TEACHER_BATCH_TOKENS))
    for batch in track_progress(batches, "Encoding spans of text"):
        vectors[batch] = teacher.encode_tokens([rows[index] for index in batch])
    return vectors
