"""Fits the pair scorer: a logistic model of the pair features."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit

from medroute_core.schemas.model_manifest import PairScorerSpec
from medroute_core.system.arrays import BoolArray, FloatArray

_PRIOR_STRENGTH = 0.3
"""The penalty on moving one logit per standard deviation away from the default scorer."""


def fit_pair_scorer(features: FloatArray, labels: BoolArray) -> PairScorerSpec:
    """With few pairs, the result stays near the default, which needs none."""
    default = PairScorerSpec()
    means, scales = features.mean(axis=0), np.maximum(features.std(axis=0), 1e-3)
    default_logits = features @ default.weights + default.intercept
    standardized, signs = (features - means) / scales, np.where(labels, 1, -1)

    def compute_loss(changes: FloatArray) -> float:
        logits = default_logits + standardized @ changes[1:] + changes[0]
        return float(-log_expit(signs * logits).sum() + _PRIOR_STRENGTH * changes @ changes)

    # A higher similarity must never lower the probability.
    bounds = [(None, None), (-default.weights[0] * scales[0], None), (0, None), *[(None, None)] * 2]
    changes = minimize(compute_loss, np.zeros(len(bounds)), bounds=bounds).x
    weight_changes = changes[1:] / scales
    return PairScorerSpec(
        weights=(weight_changes + default.weights).tolist(),
        intercept=default.intercept + changes[0] - weight_changes @ means,
    )
