"""Chapter 8's Algorithms 12 and 13. With u = min(β‖φ‖_Λ⁻¹, H), both are greedy in

Qₕ = min(wₕᵀφ + r + u, H),  wₕ = Λ⁻¹ Σ φ·Vₕ₊₁(s′),

and neither reads a logged reward.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from shiftlab.offline.exploration.optimism import Ellipsoid, Greedy, linear_plus
from shiftlab.offline.spaces import ActionSpace
from shiftlab.offline.transitions import Array, FeatureMap, Transitions


def exploring(
    data: Transitions, features: FeatureMap, actions: ActionSpace, horizon: int, beta: float, rng: Generator
) -> Greedy:
    """One episode's policy in Algorithm 12, where r = u/H."""
    return _optimistic(data, features, actions, horizon, beta, rng, lambda _, bonus: bonus / horizon)


def planning(
    data: Transitions,
    features: FeatureMap,
    actions: ActionSpace,
    horizon: int,
    beta: float,
    rng: Generator,
    reward: Array,
) -> Greedy:
    """Algorithm 13, for r = rewardᵀφ."""
    return _optimistic(data, features, actions, horizon, beta, rng, lambda phi, _: phi @ reward)


def _optimistic(
    data: Transitions,
    features: FeatureMap,
    actions: ActionSpace,
    horizon: int,
    beta: float,
    rng: Generator,
    reward: Callable[[Array, Array], Array],
) -> Greedy:
    logged = features(data.observations, data.actions)
    gram = Ellipsoid.of(logged)

    def earned(phi: Array) -> Array:
        bonus: Array = (beta * gram.norm(phi)).clip(max=horizon)
        return np.asarray(reward(phi, bonus) + bonus)

    return Greedy(
        data, features, actions, lambda v: gram.solve(v @ logged), linear_plus(earned), horizon, rng
    )
