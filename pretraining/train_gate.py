"""Distil the urgency gate from the English classifier, and measure it.

python pretraining/train_gate.py FORUM_QA COUNSEL_CHAT MQP [--measure-only] [--split test]
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from gate_texts import build_training_texts, read_held_out_texts
from safetensors.torch import save_file
from torch.nn.functional import binary_cross_entropy_with_logits, dropout, embedding
from torch.nn.utils.rnn import pad_sequence

from medroute_core.privacy.masker import Masker
from medroute_core.screening.classifier import TextClassifier
from medroute_core.system.parallel import map_in_parallel
from medroute_core.text.greetings import clean_question
from medroute_training.adapters.export import export_classifier
from medroute_training.adapters.gate import WEIGHTS_FILE, GateMember, create_members
from medroute_training.adapters.registry import CLASSIFIER_FLAGS, ENGLISH_CLASSIFIER, ENGLISH_GATE
from medroute_training.encoder.optimizer import make_shuffled_batches
from medroute_training.encoder.torch_encoder import TorchEncoder

EPOCH_COUNT = 5
BATCH_SIZE = 64
LEARNING_RATE = 3e-3
EMBEDDING_DROPOUT = 0.15
LOGIT_OFFSET = 1.5
"""Centres the loss below the classifier's threshold, where the gate has to decide."""
MAX_TOKENS = 500
URGENT_INDEX = CLASSIFIER_FLAGS.index("urgent")


def compute_urgency_logits(classifier: TextClassifier, texts: Sequence[str]) -> np.ndarray:
    """As in the service, the classifier reads masked text, and the gate does not."""
    masker = Masker()

    def compute_logit(text: str) -> float:
        chunks = classifier.tokenize_text(clean_question(masker.mask_text(text)))
        return classifier.compute_logits(chunks)[:, URGENT_INDEX].max()

    return np.array(list(map_in_parallel(compute_logit, texts)))


def train_member(
    member: GateMember,
    word_embeddings: torch.Tensor,
    token_rows: list[torch.Tensor],
    targets: torch.Tensor,
    rng: np.random.Generator,
) -> None:
    batches = make_shuffled_batches(list(map(len, token_rows)), BATCH_SIZE, EPOCH_COUNT, rng)
    optimizer = torch.optim.AdamW(member.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, len(batches), pct_start=0.1, cycle_momentum=False
    )
    for batch in batches:
        token_ids = pad_sequence([token_rows[index] for index in batch], True, -1)
        unique_ids, indices = token_ids.unique(return_inverse=True)
        table = member.project_embeddings(dropout(word_embeddings[unique_ids], EMBEDDING_DROPOUT))
        logits = member(embedding(indices, table), (token_ids >= 0)[..., None].float())
        binary_cross_entropy_with_logits(logits, targets[batch]).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()


def train_gate(texts: Sequence[str], logits: np.ndarray, rng: np.random.Generator) -> None:
    encoder = TorchEncoder(ENGLISH_GATE.base_model, MAX_TOKENS)
    word_embeddings = encoder.network.transformer.get_input_embeddings().weight.detach().cpu()
    token_rows = [
        torch.tensor(encoder.tokenizer.tokenize_text(clean_question(text)).ids) for text in texts
    ]
    targets = torch.tensor(logits + LOGIT_OFFSET).float().sigmoid()
    members = create_members(word_embeddings.shape[1])
    for member in members:
        train_member(member, word_embeddings, token_rows, targets, rng)
    ENGLISH_GATE.directory.mkdir(exist_ok=True)
    save_file(members.half().state_dict(), ENGLISH_GATE.directory / WEIGHTS_FILE)
    (ENGLISH_GATE.directory / WEIGHTS_FILE).chmod(0o644)


def print_rates(classifier: TextClassifier, texts_by_group: dict[str, list[str]]) -> None:
    for group, texts in texts_by_group.items():
        logits = compute_urgency_logits(classifier, texts)
        is_flagged = logits >= ENGLISH_CLASSIFIER.thresholds[URGENT_INDEX]
        tokenized_texts = map(classifier.tokenize_text, map(clean_question, texts))
        gate_logits = np.array(list(map(classifier.compute_gate_logit, tokenized_texts)))
        is_skipped = gate_logits < ENGLISH_GATE.threshold
        print(
            f"{group}: skips {is_skipped.mean():.0%} of {len(texts)} texts, and "
            f"{(is_skipped & is_flagged).sum()} of {is_flagged.sum()} urgent flags, whose lowest "
            f"gate logits are {np.sort(gate_logits[is_flagged])[:3].round(2)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("forum_qa", "counsel_chat", "mqp"):
        parser.add_argument(name, type=Path, help="an export directory")
    parser.add_argument("--measure-only", action="store_true")
    parser.add_argument("--split", choices=("valid", "test"), default="valid")
    args = parser.parse_args()
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as temporary_path:

        def load_classifier(name: str) -> TextClassifier:
            directory = Path(temporary_path, name)
            return TextClassifier(directory, export_classifier(["What is a fever?"], directory))

        if not args.measure_only:
            texts = build_training_texts(args.forum_qa, args.counsel_chat, rng)
            train_gate(texts, compute_urgency_logits(load_classifier("teacher"), texts), rng)
        held_out = read_held_out_texts(args.forum_qa, args.counsel_chat, args.mqp, args.split)
        print_rates(load_classifier("trained"), held_out)


if __name__ == "__main__":
    main()
