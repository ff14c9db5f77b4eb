"""Neural fitted Q evaluation (Le et al., arXiv 1903.08738)."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from shiftlab.offline.cells import Cells
from shiftlab.offline.estimators import Problem
from shiftlab.offline.fits import Fit
from shiftlab.offline.neural.ensemble import Ensemble
from shiftlab.offline.pairs import Pairs, choices, chunked, expected
from shiftlab.offline.policies import Policy
from shiftlab.offline.transitions import Array

STEPS, WIDTH, BATCH = 2000, 64, 256
DRAWS = 8
# Targets come from a trailing copy of the network. It is steadier slow, but must cross the horizon thrice.
LEAST_PACE, CROSSINGS = 0.1, 3
# Time enters as hat functions too, as values need not be smooth in it.
KNOTS = 16
# The network's unit, as a share of what the best constant's errors could add up to.
SCALE = 0.25


def fqe(problem: Problem, steps: int = STEPS, width: int = WIDTH) -> list[Fit]:
    """Regress Q(s, a) on r + γ·Q(s′, π(s′)), then give Q(s, π(s)).

    A policy that samples is drawn from. With a horizon, Q also takes the number of steps left.
    """
    cells = Cells(problem)
    return [cells.chain(policy).fit(Q(problem, policy, steps, width).values) for policy in problem.policies]


class Q:
    """One policy's action values, fitted as a correction to the best constant."""

    def __init__(self, problem: Problem, policy: Policy, steps: int, width: int) -> None:
        if min(steps, width) < 1:
            raise ValueError(f"steps and width must be at least 1; got {steps} and {width}")
        data, gamma, rng = problem.data, problem.gamma, np.random.default_rng([problem.seed, 2])
        self.problem, self.policy, self.pairs = problem, policy, Pairs(data, policy.actions)
        self.next_actions = choices(policy, data.next_observations, DRAWS, rng)
        self.goes_on, weights = gamma * (data.terminated == 0), problem.discounts
        # Tables by time. Nothing follows a horizon's last step; without one, time stands still.
        spans = np.cumsum(weights)[::-1]
        constants = data.rewards.mean(dtype=float) * np.cumsum(self.goes_on.mean() ** np.arange(len(weights)))
        left, knots = spans[: problem.horizon or 1, None] / spans[0], np.arange(KNOTS + 1)
        hats = (1 - np.abs(KNOTS * left - knots)).clip(0)
        self.clock = np.hstack([4 * left - 2, 2 * hats]) if problem.horizon else np.zeros((1, 0))
        self.constants = constants[::-1]
        errors = data.rewards + self.goes_on * constants[-1] - constants[-1]
        self.scale = SCALE * float(np.abs(errors).mean() * spans[0] or 1)
        inputs = self.pairs(data.observations[:1], data.actions[:1]).shape[1] + self.clock.shape[1]
        self.network = Ensemble(1, inputs, width, 1, torch.Generator().manual_seed(problem.seed))
        self.slow = [each.clone() for each in self.network.weights]
        pace = float(np.clip(CROSSINGS * spans[0] / steps, LEAST_PACE, 1))

        def loss(network: Callable[[Tensor], Tensor]) -> Tensor:
            for slow, weights in zip(self.slow, self.network.weights, strict=True):
                slow.lerp_(weights, pace)
            rows, times = rng.integers(len(data), size=BATCH), rng.integers(problem.horizon or 1, size=BATCH)
            drawn = self.next_actions[rng.integers(len(self.next_actions), size=BATCH), rows]
            targets = (self._backup(rows, times, drawn) - self.constants[times]) / self.scale
            outputs = network(self._inputs(data.observations[rows], data.actions[rows], times))
            return (outputs[0, :, 0] - torch.from_numpy(targets).float()).square().mean()

        self.network.train(loss, steps)

    def __call__(self, observations: Array, actions: Array, times: Array) -> Array:
        outputs = chunked(
            lambda *some: self.network(self._inputs(*some), self.slow)[0, :, 0].numpy(),
            observations,
            actions,
            times,
        )
        return np.asarray((self.constants[times] + self.scale * outputs).clip(*self.problem.bounds))

    def values(self, observations: Array) -> Array:
        def at_first(states: Array, actions: Array) -> Array:
            return self(states, actions, np.zeros(len(states), int))

        return expected(at_first, self.policy, observations, self.problem.seed)

    def residuals(self, rows: Array, time: int) -> Array:
        """r + γ·V(s′) − Q(s, a), for logged rows met after `time` steps."""
        data, times = self.problem.data, np.full(len(rows), time)
        backups = np.mean([self._backup(rows, times, drawn[rows]) for drawn in self.next_actions], axis=0)
        return np.asarray(backups - self(data.observations[rows], data.actions[rows], times))

    def _backup(self, rows: Array, times: Array, next_actions: Array) -> Array:
        data, horizon = self.problem.data, self.problem.horizon
        later = np.minimum(times + 1, horizon - 1) if horizon else times
        following = self(data.next_observations[rows], next_actions, later)
        return np.asarray(data.rewards[rows] + self.goes_on[rows] * (times + 1 != horizon) * following)

    def _inputs(self, observations: Array, actions: Array, times: Array) -> Tensor:
        return torch.from_numpy(np.hstack([self.pairs(observations, actions), self.clock[times]])).float()[
            None
        ]
