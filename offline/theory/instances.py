"""The hard instance of the chapter's section 6.3, and the two cures of section 6.4."""

from dataclasses import dataclass, replace

import numpy as np

from shiftlab.offline.linear.moments import Moments
from shiftlab.offline.theory.lspe import lspe
from shiftlab.offline.transitions import Array

LOW_SHIFT_SHARE = 0.9


@dataclass(frozen=True)
class Instance:
    """Each level has d̂ + 1 states and two actions. The last state amplifies, and is the start.

    `features` are (states, 2, d), mean `rewards` (H, states, 2), and the `logged` shares (states, 2).
    The other states' rewards at the last level are ±1. Data and LSPE are for the policy that takes a₁.
    """

    features: Array
    rewards: Array
    logged: Array

    @property
    def successors(self) -> Array:
        """a₁ leads to the amplifying state, and a₂ keeps the index."""
        states = np.arange(len(self.features))
        return np.column_stack([np.full_like(states, states[-1]), states])

    @property
    def start(self) -> Array:
        return np.asarray(self.features[-1, 0])

    @property
    def value(self) -> float:
        return float(self.rewards[:, -1, 0].sum())

    def q_values(self, policy: Array) -> Array:
        """For action probabilities (H, states, 2), in the same shape."""
        values = self.rewards.copy()
        for level in reversed(range(len(values) - 1)):
            values[level] += (policy[level + 1] * values[level + 1]).sum(axis=1)[self.successors]
        return values

    def outcomes(self, level: int) -> tuple[Array, Array, Array, Array]:
        """Every row that the level can log: φ, r, φ′ and its probability."""
        last, dimension = level == len(self.rewards) - 1, len(self.start)
        means = self.rewards[level]
        rewards, shares = np.stack([means, means]), np.stack([self.logged, self.logged]) / 2
        if last:
            rewards[:, :-1] = np.reshape([1, -1], (2, 1, 1))
            shares[:, :-1] *= 1 + rewards[:, :-1] * means[:-1]
        phi, phi_next = self.features, self.features[self.successors, 0] * (not last)
        both = [np.tile(each.reshape(-1, dimension), (2, 1)) for each in (phi, phi_next)]
        return both[0], rewards.ravel(), both[1], shares.ravel()

    def moments(self, samples: int = 1, rng: np.random.Generator | None = None) -> list[Moments]:
        """Of `samples` rows at each level; or, without `rng`, their expectation."""
        levels = []
        for phi, rewards, phi_next, shares in map(self.outcomes, range(len(self.rewards))):
            counts = rng.multinomial(samples, shares) if rng else samples * shares
            levels.append(Moments.from_arrays(phi, rewards, phi_next, np.zeros(len(phi)), counts))
        return levels

    def error(self, samples: int, ridge: float, trials: int, rng: np.random.Generator) -> float:
        """LSPE's root mean square error at the start."""
        values = [self.start @ lspe(self.moments(samples, rng), ridge)[0] for _ in range(trials)]
        return float(np.sqrt(np.mean(np.square(np.subtract(values, self.value)))))


def hard(dimension: int, horizon: int, r0: float | None = None) -> Instance:
    """Q is linear and the data's covariance is I/d. The value is r₀·d̂^(H/2), which by default is 1."""
    if dimension < 2 or dimension % 2 or horizon < 1:
        raise ValueError(f"the dimension must be even and the horizon at least 1; got {dimension}, {horizon}")
    half = dimension // 2
    r0 = half ** (-horizon / 2) if r0 is None else r0
    features = np.zeros((half + 1, 2, dimension))
    features[:-1] = np.eye(dimension).reshape(2, half, dimension).swapaxes(0, 1)
    features[-1, :, :half] = half**-0.5
    rewards = np.zeros((horizon, half + 1, 2))
    rewards[:, -1] = r0 * (half**0.5 - 1) * half ** (np.arange(horizon)[::-1, None] / 2)
    rewards[-1, :-1], rewards[-1, -1] = r0, r0 * half**0.5
    logged = np.zeros((half + 1, 2))
    logged[:-1] = 1 / dimension
    return Instance(features, rewards, logged)


def low_shift(dimension: int, horizon: int) -> Instance:
    """The hard instance with most of its data on the amplifying state."""
    instance = hard(dimension, horizon)
    logged = (1 - LOW_SHIFT_SHARE) * instance.logged
    logged[-1] = LOW_SHIFT_SHARE / 2
    return replace(instance, logged=logged)


def complete(dimension: int, horizon: int) -> Instance:
    """The hard instance's data, but its start is the mean of the logged states, so backups stay linear."""
    instance = hard(dimension, horizon)
    features, rewards = instance.features.copy(), np.zeros_like(instance.rewards)
    features[-1] = features[:-1, 0].mean(axis=0)
    rewards[-1] = 0.5
    return replace(instance, features=features, rewards=rewards)


INSTANCES = {"hard": hard, "low_shift": low_shift, "complete": complete}


def predicted_error(dimension: int, horizon: int, samples: int) -> float:
    """On the hard instance, each level multiplies the last one's error √((1 − r₀²)d/N) by √d̂."""
    half = dimension / 2
    return float(half ** ((horizon - 1) / 2) * np.sqrt((1 - half**-horizon) * dimension / samples))
