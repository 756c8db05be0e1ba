"""Early stopping on a validation loss."""

import copy
import math
from typing import Any

from torch import nn


class EarlyStopping:
    """Tracks the validation loss of `module`, and copies its weights at each new minimum."""

    def __init__(self, module: nn.Module, max_epochs_without_improvement: int) -> None:
        self._module = module
        self._max_epochs_without_improvement = max_epochs_without_improvement
        self._epochs_without_improvement = 0
        self._best_loss = math.inf
        self._best_state: dict[str, Any] | None = None

    def should_stop(self, loss: float) -> bool:
        """Record the validation `loss` of one epoch, and return whether training should stop."""
        if loss < self._best_loss:
            self._best_loss, self._epochs_without_improvement = loss, 0
            self._best_state = copy.deepcopy(self._module.state_dict())
            return False
        self._epochs_without_improvement += 1
        return self._epochs_without_improvement >= self._max_epochs_without_improvement

    def restore_best_weights(self) -> None:
        """Load the weights of the epoch with the lowest loss, if any loss was finite."""
        if self._best_state is not None:
            self._module.load_state_dict(self._best_state)
