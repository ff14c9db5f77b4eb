"""Multi-discrete actions, which the estimators see as one discrete action."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from shiftlab.offline.spaces import Discrete
from shiftlab.offline.transitions import Array


@dataclass(frozen=True)
class MultiDiscrete(Discrete):
    """One choice out of each of `nvec`, as one index in C order."""

    count: int = field(init=False, repr=False)
    nvec: tuple[int, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "count", math.prod(self.nvec))

    def conform(self, actions: ArrayLike) -> Array:
        """From indices, or from a column for each choice."""
        taken = np.asarray(actions)
        if taken.size == len(taken):
            return super().conform(taken)
        taken = taken.reshape(len(taken), -1)
        if taken.shape[1] != len(self.nvec):
            raise ValueError(f"its actions hold {taken.shape[1]} numbers, not {len(self.nvec)}")
        choices = [Discrete(count).conform(column) for count, column in zip(self.nvec, taken.T, strict=True)]
        return np.asarray(np.ravel_multi_index(choices, self.nvec))

    def choices(self, actions: Array) -> Array:
        """The indices as (n, len(nvec)), which is how a task takes them."""
        return np.stack(np.unravel_index(actions, self.nvec), axis=-1)
