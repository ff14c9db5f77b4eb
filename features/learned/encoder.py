"""The one encoder, and how its code becomes φ(s, a)."""

from dataclasses import dataclass

import numpy as np
from torch import nn

from shiftlab.offline import FeatureMap
from shiftlab.offline.scaling import with_constant
from shiftlab.offline.spaces import ActionSpace
from shiftlab.offline.transitions import Array

HIDDEN = 128


def network(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs))


@dataclass(frozen=True)
class Learned:
    """z = tanh(network(x)) with a constant 1, where x is the standardised s and, if `of_pairs`, a too.

    A code of s alone goes in the block of a discrete action, or is multiplied by each of (1, a).
    """

    mean: Array
    sd: Array
    first_weight: Array
    first_bias: Array
    second_weight: Array
    second_bias: Array
    of_pairs: bool

    def feature_map(self, actions: ActionSpace) -> FeatureMap:
        if self.of_pairs:
            return lambda states, taken: self._code(states, actions.encode(taken))

        def products(states: Array, taken: Array) -> Array:
            factors = with_constant(actions.encode(taken))
            return np.asarray(factors[:, :, None] * self._code(states)[:, None]).reshape(len(states), -1)

        return actions.feature_map(self._code, products)

    def _code(self, states: Array, *actions: Array) -> Array:
        inputs = np.concatenate([(states - self.mean) / self.sd, *actions], axis=1, dtype=np.float32)
        hidden = np.maximum(inputs @ self.first_weight.T + self.first_bias, 0)
        return with_constant(np.tanh(hidden @ self.second_weight.T + self.second_bias))
