"""Chapter 4's Algorithms 7 to 9: optimistic value iteration whose bonus rests on a sample of the rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.random import Generator

from shiftlab.offline.exploration.optimism import Ellipsoid, Greedy, Optimist, linear_plus, unit_rewards
from shiftlab.offline.spaces import ActionSpace
from shiftlab.offline.transitions import Array, FeatureMap, Transitions


@dataclass(frozen=True)
class Linear:
    """The functions θᵀφ, on the rows `phi`. ‖θ‖² joins each norm, which keeps the class bounded."""

    phi: Array

    @cached_property
    def gram(self) -> Ellipsoid:
        return Ellipsoid.of(self.phi)

    def fit(self, targets: Array) -> Array:
        return self.gram.solve(targets @ self.phi)

    def sensitivities(self) -> Array:
        """They are the leverage scores."""
        return self.gram.norm(self.phi) ** 2

    def optimist(self, copies: Array, radius: float) -> Optimist:
        sampled = Ellipsoid.of(self.phi[copies > 0] * np.sqrt(copies[copies > 0, None], dtype=self.phi.dtype))
        return linear_plus(lambda phi: 2 * radius * sampled.norm(phi))


@dataclass(frozen=True)
class Finite:
    """A few functions. A point's features are their values there, and θ is the index of one."""

    phi: Array

    def fit(self, targets: Array) -> Array:
        return np.asarray(np.square(self.phi - targets[:, None]).sum(axis=0).argmin())

    def sensitivities(self) -> Array:
        points, index, counts = np.unique(self.phi, axis=0, return_inverse=True, return_counts=True)
        found = np.zeros(len(points))
        for first, second in combinations(points.T, 2):
            if norm := counts @ (gaps := np.square(first - second)):
                found = np.maximum(found, gaps / norm)
        return np.asarray(found[index])

    def optimist(self, copies: Array, radius: float) -> Optimist:
        def upper(phi: Array, member: Array) -> Array:
            near = copies @ np.square(self.phi - self.phi[:, member, None]) <= radius**2
            return np.asarray(phi[..., member] + np.ptp(phi[..., near], axis=-1))

        return lambda phi: lambda member: upper(phi, member)


def sensitivity_sample(sensitivities: Array, oversampling: float, rng: Generator) -> Array:
    """Algorithm 8: 1/p copies of each row with probability p, the least 1/integer ≥ min(1, c·sensitivity).

    A row's sensitivity is the largest (f − f′)²(z)/‖f − f′‖² in the class, and c is `oversampling`.
    """
    copies = np.floor(1 / (oversampling * sensitivities).clip(1e-12, 1))
    return np.asarray(copies * (rng.random(len(copies)) < 1 / copies))


def flsvi(
    data: Transitions,
    features: FeatureMap,
    actions: ActionSpace,
    horizon: int,
    beta: float,
    oversampling: float,
    rng: Generator,
    kind: Callable[[Array], Linear | Finite] = Linear,
) -> Greedy:
    """One episode's policy in Algorithm 7: Qₕ = min(fₕ + b, H), where fₕ fits r + Vₕ₊₁(s′).

    By Algorithm 9, b is the width of the functions within β of fₕ on the sample.
    """
    functions = kind(features(data.observations, data.actions))
    optimist = functions.optimist(sensitivity_sample(functions.sensitivities(), oversampling, rng), beta)
    rewards = unit_rewards(data)
    return Greedy(data, features, actions, lambda v: functions.fit(rewards + v), optimist, horizon, rng)
