"""Estimate the MRR that a faster query encoder loses, from a small valid split."""

from collections.abc import Sequence
from dataclasses import dataclass

from scipy.special import softmax

from medroute_core.inference.encoder import Encoder
from medroute_core.routing.roster import Roster
from medroute_core.routing.roster_building import VectorsByText
from medroute_core.routing.signals import Head
from medroute_core.schemas.model_manifest import Weights
from medroute_core.system.arrays import FloatArray
from medroute_training.data.evaluation_set import RoutedQuestion
from medroute_training.routing.fusion import SignalTable, compute_ranks, compute_signal_table


def encode_questions(encoder: Encoder, questions: Sequence[RoutedQuestion]) -> VectorsByText:
    texts = [question.text for question in questions]
    return dict(zip(texts, encoder.encode_texts(texts, "Encoding questions"), strict=True))


def estimate_mrr_change(reference_logits: FloatArray, logits: FloatArray) -> float:
    """Return the expected change if doctors answer with the softmax of `reference_logits`.

    It is never positive. With labels instead, a few rank swaps would decide the result by chance.
    """
    changes = 1 / compute_ranks(logits) - 1 / compute_ranks(reference_logits)
    return float((softmax(reference_logits, axis=1) * changes).sum(axis=1).mean())


@dataclass(frozen=True)
class EncoderComparison:
    roster: Roster
    head: Head
    questions: Sequence[RoutedQuestion]
    weights: Weights
    reference_table: SignalTable
    """The signals of `questions` with the full encoder."""

    def measure_mrr_change(self, encoder: Encoder) -> float:
        vectors = encode_questions(encoder, self.questions)
        table = compute_signal_table(self.roster, self.head, self.questions, vectors)
        return estimate_mrr_change(
            self.reference_table.compute_logits(self.weights), table.compute_logits(self.weights)
        )
