"""An episodic MDP as tables. A policy is its actions, (H, states)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from shiftlab.offline.transitions import Array

type Choice = Callable[[int, Array], Array]
"""The step and each episode's state, to its action."""


class Episodes(NamedTuple):
    """Each is (episodes, H)."""

    states: Array
    actions: Array
    rewards: Array
    successors: Array


type Sampler = Callable[[Choice, int], Episodes]
"""All that a learner may do with an MDP: play so many episodes."""


@dataclass(frozen=True)
class Tabular:
    """`transitions` are (S, A, S), `rewards` (S, A) and `start` (S,)."""

    transitions: Array
    rewards: Array
    start: Array
    horizon: int

    def value(self, policy: Array) -> float:
        states, values = np.arange(len(self.start)), np.zeros(len(self.start))
        for actions in policy[::-1]:
            values = (self.rewards + self.transitions @ values)[states, actions]
        return float(self.start @ values)

    @cached_property
    def best(self) -> float:
        return self.value(plan(self.rewards, partial(np.matmul, self.transitions), self.horizon))

    def step(self, states: Array, actions: Array, rng: Generator) -> Array:
        return np.asarray((self._cumulative[states, actions] <= rng.random((len(states), 1))).sum(axis=1))

    def play(self, choose: Choice, count: int, rng: Generator) -> Episodes:
        states, actions = np.zeros((2, self.horizon + 1, count), int)
        states[0] = rng.choice(len(self.start), count, p=self.start)
        for step in range(self.horizon):
            actions[step] = choose(step, states[step])
            states[step + 1] = self.step(states[step], actions[step], rng)
        pairs = states[:-1].T, actions[:-1].T
        return Episodes(*pairs, self.rewards[pairs], states[1:].T)

    @cached_property
    def _cumulative(self) -> Array:
        return self.transitions.cumsum(axis=2)[..., :-1]


def plan(rewards: Array, expect: Callable[[Array], Array], horizon: int) -> Array:
    """The greedy policy of Qₕ = R + expect(maxₐ Qₕ₊₁). Leading axes of `rewards` are separate MDPs."""
    q, policy = np.zeros_like(rewards, float), []
    for _ in range(horizon):
        q = rewards + expect(q.max(axis=-1))
        policy.append(q.argmax(axis=-1))
    return np.stack(policy[::-1], axis=-2)


def empirical(episodes: Episodes, kept: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
    """P̂ and R̂ from the `kept` steps. A pair that they lack leads anywhere, and earns 0."""
    states, actions, rewards, successors = (column[kept] for column in episodes)
    counts, totals = np.zeros((*shape, shape[0])), np.zeros(shape)
    np.add.at(counts, (states, actions, successors), 1)
    np.add.at(totals, (states, actions), rewards)
    visits = counts.sum(axis=2, keepdims=True)
    return np.where(visits, counts / visits.clip(1), 1 / shape[0]), totals / visits[..., 0].clip(1)


def model_based(sample: Sampler, shape: tuple[int, int], count: int, rng: Generator) -> Array:
    """The plain learner: play at random, then plan in the empirical model."""
    episodes = sample(lambda _, states: rng.integers(shape[1], size=len(states)), count)
    transitions, rewards = empirical(episodes, np.ones_like(episodes.states, bool), shape)
    return plan(rewards, partial(np.matmul, transitions), episodes.states.shape[1])


def slow_switch(horizon: int, rng: Generator) -> Tabular:
    """Start in state 0, and earn 1/H a step in state 1. Each state is left at the rate 1/H by one action
    and 2/H by the other, so the task is equally hard to get right at every H, while each step shows less.
    """
    leaving = np.array([rng.permutation([1, 2]) for _ in range(2)]) / horizon
    arriving = np.stack([leaving[0], 1 - leaving[1]])
    rewards = np.array([[0, 0], [1, 1]]) / horizon
    return Tabular(np.stack([1 - arriving, arriving], axis=2), rewards, np.array([1.0, 0]), horizon)
