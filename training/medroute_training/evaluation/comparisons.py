"""The methods of the paper's Table 2 and its sweep over attention heads, trained on this forum.

As in the authors' code, the encoder is frozen after self-learning, so variants share its vectors.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from medroute_core.system.arrays import FloatArray, normalize_rows
from medroute_training.data.evaluation_set import EvaluationSet
from medroute_training.data.routing_dataset import RoutingDataset
from medroute_training.encoder.torch_encoder import TorchEncoder
from medroute_training.evaluation import baselines
from medroute_training.routing.attention import (
    ConcatAttention,
    DotAttention,
    MultiHeadAttention,
    Pooling,
    ProfileDialogueAverage,
    compute_masked_mean,
)
from medroute_training.routing.embedding_cache import EmbeddingCache
from medroute_training.routing.heads import Head, PaperHead, TwoTowers
from medroute_training.routing.ranker import Ranker
from medroute_training.routing.ranker_training import PAPER_CONFIG, score_doctors, train_ranker
from medroute_training.routing.self_learning import run_self_learning

_NEIGHBOUR_COUNT = 20


@dataclass(frozen=True)
class Variant:
    pooling: Callable[[int], Pooling]
    head: Callable[[int], Head] = PaperHead
    use_self_learning: bool = True


def _make_multi_head_variant(head_count: int) -> Variant:
    return Variant(lambda dimension: MultiHeadAttention(dimension, head_count))


FULL_MODEL = _make_multi_head_variant(6)
NEURAL_VARIANTS = {
    "MLP (P+Q)": Variant(lambda _: Pooling("profile"), use_self_learning=False),
    "MLP (D+Q)": Variant(lambda _: Pooling(), use_self_learning=False),
    "MLP (P+D+Q)": Variant(lambda _: ProfileDialogueAverage(), use_self_learning=False),
    "DSSM (BERT with D)": Variant(lambda _: Pooling(), TwoTowers, use_self_learning=False),
    "DSSM (BERT with P)": Variant(lambda _: Pooling("profile"), TwoTowers, use_self_learning=False),
    "Dot-Att": Variant(lambda _: DotAttention()),
    "Cat-Att": Variant(ConcatAttention),
    "Mul-Att (w/o SL)": replace(FULL_MODEL, use_self_learning=False),
    "Mul-Att (w/o D)": Variant(lambda dimension: MultiHeadAttention(dimension, source="profile")),
    "Mul-Att (w/o P)": Variant(
        lambda dimension: MultiHeadAttention(dimension, use_profile_query=False)
    ),
    "Mul-Att (full)": FULL_MODEL,
}
HEAD_SWEEP = {
    f"{head_count} heads": FULL_MODEL if head_count == 6 else _make_multi_head_variant(head_count)
    for head_count in (2, 4, 6, 8)
}


@dataclass(frozen=True)
class _EmbeddingCaches:
    training: EmbeddingCache
    evaluation: EmbeddingCache
    """The histories of the evaluation set, with its questions as the validation questions."""


class PaperComparisons:
    def __init__(
        self,
        dataset: RoutingDataset,
        evaluation_set: EvaluationSet,
        pretrained: str,
        max_tokens: int,
        seed: int,
    ) -> None:
        self._dataset, self._evaluation_set, self._seed = dataset, evaluation_set, seed
        self._pretrained, self._max_tokens = pretrained, max_tokens
        self._scores_by_variant: dict[Variant, FloatArray] = {}

    def score_table(self) -> dict[str, FloatArray]:
        cache = self._pretrained_caches.evaluation
        _, dialogues, present = cache.get_doctor_inputs(torch.arange(len(cache.profiles)))
        dialogue_centroids = normalize_rows(compute_masked_mean(dialogues, present).cpu().numpy())
        query_vectors = cache.valid.cpu().numpy()
        rng = np.random.default_rng(self._seed)
        return {
            "Random": baselines.score_constant(self._evaluation_set),
            "Frequency": baselines.score_by_popularity(self._evaluation_set),
            "KNN": _count_neighbour_votes(cache),
            "Cos-Sim (P+Q)": query_vectors @ cache.profiles.cpu().numpy().T,
            "Cos-Sim (D+Q)": query_vectors @ dialogue_centroids.T,
            "GBDT": baselines.TfidfBaseline(self._evaluation_set).score_by_boosted_trees(rng),
            **{
                name: self._score_variant(name, variant)
                for name, variant in NEURAL_VARIANTS.items()
            },
        }

    def score_head_sweep(self) -> dict[str, FloatArray]:
        return {name: self._score_variant(name, variant) for name, variant in HEAD_SWEEP.items()}

    def _score_variant(self, name: str, variant: Variant) -> FloatArray:
        """Return the scores of `variant` on the evaluation set, training it on first use."""
        if variant not in self._scores_by_variant:
            caches = (
                self._self_learned_caches if variant.use_self_learning else self._pretrained_caches
            )
            torch.manual_seed(self._seed)
            doctor_count, dimension = caches.evaluation.profiles.shape
            ranker = Ranker(variant.pooling(dimension), variant.head(dimension))
            train_ranker(ranker, caches.training, PAPER_CONFIG, description=name)
            query_vectors = caches.evaluation.valid
            doctor_rows = torch.arange(doctor_count).expand(len(query_vectors), -1)
            logits = score_doctors(ranker, caches.evaluation, query_vectors, doctor_rows)
            self._scores_by_variant[variant] = logits.cpu().numpy()
        return self._scores_by_variant[variant]

    @cached_property
    def _pretrained_caches(self) -> _EmbeddingCaches:
        return self._build_caches(self._load_encoder())

    @cached_property
    def _self_learned_caches(self) -> _EmbeddingCaches:
        encoder = self._load_encoder()
        run_self_learning(encoder, self._dataset, np.random.default_rng(self._seed))
        return self._build_caches(encoder)

    def _load_encoder(self) -> TorchEncoder:
        encoder = TorchEncoder(self._pretrained, self._max_tokens)
        encoder.tokenizer.require_readable([question.text for question in self._dataset.train])
        return encoder

    def _build_caches(self, encoder: TorchEncoder) -> _EmbeddingCaches:
        held_out_dataset = RoutingDataset(
            self._evaluation_set.histories, self._evaluation_set.questions, self._dataset.stop_words
        )
        return _EmbeddingCaches(
            training=EmbeddingCache(self._dataset, self._dataset.encode_texts(encoder)),
            evaluation=EmbeddingCache(held_out_dataset, held_out_dataset.encode_texts(encoder)),
        )


def _count_neighbour_votes(cache: EmbeddingCache) -> FloatArray:
    """Count, for each query, how many of its nearest training questions each doctor answered."""
    train_questions = cache.dataset.train
    neighbour_count = min(_NEIGHBOUR_COUNT, len(train_questions))
    votes = np.zeros((len(cache.valid), len(cache.profiles)))
    for row, query_vector in enumerate(cache.valid):
        for index in (cache.train @ query_vector).topk(neighbour_count).indices.tolist():
            votes[row, list(train_questions[index].doctors)] += 1
    return votes
