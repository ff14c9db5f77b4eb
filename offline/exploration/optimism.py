"""What the explorers share: play, replan, play again; and least-squares value iteration with a bonus."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import linalg

from shiftlab.offline.policies import Policy, Uniform
from shiftlab.offline.spaces import ActionSpace
from shiftlab.offline.transitions import Actor, Array, FeatureMap, Transitions

MEMORY = 20_000
"""The most rows that a plan is made from, which bounds its time and memory."""
MENU = 8
"""Where there are more actions than this, a maximum is taken over this many random ones."""

type Play = Callable[[Actor, int], Transitions]
type Optimist = Callable[[Array], Callable[[Array], Array]]
"""Given features (…, d), a function from θ to f_θ plus its bonus there. The bonus is the costly part."""


def explore(
    play: Play,
    rows: int,
    rounds: int,
    actions: ActionSpace,
    replan: Callable[[Transitions], Policy],
    rng: Generator,
) -> Transitions:
    """Play at random, then by `replan` of the rows so far, for an equal share of `rows` each round."""
    first, *later = map(len, np.array_split(np.arange(rows), min(rounds, rows)))
    data = play(Uniform(actions), first)
    for size in later:
        recalled = data[rng.choice(len(data), MEMORY, replace=False)] if len(data) > MEMORY else data
        data = Transitions.concatenate([data, play(replan(recalled), size)])
    return data


def unit_rewards(data: Transitions) -> Array:
    """At most 1 in size, as the cap of H on values assumes. A shift would change what ending is worth."""
    return np.asarray(data.rewards / (np.abs(data.rewards).max() or 1))


@dataclass(frozen=True)
class Ellipsoid:
    """Λ = Σφφᵀ + I, held as a W with WWᵀ = Λ⁻¹."""

    whitener: Array

    @classmethod
    def of(cls, phi: Array) -> Ellipsoid:
        identity = np.eye(phi.shape[1])
        root = linalg.cholesky(phi.T.astype(float) @ phi + identity)
        return cls(linalg.solve_triangular(root, identity).astype(phi.dtype))

    def norm(self, phi: Array) -> Array:
        """√(φᵀΛ⁻¹φ)."""
        whitened = phi.reshape(-1, phi.shape[-1]) @ self.whitener
        return np.asarray(np.sqrt(np.einsum("nd,nd->n", whitened, whitened))).reshape(phi.shape[:-1])

    def solve(self, vector: Array) -> Array:
        return np.asarray(self.whitener @ (self.whitener.T @ vector.astype(self.whitener.dtype)))


def linear_plus(bonus: Callable[[Array], Array]) -> Optimist:
    def at(phi: Array) -> Callable[[Array], Array]:
        extra = bonus(phi)
        return lambda theta: np.tensordot(phi, theta, 1) + extra

    return at


class Greedy(Policy):
    """Greedy in Q₁ of θₕ = fit(Vₕ₊₁(s′)), Qₕ = min(f_θₕ + bonus, H), Vₕ = maxₐ Qₕ. Ties break at random.

    All of an episode's steps share the rows and Q₁. Where the state tells the step and episodes terminate
    by step H, that is the same as a Qₕ for each step.
    """

    samples = True

    def __init__(
        self,
        data: Transitions,
        features: FeatureMap,
        actions: ActionSpace,
        fit: Callable[[Array], Array],
        optimist: Optimist,
        horizon: int,
        rng: Generator,
    ) -> None:
        self.features, self.actions, self.optimist, self.horizon = features, actions, optimist, horizon
        few = actions.discrete and actions.size <= MENU
        self.menu = np.arange(actions.size) if few else actions.sample(MENU, rng)
        ahead, values = optimist(self._each_action(data.next_observations)), np.zeros(len(data), np.float32)
        for _ in range(horizon):
            self.theta = fit(values)
            values = np.where(data.terminated, 0, ahead(self.theta).max(axis=0).clip(-horizon, horizon))

    def __call__(self, observations: Array, rng: Generator | None = None) -> Array:
        assert rng is not None
        q = self.optimist(self._each_action(observations))(self.theta).clip(max=self.horizon)
        return np.asarray(self.menu[np.where(q == q.max(axis=0), rng.random(q.shape), -1).argmax(axis=0)])

    def _each_action(self, observations: Array) -> Array:
        count, rows = len(self.menu), len(observations)
        phi = self.features(np.tile(observations, (count, 1)), self.menu.repeat(rows, axis=0))
        return phi.reshape(count, rows, -1)
