"""π(a | s) / b(a | s) at each logged row, for a policy π and the logging policy b."""

from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtr

from shiftlab.offline.estimators import Problem
from shiftlab.offline.neural import behaviour
from shiftlab.offline.pairs import choices, chunked
from shiftlab.offline.policies import Policy
from shiftlab.offline.scaling import standardisation
from shiftlab.offline.spaces import Box
from shiftlab.offline.transitions import Array

BANDWIDTH, DRAWS = 0.3, 16
# The least share of actions at a bound that shows the logging policy to be clipped there.
CLIPPED = 0.01


class Ratios:
    """b is the log's own probability in rows that have one, and a fitted network's in the rest.

    A policy without `log_probabilities` is drawn from. On discrete actions, π is the share of draws
    that match. On continuous ones each draw is spread by a Gaussian kernel, whose sd is `bandwidth`
    times that of the logged actions: so the value is that of a noisier policy.
    """

    def __init__(self, problem: Problem, bandwidth: float) -> None:
        if not bandwidth > 0:
            raise ValueError(f"bandwidth must be above 0; got {bandwidth}")
        self.data, self.seed, self.actions = problem.data, problem.seed, problem.policies[0].actions
        self.bandwidth, self.unknown = bandwidth, np.isnan(self.data.log_probabilities)

    def logs(self, policy: Policy) -> Array:
        data, rng = self.data, np.random.default_rng([self.seed, 4])
        if policy.log_probabilities(data.observations[:1], data.actions[:1]) is not None:
            stated = chunked(policy.log_probabilities, data.observations, data.actions)  # type: ignore[arg-type]
            return np.asarray(stated - self._behaviour)
        drawn = choices(policy, data.observations, DRAWS, rng)
        if isinstance(self.actions, Box):
            each = np.array([self._smoothed(centres, self.actions) for centres in drawn])
        else:
            each = np.where(drawn == data.actions, -self._behaviour, -np.inf)
        return np.asarray(logsumexp(each, axis=0) - np.log(len(drawn)))

    def _smoothed(self, centres: Array, box: Box) -> Array:
        taken, sd = self.data.actions, self.bandwidth * standardisation(self.data.actions)[1]
        # The kernel's tails go to the bounds if the log has actions there, and are shared out if not.
        clipped = np.mean((taken <= box.low) | (taken >= box.high), axis=0) > CLIPPED
        within = centres.clip(box.low, box.high)
        inside = np.where(clipped, 1, ndtr((box.high - within) / sd) - ndtr((box.low - within) / sd))
        logged = _clipped_normal(taken, centres, sd, box) - np.log(inside).sum(axis=1)
        if not self.unknown.any():
            return np.asarray(logged - self.data.log_probabilities)
        # Over the kernel's mean under b, not b itself, whose errors are huge if b is nearly deterministic.
        mean, spread = self._moments
        fitted = (_normal(taken, centres, sd) - _normal(centres, mean, np.hypot(sd, spread))).sum(axis=1)
        return np.asarray(np.where(self.unknown, fitted, logged - self.data.log_probabilities))

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        return behaviour.normal(self.data, self.seed)

    @cached_property
    def _behaviour(self) -> Array:
        if not self.unknown.any():
            return self.data.log_probabilities.astype(float)
        if isinstance(self.actions, Box):
            fitted = _clipped_normal(self.data.actions, *self._moments, self.actions)
        else:
            fitted = behaviour.log_frequencies(self.data, self.actions, self.seed)
        return np.where(self.unknown, fitted, self.data.log_probabilities)


def _normal(values: Array, mean: Array, sd: Array) -> Array:
    return np.asarray(-np.square((values - mean) / sd) / 2 - np.log(sd * np.sqrt(2 * np.pi)))


def _clipped_normal(actions: Array, mean: Array, sd: Array, box: Box) -> Array:
    """A log density inside the bounds, and a log probability at them, as sampling policies give."""
    below, above = actions <= box.low, actions >= box.high
    tails = log_ndtr(np.where(below, actions - mean, mean - actions) / sd)
    logs = np.where(below | above, tails, _normal(actions, mean, sd))
    return np.asarray(logs.sum(axis=1, where=~(below & above)))
