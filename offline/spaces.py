"""The two action spaces, which hold all that differs between discrete and continuous actions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from shiftlab.offline.transitions import Array, FeatureMap

BOUND_TOLERANCE = 1e-5


@dataclass(frozen=True)
class BlockFeatures:
    """φ(s, a) for `count` discrete actions: the features of s in block a, and zeros elsewhere."""

    of_states: Callable[[Array], Array]
    count: int

    def __call__(self, observations: Array, actions: Array) -> Array:
        features = self.of_states(observations)
        blocks = np.zeros((len(features), self.count, features.shape[1]), features.dtype)
        blocks[np.arange(len(features)), actions] = features
        return blocks.reshape(len(features), -1)


@dataclass(frozen=True)
class Discrete:
    """The actions 0 … count − 1, as (n,) integers."""

    count: int
    discrete = True

    @property
    def size(self) -> int:
        return self.count

    def sample(self, rows: int, rng: np.random.Generator) -> Array:
        return rng.integers(self.count, size=rows)

    def perturb(self, actions: Array, epsilon: float, sd: float, rng: np.random.Generator) -> Array:
        return np.where(rng.random(len(actions)) < epsilon, self.sample(len(actions), rng), actions)

    def encode(self, actions: Array) -> Array:
        """One-hot, as (n, size)."""
        return np.asarray(actions[:, None] == np.arange(self.count), np.float32)

    def distance(self, first: Array, second: Array) -> Array:
        return np.asarray(first != second, float)

    def conform(self, actions: ArrayLike) -> Array:
        taken = np.asarray(actions)
        if taken.size != len(taken) or not ((taken >= 0) & (taken < self.count) & (taken % 1 == 0)).all():
            raise ValueError(f"it takes actions outside 0 to {self.count - 1}")
        return taken.astype(np.int64).reshape(-1)

    def bounded(self, logged: Array) -> Discrete:
        return self

    def feature_map(self, of_states: Callable[[Array], Array], of_pairs: FeatureMap) -> FeatureMap:
        """The one of the two that suits this space."""
        return BlockFeatures(of_states, self.count)


@dataclass(frozen=True)
class Box:
    """Vectors between `low` and `high`, as (n, size) floats."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    discrete = False

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def widths(self) -> Array:
        """1 for a fixed coordinate, so that they can divide."""
        widths = np.subtract(self.high, self.low)
        return np.where(widths > 0, widths, 1)

    def sample(self, rows: int, rng: np.random.Generator) -> Array:
        return rng.uniform(self.low, self.high, (rows, self.size)).astype(np.float32)

    def perturb(self, actions: Array, epsilon: float, sd: float, rng: np.random.Generator) -> Array:
        moved: Array = rng.normal(actions, sd * np.subtract(self.high, self.low) / 2)
        return moved.clip(self.low, self.high).astype(np.float32)

    def encode(self, actions: Array) -> Array:
        """Scaled to [−1, 1]."""
        return np.asarray(2 * (actions - np.array(self.low)) / self.widths - 1, np.float32)

    def distance(self, first: Array, second: Array) -> Array:
        """1 on average between two uniform draws, which differ by a sixth of the squared width."""
        return np.asarray(6 * np.square((first - second) / self.widths).mean(axis=1))

    def conform(self, actions: ArrayLike) -> Array:
        taken = np.asarray(actions, np.float32)
        taken = taken.reshape(len(taken), -1)
        if taken.shape[1] != self.size:
            raise ValueError(f"its actions hold {taken.shape[1]} numbers, not {self.size}")
        if not (np.abs(taken - taken.clip(self.low, self.high)) <= BOUND_TOLERANCE).all():
            raise ValueError("it takes actions that are NaN or outside the task's bounds")
        return taken

    def bounded(self, logged: Array) -> Box:
        """Where no bounds are stated, the logged actions' range stands in for them."""
        if np.isfinite([self.low, self.high]).all():
            return self
        return Box(tuple(logged.min(axis=0).tolist()), tuple(logged.max(axis=0).tolist()))

    def feature_map(self, of_states: Callable[[Array], Array], of_pairs: FeatureMap) -> FeatureMap:
        return of_pairs


ActionSpace = Discrete | Box
