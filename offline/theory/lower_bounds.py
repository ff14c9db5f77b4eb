"""Trees that hide one leaf behind good features: Theorems 5.2.1, 5.2.2 and 8.4.1.

A family's features never depend on `leaf`. Each instance comes with the θₕ that its theorem claims.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from shiftlab.offline.theory.packing import farthest_first, nearly_orthogonal, unit_vectors
from shiftlab.offline.theory.systems import System, tree
from shiftlab.offline.transitions import Array

CANDIDATES = 20
RIDGE = 1e-8

type Family = Callable[[int], tuple[System, list[Array]]]


def value_based(horizon: int, delta: float, rng: Generator) -> Family:
    """Theorem 5.2.1. One of 2^(H−1) leaves earns 1, and every Qπ is within δ of Qπ(s*, a*)·φ(s*, a*)ᵀφ."""
    features = _in_blocks(nearly_orthogonal(2**horizon, delta, rng), horizon - 1)

    def instance(leaf: int) -> tuple[System, list[Array]]:
        system = _with_leaves(np.arange(2 ** (horizon - 1)) == leaf, features)
        return system, [phi[pair] for phi, pair in zip(features, _path(leaf, horizon - 1), strict=True)]

    return instance


def policy_based(horizon: int, rng: Generator) -> Family:
    """Theorem 5.2.2, with d = H, which is even. Each second action costs a leaf 1/2H of its 1/2, but one
    leaf earns 1. So the first action is best in all of a level's states but one, which a plane cuts off.
    """
    states = 2 ** (horizon - 2)
    points = farthest_first(unit_vectors(CANDIDATES * states, horizon // 2 - 1, rng), states)
    cut = (1 + np.triu(points @ points.T, 1).max()) / 2
    features = _in_blocks(np.column_stack([points, np.ones(states)]) / np.sqrt(2), horizon - 1)

    def instance(leaf: int) -> tuple[System, list[Array]]:
        leaves = 0.5 - np.bitwise_count(np.arange(2 * states)) / (2 * horizon)
        leaves[leaf] = 1
        thetas = np.zeros((horizon - 1, 2, horizon // 2))
        for theta, (state, action) in zip(thetas, _path(leaf, horizon - 1), strict=True):
            theta[1] = [*points[state] * action, -cut]
        return _with_leaves(leaves, features), [theta.ravel() / np.linalg.norm(theta) for theta in thetas]

    return instance


def reward_free(horizon: int, coherence: float, rng: Generator) -> Family:
    """Theorem 8.4.1. Of 2^(H−2) pairs one leads to s⁺, here state 1, where one action leads on to a reward.

    With θₕ = φ(s*, a*)/2, the rewards R = Q − max Q′ make Q* = θₕᵀφ. `leaf` is the H − 1 right actions.
    """
    points = nearly_orthogonal(2 ** (horizon - 2), coherence, rng)
    features = [points[: 2 ** (level + 1)].reshape(2**level, 2, -1) for level in range(horizon - 2)]
    ends = np.zeros((2, 2, 2, points.shape[1]))
    ends[0, 1, :, :2], ends[1, 1, 0, 0] = np.eye(2), 1
    features += list(ends)

    def instance(leaf: int) -> tuple[System, list[Array]]:
        path = [*_path(leaf // 2, horizon - 2), (1, leaf % 2), (1, 0)]
        successors = tree(horizon - 3) + [np.zeros(phi.shape[:2], int) for phi in features[-3:]]
        successors[-3][path[-3]] = successors[-2][path[-2]] = 1
        thetas = [phi[pair] / 2 for phi, pair in zip(features, path, strict=True)]
        q = [phi @ theta for phi, theta in zip(features, thetas, strict=True)]
        rewards = [q[h] - q[h + 1].max(axis=1)[successors[h]] for h in range(horizon - 1)]
        return System(successors, [*rewards, q[-1]], features), thetas

    return instance


def realizable(system: System, leaf: int) -> System:
    """For contrast, the same tree with leaves that are exactly linear: r = φ(leaf)ᵀφ."""
    phi = system.features[-1]
    return replace(system, rewards=[*system.rewards[:-1], phi @ phi[divmod(leaf, 2)]])


def episodes_to_find(features: Array, outcomes: Array) -> int:
    """A learner that knows the tree tries the new pair with the highest θ̂ᵀφ + √λ‖φ‖_Λ⁻¹, until it sees 1."""
    phi, outcomes = features.reshape(outcomes.size, -1), outcomes.ravel()
    inverse, means, variances = np.eye(phi.shape[1]), np.zeros(len(phi)), np.square(phi).sum(axis=1)
    tried = np.zeros(len(phi), bool)
    for _ in outcomes:
        pair = np.where(tried, -np.inf, means + np.sqrt(variances.clip(0))).argmax()
        tried[pair] = True
        if np.isclose(outcomes[pair], 1):
            break
        # Recursive least squares; `inverse` is λΛ⁻¹.
        direction = inverse @ phi[pair]
        overlaps = phi @ direction
        scale = RIDGE + overlaps[pair]
        means += overlaps * (outcomes[pair] - means[pair]) / scale
        variances -= overlaps**2 / scale
        inverse -= np.outer(direction, direction / scale)
    return int(tried.sum())


def _path(leaf: int, levels: int) -> list[tuple[int, int]]:
    return [divmod(leaf >> below, 2) for below in reversed(range(levels))]


def _in_blocks(points: Array, levels: int) -> list[Array]:
    return [np.kron(np.eye(2), points[: 2**level, None]) for level in range(levels)]


def _with_leaves(leaves: Array, features: list[Array]) -> System:
    rewards = [np.zeros(phi.shape[:2]) for phi in features[:-1]]
    return System(tree(len(features)), [*rewards, leaves.reshape(-1, 2).astype(float)], features)
