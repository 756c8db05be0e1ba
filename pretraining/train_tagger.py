"""Train the name and address tagger, and overwrite its ONNX graph in the privacy package.

python pretraining/train_tagger.py --forums DATA... --reference DATA --chinese DATA... \\
    --dictionaries WORD_LIST...
"""

import argparse
import random
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from tagger_examples import ChineseGenerator, EnglishGenerator, Example, read_sentences
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from medroute_core.privacy.lexicon import LEXICON_PATH, hash_word
from medroute_core.privacy.tagger import TAGGER_PATH
from medroute_core.privacy.tagger_features import BUCKET_COUNT, LABELS, extract_features
from medroute_core.system.progress import track_progress
from medroute_training.encoder.optimizer import make_shuffled_batches
from medroute_training.export.onnx_export import export_graph

_EMBEDDING_WIDTH, _HIDDEN_WIDTH = 40, 64
_BATCH_SIZE = 64
_CHINESE_FRACTION = 0.25
_MAX_TOKENS = 120
_WORD_DROPOUT, _FEATURE_DROPOUT = 0.25, 0.1
_IGNORED_LABEL = -100


class QuantizedEmbedding(nn.Module):
    def __init__(self, weights: Tensor) -> None:
        super().__init__()
        self.scale = float(weights.abs().max()) / 127
        self.codes = nn.Buffer((weights / self.scale).round().to(torch.int8))

    def forward(self, features: Tensor) -> Tensor:
        return self.codes[features].float().sum(dim=1) * self.scale


class TaggerNetwork(nn.Module):
    """Summed feature embeddings, a convolution and a bidirectional LSTM."""

    def __init__(self) -> None:
        super().__init__()
        embedding = nn.EmbeddingBag(
            BUCKET_COUNT, _EMBEDDING_WIDTH, mode="sum", sparse=True, padding_idx=0
        )
        nn.init.zeros_(embedding.weight)  # A feature that training never saw has no effect.
        self.embedding: nn.Module = embedding
        self.convolution = nn.Conv1d(_EMBEDDING_WIDTH, 2 * _HIDDEN_WIDTH, 5, padding=2)
        self.lstm = nn.LSTM(2 * _HIDDEN_WIDTH, _HIDDEN_WIDTH, bidirectional=True, batch_first=True)
        self.head = nn.Linear(4 * _HIDDEN_WIDTH, len(LABELS))

    def forward(self, features: Tensor) -> Tensor:
        """Map (text, token, feature) buckets to (text, token, label) logits."""
        vectors = self.embedding(features.flatten(0, 1))
        vectors = vectors.reshape(features.shape[0], -1, _EMBEDDING_WIDTH)
        local = self.convolution(vectors.transpose(1, 2)).relu().transpose(1, 2)
        return self.head(torch.cat([local, self.lstm(local)[0]], dim=2))


def encode_example(example: Example) -> tuple[Tensor, Tensor]:
    """Return the features and the label of each token, which is that of its last character."""
    tokens, features = extract_features("".join(text for text, _ in example))
    labels = [LABELS.index(label) for text, label in example for _ in text]
    token_labels = [labels[end - 1] for end in accumulate(map(len, tokens))]
    return torch.tensor(features[:_MAX_TOKENS]), torch.tensor(token_labels[:_MAX_TOKENS])


def train_network(examples: list[tuple[Tensor, Tensor]]) -> TaggerNetwork:
    network = TaggerNetwork()
    embedding_weights, *dense_weights = network.parameters()
    optimizers = [
        torch.optim.SparseAdam([embedding_weights], 6e-3),
        torch.optim.AdamW(dense_weights, 3e-3, fused=True),
    ]
    lengths = [len(labels) for _, labels in examples]
    batches = make_shuffled_batches(lengths, _BATCH_SIZE, 1, np.random.default_rng(0))
    schedulers = [
        torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches)) for optimizer in optimizers
    ]
    for batch in track_progress(batches, "Training the tagger"):
        features = pad_sequence([examples[index][0] for index in batch], True).long()
        labels = pad_sequence([examples[index][1] for index in batch], True, _IGNORED_LABEL)
        is_kept = torch.rand(features.shape) > _FEATURE_DROPOUT
        is_kept[..., 0] = torch.rand(labels.shape) > _WORD_DROPOUT
        logits = network(features * is_kept)
        loss = cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum")
        (loss / (_BATCH_SIZE * _MAX_TOKENS) * 4).backward()
        for optimizer, scheduler in zip(optimizers, schedulers, strict=True):
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step()
    network.embedding = QuantizedEmbedding(embedding_weights.detach())
    return network


def write_lexicon(generator: EnglishGenerator, dictionary_paths: list[Path]) -> None:
    """An ordinary word is one that a dictionary, or the reference text, has in lowercase."""
    words = {word for path in dictionary_paths for word in path.read_text("utf-8").split()}
    words = {word for word in words if word.isalpha() and word.islower()} | set(generator.terms)
    words_by_class = {"drug": generator.drug_names, "ordinary": words - generator.common_names}
    arrays = {
        word_class: np.unique(np.array(list(map(hash_word, class_words)), np.uint32))
        for word_class, class_words in words_by_class.items()
    }
    np.savez(LEXICON_PATH, **arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--forums", type=Path, nargs="+", required=True)
    parser.add_argument("--reference", type=Path, required=True, help="text that names no person")
    parser.add_argument("--chinese", type=Path, nargs="+", required=True)
    parser.add_argument("--dictionaries", type=Path, nargs="+", required=True)
    parser.add_argument("--examples", type=int, default=330_000)
    args = parser.parse_args()
    torch.manual_seed(0)
    rng = random.Random(0)
    english = EnglishGenerator(read_sentences(args.forums), read_sentences([args.reference]), rng)
    write_lexicon(english, args.dictionaries)
    chinese = ChineseGenerator(read_sentences(args.chinese), rng)
    examples = [
        encode_example(
            (chinese if rng.random() < _CHINESE_FRACTION else english).generate_example()
        )
        for _ in track_progress(range(args.examples), "Generating examples")
    ]
    trace_inputs, parity_inputs = ({"features": features[None]} for features, _ in examples[:2])
    axes = {"features": ("texts", "tokens")}
    export_graph(train_network(examples), TAGGER_PATH, axes, trace_inputs, parity_inputs)


if __name__ == "__main__":
    main()
