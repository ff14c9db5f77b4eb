"""Agents that sample as SB3's do. Each row takes a fixed share of the generator."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from shiftlab.features.networks import Agent, Network
from shiftlab.offline.transitions import Array

EDGE = 1 - float(np.finfo(np.float32).eps)
"""The nearest that a float32 tanh can be told from 1."""


def choose(probabilities: Array, draws: Array) -> Array:
    """The column in which each row's draw from [0, 1) falls."""
    totals = probabilities.cumsum(axis=1, dtype=float)
    return np.asarray((totals[:, :-1] <= draws[:, None] * totals[:, -1:]).sum(axis=1))


def normal_logs(actions: Array, mean: Array, sd: Array, low: Any = -np.inf, high: Any = np.inf) -> Array:
    """Each coordinate's log density. Draws are clipped, so at a bound it is the log of the tail's mass."""
    noise = (np.clip(actions, low, high) - mean) / sd
    tails = special.log_ndtr(np.where(actions <= low, noise, -noise))
    inside = -(noise**2) / 2 - np.log(sd * np.sqrt(2 * np.pi))
    logs = np.where((actions <= low) | (actions >= high), tails, inside)
    return np.asarray(np.where(np.equal(low, high), 0, logs))


@dataclass(frozen=True)
class Categorical(Agent):
    """Each part of an action follows the softmax of its scores."""

    samples = True

    def __call__(self, observations: Array, rng: Generator | None = None) -> Array:
        assert rng is not None
        draws = rng.random((len(observations), len(self._parts))).T
        parts = zip(self._logs(observations), draws, strict=True)
        return self._index([choose(np.exp(logs), draw) for logs, draw in parts])

    def log_probabilities(self, observations: Array, actions: Array) -> Array:
        parts = zip(self._logs(observations), np.unravel_index(actions, self._parts), strict=True)
        return np.asarray(sum(logs[np.arange(len(logs)), taken] for logs, taken in parts))

    def _logs(self, observations: Array) -> list[Array]:
        scores = self.actor(self.inputs(observations)).astype(float)
        return [special.log_softmax(each, axis=1) for each in self._by_part(scores)]


@dataclass(frozen=True)
class Gaussian(Agent):
    """Noise joins the actor's output before the tanh or the clip. `spread` is its sd, given the last layer.

    Densities are in the actions' own units. A clipped coordinate has a probability at each bound, not
    a density, and a fixed one counts for nothing.
    """

    spread: Callable[[Array], Array] = field(kw_only=True)
    samples = True

    def __call__(self, observations: Array, rng: Generator | None = None) -> Array:
        assert rng is not None
        mean, sd = self._moments(observations)
        return self._within_bounds(mean + sd * rng.standard_normal(mean.shape)).astype(np.float32)

    def log_probabilities(self, observations: Array, actions: Array) -> Array:
        mean, sd = self._moments(observations)
        (low, high), actions = self._bounds, np.asarray(actions, float)
        if not self.squashed:
            return np.asarray(normal_logs(actions, mean, sd, low, high).sum(axis=1))
        unit, free = self._scaled(actions).clip(-EDGE, EDGE), high > low
        slopes = (1 - unit**2) * np.where(free, high - low, 1) / 2
        return np.asarray((normal_logs(np.arctanh(unit), mean, sd) - np.log(slopes))[:, free].sum(axis=1))

    def _moments(self, observations: Array) -> tuple[Array, Array]:
        hidden = self.actor.hidden(self.inputs(observations))
        return self._limited(Network(self.actor.layers[-1:])(hidden)), self.spread(hidden)
