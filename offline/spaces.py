"""Action spaces."""

from dataclasses import dataclass

import numpy as np

from shiftlab.offline.transitions import Array


@dataclass(frozen=True)
class Discrete:
    """The actions 0 … count − 1."""

    count: int

    def sample(self, rows: int, rng: np.random.Generator) -> Array:
        return rng.integers(self.count, size=rows)


@dataclass(frozen=True)
class Box:
    """Vectors between `low` and `high`."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    def sample(self, rows: int, rng: np.random.Generator) -> Array:
        return rng.uniform(self.low, self.high, (rows, len(self.low))).astype(np.float32)


ActionSpace = Discrete | Box
