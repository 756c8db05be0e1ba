"""Data-parallel encoding over the processes that Accelerate or torchrun started.

Every process iterates over the same batches and runs the network on its shard of each. The losses,
which compare the texts of a batch with one another, therefore equal those of a single process.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import gather, pad_across_processes, reduce
from torch import Tensor, nn


@cache
def get_process_state() -> Any:
    return PartialState(cpu=not torch.cuda.is_available())


def get_training_device() -> torch.device:
    return torch.device(get_process_state().device.type)


def run_data_parallel(network: Callable[..., Tensor], inputs: Mapping[str, Tensor]) -> Tensor:
    """Return an output row for each row of `inputs`. Only the local shard has gradients."""
    process_count, rank = get_process_state().num_processes, get_process_state().process_index
    if process_count == 1:
        return network(**inputs)
    row_count = len(next(iter(inputs.values())))
    shard_size = -(-row_count // process_count)
    shard_rows = torch.arange(rank * shard_size, (rank + 1) * shard_size).clamp(max=row_count - 1)
    local_output = network(**{name: tensor[shard_rows] for name, tensor in inputs.items()})
    if local_output.requires_grad:
        # Gradients are averaged over the processes, not summed, so scale them to compensate.
        local_output.register_hook(lambda gradient: process_count * gradient)
    shard_outputs = list(gather(local_output.detach()).split(shard_size))
    shard_outputs[rank] = local_output
    return torch.cat(shard_outputs)[:row_count]


def average_gradients(parameters: Iterable[nn.Parameter]) -> None:
    if (process_count := get_process_state().num_processes) == 1:
        return
    for parameter in parameters:
        if (gradient := parameter.grad) is None:
            continue
        if gradient.is_sparse:
            gradient = gradient.coalesce()
            local_entries = [gradient.indices()[0], gradient.values() / process_count]
            rows, values = gather(pad_across_processes(local_entries))
            parameter.grad = torch.sparse_coo_tensor(
                rows[None], values, gradient.shape, check_invariants=False
            )
        else:
            parameter.grad = reduce(gradient, "mean")
