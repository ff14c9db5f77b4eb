"""Chapter 7's Algorithm 11: planning for any symmetric function of an episode's rewards."""

from collections.abc import Callable
from itertools import product

import numpy as np

from shiftlab.offline.theory.systems import System
from shiftlab.offline.transitions import Array

MAX_MULTISETS = 10**6

type Objective = Callable[[Array], float]
"""An episode's H rewards, each in [0, 1], to a number that ignores their order."""

OBJECTIVES: dict[str, Objective] = {
    "min": np.min,
    "max": np.max,
    "median": np.median,
    "top_3": lambda rewards: np.sort(rewards)[-3:].mean(),
}


def reward_grid(smallest: float, ratio: float) -> Array:
    """Equation 7.1: 0, δ̂, δ̂(1 + δ̄), δ̂(1 + δ̄)², … up to 1."""
    return np.append(0, smallest * (1 + ratio) ** np.arange(1 + int(-np.log(smallest) / np.log1p(ratio))))


def plan(system: System, objective: Objective, grid: Array) -> list[int]:
    """The best actions, among one trajectory for each multiset of rewards rounded down to `grid`.

    Qₕ(s, a) = {R ∪ {r̂(s, a)} : R ∈ Vₕ₊₁(P(s, a))} and Vₕ(s) = ∪ₐ Qₕ(s, a).
    """
    if not all(((rewards >= 0) & (rewards <= 1)).all() for rewards in system.rewards):
        raise ValueError("rewards must be in [0, 1]")
    # A multiset is a number whose digits count each rounded reward. It maps to actions that earn it.
    base = len(system.rewards) + 1
    ahead: list[dict[int, tuple[int, ...]]] = [{0: ()}] * (system.successors[-1].max() + 1)
    for successors, rewards in zip(system.successors[::-1], system.rewards[::-1], strict=True):
        digits = (np.searchsorted(grid, rewards, side="right") - 1).tolist()
        ahead = [
            {
                multiset + base**digit: (action, *actions)
                for action, (successor, digit) in enumerate(zip(*state, strict=True))
                for multiset, actions in ahead[successor].items()
            }
            for state in zip(successors, digits, strict=True)
        ]
        if sum(map(len, ahead)) > MAX_MULTISETS:
            raise ValueError(f"a level has over {MAX_MULTISETS:,} multisets; take a coarser grid")
    return list(max(ahead[0].values(), key=lambda actions: objective(system.earned(actions))))


def brute_force(system: System, objective: Objective) -> float:
    every = product(*(range(rewards.shape[1]) for rewards in system.rewards))
    return max(float(objective(system.earned(actions))) for actions in every)
