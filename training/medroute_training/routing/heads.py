"""Heads that score a question against doctor embeddings."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

HIDDEN_DIMENSION = 256
_RESIDUAL_DIMENSION = 64
"""The default head's MLP runs for every candidate of every query, so it is narrow."""


class Head(nn.Module):
    """Maps `questions` (n, dimension) and `doctors` (n, candidates, dimension) to logits."""

    def project_doctors(self, doctors: Tensor) -> Tensor:
        """Apply the question-independent layers, which can run at index build time."""
        return doctors


class PaperHead(Head):
    """Equation 5 with its hidden layer, without which all questions would get the same ranking."""

    def __init__(self, dimension: int) -> None:
        super().__init__()
        self._scale = dimension**0.5
        self.question = nn.Linear(dimension, HIDDEN_DIMENSION)
        self.doctor = nn.Linear(dimension, HIDDEN_DIMENSION, bias=False)
        self.output_layers = nn.Sequential(
            nn.BatchNorm1d(HIDDEN_DIMENSION), nn.ReLU(), nn.Linear(HIDDEN_DIMENSION, 1)
        )

    def forward(self, questions: Tensor, doctors: Tensor) -> Tensor:
        hidden = self._scale * (self.question(questions)[:, None] + self.doctor(doctors))
        logits: Tensor = self.output_layers(hidden.reshape(-1, HIDDEN_DIMENSION))
        return logits.reshape(-1, doctors.shape[1])


class TwoTowers(Head):
    """DSSM: the cosine of the outputs of a question MLP and a doctor MLP."""

    def __init__(self, dimension: int) -> None:
        super().__init__()
        self._scale = dimension**0.5
        self.question, self.doctor = (
            nn.Sequential(
                nn.Linear(dimension, HIDDEN_DIMENSION),
                nn.Tanh(),
                nn.Linear(HIDDEN_DIMENSION, HIDDEN_DIMENSION // 2),
            )
            for _ in range(2)
        )
        self.logit = nn.Linear(1, 1)
        nn.init.constant_(self.logit.weight, 10)

    def project_doctors(self, doctors: Tensor) -> Tensor:
        return normalize(self.doctor(self._scale * doctors), dim=-1)

    def forward(self, questions: Tensor, doctors: Tensor) -> Tensor:
        cosines = doctors @ normalize(self.question(self._scale * questions), dim=-1)[..., None]
        logits: Tensor = self.logit(cosines)[..., 0]
        return logits


class MatchingHead(Head):
    """A scaled cosine plus an MLP residual, in a space whitened by within-doctor covariance."""

    def __init__(self, mean_vector: Tensor, whitening: Tensor) -> None:
        super().__init__()
        self._dimension = dimension = len(mean_vector)
        self.mean_vector, self.whitening = nn.Buffer(mean_vector), nn.Buffer(whitening)
        self.question = nn.Linear(dimension, _RESIDUAL_DIMENSION)
        self.product = nn.Linear(dimension, _RESIDUAL_DIMENSION, bias=False)
        self.logit = nn.Linear(_RESIDUAL_DIMENSION, 1)
        self.cosine_scale = nn.Parameter(torch.tensor(12.0))
        nn.init.zeros_(self.logit.weight)

    @classmethod
    def from_vectors(cls, vectors: Tensor, owners: Tensor) -> Self:
        """Downweight directions of within-doctor variance, which do not discriminate doctors."""
        sums = vectors.new_zeros(int(owners.max()) + 1, vectors.shape[1])
        means = sums.index_add(0, owners, vectors)[owners] / owners.bincount()[owners, None]
        deviations = vectors - means
        variances, directions = torch.linalg.eigh(deviations.T @ deviations / len(vectors))
        regularization = 3 * variances.mean() + 1e-6
        return cls(vectors.mean(dim=0), directions / (variances + regularization).sqrt())

    def project_doctors(self, doctors: Tensor) -> Tensor:
        return normalize((doctors - self.mean_vector) @ self.whitening, dim=-1)

    def forward(self, questions: Tensor, doctors: Tensor) -> Tensor:
        questions = self.project_doctors(questions)[:, None]
        product = questions * doctors
        hidden = self.question(questions) + self.product(self._dimension**0.5 * product)
        residual: Tensor = self.logit(hidden.relu())[..., 0]
        return residual + self.cosine_scale * product.sum(dim=-1)
