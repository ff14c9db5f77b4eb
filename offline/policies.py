"""The `Policy` interface, and the policies that need no network."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from shiftlab.offline.spaces import ActionSpace
from shiftlab.offline.transitions import Actor, Array, FeatureMap

DRAWN_ROWS = 8192


class Policy(ABC):
    """Acts on a batch of observations, which it leaves unchanged.

    One that `samples` needs a generator, and draws from nothing else.
    """

    actions: ActionSpace

    @abstractmethod
    def __call__(self, observations: Array, rng: Generator | None = None) -> Array: ...

    @property
    def samples(self) -> bool:
        return False

    def log_probabilities(self, observations: Array, actions: Array) -> Array | None:
        """Of each action, or its log density if continuous; None where the policy cannot say."""
        if self.samples or not self.actions.discrete:
            return None
        return np.where(self(observations) == actions, 0, -np.inf)

    def drawing(self, seed: int | np.random.SeedSequence) -> Actor:
        """As a plain function, with a generator of its own."""
        return Drawing(self, np.random.default_rng(seed)) if self.samples else self


@dataclass(frozen=True)
class Drawing:
    policy: Policy
    rng: Generator

    def __call__(self, observations: Array) -> Array:
        return self.policy(observations, self.rng)


def mean_features(features: FeatureMap, policy: Actor, observations: Array) -> Array:
    """φ(s, π) at each state. The fewer the states, the more draws each has, as their errors cancel less."""
    if not isinstance(policy, Drawing):
        return np.asarray(features(observations, policy(observations)))
    draws = max(DRAWN_ROWS // len(observations), 1)
    repeated = np.tile(observations, (draws, 1))
    return np.asarray(
        np.reshape(features(repeated, policy(repeated)), (draws, len(observations), -1)).mean(0)
    )


@dataclass(frozen=True)
class Deterministic(Policy):
    function: Actor
    actions: ActionSpace

    def __call__(self, observations: Array, rng: Generator | None = None) -> Array:
        return self.actions.conform(self.function(observations.copy()))


@dataclass(frozen=True)
class Uniform(Policy):
    actions: ActionSpace
    samples = True

    def __call__(self, observations: Array, rng: Generator | None = None) -> Array:
        assert rng is not None
        return self.actions.sample(len(observations), rng)


class Noisy(Policy):
    """ε-greedy; or with Gaussian noise, `sd` being a share of half of each action's range."""

    samples = True

    def __init__(self, policy: Policy, epsilon: float, sd: float) -> None:
        self.policy, self.actions, self.epsilon, self.sd = policy, policy.actions, epsilon, sd

    def __call__(self, observations: Array, rng: Generator | None = None) -> Array:
        assert rng is not None
        return self.actions.perturb(self.policy(observations, rng), self.epsilon, self.sd, rng)
