"""Block MDPs: a small hidden MDP, seen through noisy observations that still tell its states apart."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from shiftlab.offline.policies import Policy
from shiftlab.offline.theory.tabular import Episodes, Tabular
from shiftlab.offline.transitions import Actor, Array, Transitions

DISTRACTORS = 2


@dataclass(frozen=True)
class Block:
    """State z shows as `means[z]` plus Gaussian `noise`. Every episode terminates at the horizon."""

    hidden: Tabular
    means: Array
    noise: float

    def observe(self, states: Array, rng: Generator) -> Array:
        return rng.normal(self.means[states], self.noise).astype(np.float32)

    def episodes(
        self, choose: Callable[[int, Array], Array], count: int, rng: Generator
    ) -> tuple[Array, Episodes]:
        """The observations (episodes, H + 1, k) that `choose` acts on, and what happened behind them."""
        seen = []

        def blindly(step: int, states: Array) -> Array:
            seen.append(self.observe(states, rng))
            return choose(step, seen[-1])

        played = self.hidden.play(blindly, count, rng)
        return np.stack([*seen, self.observe(played.successors[:, -1], rng)], axis=1), played

    def play(self, actor: Actor, rows: int, rng: Generator) -> Transitions:
        horizon = self.hidden.horizon
        act = actor.drawing(int(rng.integers(2**32))) if isinstance(actor, Policy) else actor
        seen, played = self.episodes(lambda _, batch: act(batch), math.ceil(rows / horizon), rng)
        columns = seen[:, :-1], played.actions, played.rewards.astype(np.float32), seen[:, 1:]
        episodes, steps = np.divmod(np.arange(played.actions.size), horizon)
        first, actions, rewards, following = (np.concatenate(each) for each in columns)
        return Transitions(first, actions, rewards, following, steps == horizon - 1, episodes)[:rows]


def lock(depth: int, actions: int, noise: float, rng: Generator, trail: float = 0) -> Block:
    """Each level has two good states and a dead one, numbered 3h to 3h + 2.

    A good state's one right action leads to either good state, and any other to the dead ones for good.
    The last right action earns 1, and each earlier one `trail`.
    """
    level, kind = np.divmod(np.arange(3 * depth + 3), 3)
    right = (rng.integers(actions, size=(len(kind), 1)) == np.arange(actions)) & (kind < 2)[:, None]
    ahead = level == np.minimum(level + 1, depth)[:, None]
    transitions = ahead[:, None] * np.where(right[..., None], (kind < 2) / 2, kind == 2)
    rewards = right * np.select([level == depth - 1, level < depth], [1, trail])[:, None]
    hidden = Tabular(transitions, rewards, (level == 0) * (kind < 2) / 2, depth)
    return _disguised(hidden, np.hstack([np.eye(3)[kind], np.eye(depth + 1)[level]]), noise, rng)


def figure_1(noise: float, rng: Generator) -> Block:
    """The lecture's s₁ to s₉, as states 0 to 8. From s₁ or s₂ the actions lead to s₃ or s₄, and s₅ or s₆.

    Then the first action leads from s₃ and s₆ to s₇, and from s₄ and s₅ to s₈; the second leads to s₉.
    """
    successors = np.array([[3, 5], [4, 6], [7, 9], [8, 9], [8, 9], [7, 9], [7, 7], [8, 8], [9, 9]]) - 1
    hidden = Tabular(np.eye(9)[successors], np.zeros((9, 2)), np.eye(9)[:2].mean(axis=0), 2)
    return _disguised(hidden, np.eye(9), noise, rng)


def _disguised(hidden: Tabular, codes: Array, noise: float, rng: Generator) -> Block:
    """Rotated, so that no coordinate means anything alone."""
    rotation = np.linalg.qr(rng.normal(size=(codes.shape[1] + DISTRACTORS, codes.shape[1]))).Q
    return Block(hidden, codes @ rotation.T, noise)
