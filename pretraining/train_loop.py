"""The optimization loop that both kinds of adapter use."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

import torch
from peft import PeftModel
from transformers import get_linear_schedule_with_warmup

_LOG_INTERVAL = 50


def train_adapter[Batch](
    model: PeftModel,
    batches: Sequence[Batch],
    compute_loss: Callable[[Batch], torch.Tensor],
    learning_rate: float,
    output_directory: Path,
) -> None:
    model.eval()  # Dropout is slow on a CPU.
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, learning_rate)
    schedule = get_linear_schedule_with_warmup(optimizer, len(batches) // 15, len(batches))
    losses = []
    for batch in batches:
        loss = compute_loss(batch)
        loss.backward()
        losses.append(loss.item())
        if len(losses) % _LOG_INTERVAL == 0:
            mean_loss = fmean(losses[-_LOG_INTERVAL:])
            print(f"Step {len(losses)} of {len(batches)}: loss {mean_loss:.3f}", flush=True)
        torch.nn.utils.clip_grad_norm_(parameters, 1)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    model.half().save_pretrained(output_directory)
    (output_directory / "README.md").unlink()
    (output_directory / "adapter_model.safetensors").chmod(0o644)
