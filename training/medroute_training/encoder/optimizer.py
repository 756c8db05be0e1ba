"""The optimizer and the batch order for fine-tuning an encoder."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from medroute_training.encoder.distributed import average_gradients
from medroute_training.encoder.torch_encoder import TorchEncoder

_WARMUP_FRACTION = 0.08


class EncoderOptimizer:
    """AdamW with warmup and linear decay over `step_count` steps, or a constant rate if None.

    `extra` are parameters outside the encoder, which are trained at the rate `extra_rate`.
    """

    def __init__(
        self,
        encoder: TorchEncoder,
        learning_rate: float,
        step_count: int | None = None,
        *,
        embedding_learning_rate: float | None = None,
        extra: Iterable[nn.Parameter] = (),
        extra_rate: float = 1e-2,
    ) -> None:
        # Token embeddings are most of a small encoder's weights, and a batch uses few of the rows.
        embeddings = encoder.network.transformer.get_input_embeddings()
        embeddings.sparse = True
        dense_parameters = [
            parameter
            for parameter in encoder.network.parameters()
            if parameter is not embeddings.weight
        ]
        parameter_groups = [
            {"params": dense_parameters, "lr": learning_rate},
            {"params": list(extra), "lr": extra_rate},
        ]
        embedding_learning_rate = embedding_learning_rate or learning_rate
        self._optimizers = [
            torch.optim.AdamW(parameter_groups, fused=True),
            torch.optim.SparseAdam([embeddings.weight], lr=embedding_learning_rate),
        ]

        def compute_rate_factor(step: int) -> float:
            if not step_count:
                return 1
            warmup_factor = (step + 1) / (_WARMUP_FRACTION * step_count)
            decay_factor = (1 - step / step_count) / (1 - _WARMUP_FRACTION)
            return min(1, warmup_factor, decay_factor)

        self._schedulers = [
            torch.optim.lr_scheduler.LambdaLR(optimizer, compute_rate_factor)
            for optimizer in self._optimizers
        ]

    def update_weights(self, loss: Tensor) -> None:
        loss.backward()
        for optimizer, scheduler in zip(self._optimizers, self._schedulers, strict=True):
            average_gradients(
                parameter for group in optimizer.param_groups for parameter in group["params"]
            )
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step()


def make_shuffled_batches(
    lengths: Sequence[int], batch_size: int, epoch_count: int, rng: np.random.Generator
) -> list[list[int]]:
    """Return the batches of all epochs, each as the indices of examples with similar `lengths`."""
    batches = []
    for _ in range(epoch_count):
        order = np.argsort(np.array(lengths) * rng.uniform(0.9, 1.1, len(lengths)))
        starts = rng.permutation(np.arange(0, len(order), batch_size))
        batches += [order[start : start + batch_size].tolist() for start in starts]
    return batches
