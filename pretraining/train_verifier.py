"""Train a verifier's LoRA adapter on the contrast groups, starting from a public NLI model.

python pretraining/train_verifier.py english
"""

import argparse
from collections.abc import Iterator

import numpy as np
import torch
from labelled_data import read_table
from peft import LoraConfig, get_peft_model
from torch.nn.functional import binary_cross_entropy_with_logits
from train_loop import train_adapter
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from medroute_training.adapters.registry import VERIFIERS
from medroute_training.adapters.verifier_network import compute_entailment_log_odds
from medroute_training.encoder.optimizer import make_shuffled_batches

BATCH_SIZE = 16
LEARNING_RATE = 7e-4
# The three lowest layers are left alone, which shortens the backward pass.
TARGET_MODULES = r".*layer\.([3-9]|1\d)\..*(query_proj|value_proj|dense)"


def iter_pairs(language: str, rng: np.random.Generator) -> Iterator[tuple[str, str, int]]:
    """Yield two equivalent pairs and two near misses for each group, each in a random order.

    Both labels have small and large edits, so the size of an edit does not predict the label.
    """
    for group in read_table(f"contrast_{language}_train"):
        _, base, light_edit, rewording, near_miss = group.values()
        for *texts, label in [
            (base, light_edit, 1),
            (rng.choice([base, light_edit]), rewording, 1),
            (base, near_miss, 0),
            (rng.choice([light_edit, rewording, rewording]), near_miss, 0),
        ]:
            yield *map(str, rng.permutation(texts)), label


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("language", choices=VERIFIERS)
    language = parser.parse_args().language
    adapter = VERIFIERS[language]

    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    tokenizer = AutoTokenizer.from_pretrained(adapter.base_model)
    base_model = AutoModelForSequenceClassification.from_pretrained(
        adapter.base_model, dtype=torch.float32
    )
    model = get_peft_model(
        base_model, LoraConfig(r=8, lora_alpha=16, target_modules=TARGET_MODULES)
    )
    pairs = list(iter_pairs(language, rng))
    lengths = [len(tokenizer(first, second)["input_ids"]) for first, second, _ in pairs]

    def compute_loss(batch: list[int]) -> torch.Tensor:
        first, second, labels = map(list, zip(*(pairs[index] for index in batch), strict=True))
        logits = model(**tokenizer(first, second, padding=True, return_tensors="pt")).logits
        log_odds = compute_entailment_log_odds(logits, base_model.config)
        return binary_cross_entropy_with_logits(log_odds, torch.tensor(labels).float())

    batches = make_shuffled_batches(lengths, BATCH_SIZE, 1, rng)
    train_adapter(model, batches, compute_loss, LEARNING_RATE, adapter.directory)


if __name__ == "__main__":
    main()
