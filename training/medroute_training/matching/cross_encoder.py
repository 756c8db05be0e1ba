"""The paper's cross-encoder, and its fine-tuning."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from medroute_core.inference.cross_encoder import CrossEncoder
from medroute_core.inference.tokenization import TokenizedText
from medroute_core.schemas.records import Pair
from medroute_core.system.arrays import FloatArray
from medroute_core.system.progress import track_progress
from medroute_training.encoder.early_stopping import EarlyStopping
from medroute_training.encoder.optimizer import EncoderOptimizer, make_shuffled_batches
from medroute_training.encoder.torch_encoder import (
    PADDING_MULTIPLE,
    PooledTransformer,
    TorchEncoder,
)
from medroute_training.export.onnx_export import PARITY_TEXTS, TRACE_TEXTS, export_transformer

MAX_TOKENS = 200
_BATCH_SIZE = 16
_LEARNING_RATE = 2e-5
_HEAD_LEARNING_RATE = 1e-3
_MAX_EPOCHS = 5


class _Classifier(nn.Module):
    def __init__(self, pooled: PooledTransformer, dimension: int) -> None:
        super().__init__()
        self.pooled = pooled
        self.logit = nn.Linear(dimension, 1)
        self.scale = dimension**0.5  # The pooled vector has unit length.

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor) -> Tensor:
        vectors = self.pooled(input_ids, attention_mask, token_type_ids)
        logits: Tensor = self.logit(self.scale * vectors)[:, 0].float()
        return logits


class TorchCrossEncoder(CrossEncoder):
    def __init__(self, encoder: TorchEncoder) -> None:
        self.encoder, self.tokenizer = encoder, encoder.tokenizer
        self._network = _Classifier(encoder.network, encoder.spec.width).to(encoder.device)

    def score_tokens(self, rows: Sequence[TokenizedText]) -> FloatArray:
        with torch.no_grad():
            return self._compute_logits(rows).cpu().numpy()

    def train_intermediate_task(
        self, pairs: Sequence[Pair], rng: np.random.Generator, description: str
    ) -> None:
        """Train for one epoch. The head is then reset for the next task."""
        self._train_epoch(self._create_optimizer(), pairs, rng, description)
        self._network.logit.reset_parameters()

    def train_until_converged(
        self,
        pairs: Sequence[Pair],
        valid: Sequence[Pair],
        rng: np.random.Generator,
        description: str,
    ) -> None:
        """Train until the loss on `valid` stops falling, and keep the best weights."""
        optimizer = self._create_optimizer()
        early_stopping = EarlyStopping(self._network, max_epochs_without_improvement=1)
        labels = torch.tensor([float(pair.label) for pair in valid])
        for epoch in range(1, _MAX_EPOCHS + 1):
            self._train_epoch(optimizer, pairs, rng, f"{description}, epoch {epoch}")
            logits, _ = self.score_pairs([(pair.question_1, pair.question_2) for pair in valid])
            loss = binary_cross_entropy_with_logits(torch.from_numpy(logits), labels).item()
            if early_stopping.should_stop(loss):
                break
        early_stopping.restore_best_weights()

    def export_onnx(self, output_directory: Path) -> None:
        trace_arrays, parity_arrays = (
            self.tokenizer.pad_pairs(
                [self.tokenizer.tokenize_text(text, texts[0]) for text in texts]
            )
            for texts in (TRACE_TEXTS, PARITY_TEXTS)
        )
        export_transformer(
            self._network, self.encoder, output_directory, trace_arrays, parity_arrays
        )

    def _create_optimizer(self) -> EncoderOptimizer:
        head = self._network.logit.parameters()
        # The paper's rate is for BERT-base, and leaves a narrower model far from converged.
        learning_rate = _LEARNING_RATE * (768 / max(384, min(768, self.encoder.spec.width))) ** 2
        return EncoderOptimizer(
            self.encoder, learning_rate, extra=head, extra_rate=_HEAD_LEARNING_RATE
        )

    def _train_epoch(
        self,
        optimizer: EncoderOptimizer,
        pairs: Sequence[Pair],
        rng: np.random.Generator,
        description: str,
    ) -> None:
        rows = [self.tokenizer.tokenize_text(pair.question_1, pair.question_2) for pair in pairs]
        labels = torch.tensor([float(pair.label) for pair in pairs], device=self.encoder.device)
        batches = make_shuffled_batches([len(row.ids) for row in rows], _BATCH_SIZE, 1, rng)
        for batch in track_progress(batches, description):
            logits = self._compute_logits([rows[index] for index in batch])
            optimizer.update_weights(binary_cross_entropy_with_logits(logits, labels[batch]))

    def _compute_logits(self, rows: Sequence[TokenizedText]) -> Tensor:
        return self.encoder.run_network(
            self._network, self.tokenizer.pad_pairs(rows, PADDING_MULTIPLE)
        )
