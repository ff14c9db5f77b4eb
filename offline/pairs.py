"""State-action pairs: as vectors, and as a policy makes them."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from shiftlab.offline.linear.moments import CHUNK_ROWS
from shiftlab.offline.policies import Policy
from shiftlab.offline.scaling import standardisation
from shiftlab.offline.spaces import ActionSpace
from shiftlab.offline.transitions import Array, Transitions

MOST_LABELS = 512
LEAST_DRAWS, MOST_DRAWS, ALL_DRAWS = 4, 256, 50_000


class States:
    """Standardised on the log. A coordinate with few values may be a label, so each gets an indicator too."""

    def __init__(self, logged: Array) -> None:
        self.mean, self.sd = standardisation(logged)
        whole = np.flatnonzero((logged % 1 == 0).all(axis=0))
        labels = [(column, value) for column in whole for value in np.unique(logged[:, column])]
        self.columns, self.labels = np.reshape(labels if len(labels) <= MOST_LABELS else [], (-1, 2)).T

    def __call__(self, observations: Array) -> Array:
        indicators = observations[:, self.columns.astype(int)] == self.labels
        return np.concatenate([(observations - self.mean) / self.sd, indicators], axis=1, dtype=np.float32)


class Pairs:
    """Actions share one scale, so that a rare one is no outlier."""

    def __init__(self, data: Transitions, actions: ActionSpace, action_weight: float = 1) -> None:
        self.actions, self.states = actions, States(data.observations)
        self.centre, spread = standardisation(actions.encode(data.actions))
        self.spread = spread.mean() / action_weight

    def __call__(self, observations: Array, actions: Array) -> Array:
        encoded = (self.actions.encode(actions) - self.centre) / self.spread
        return np.concatenate([self.states(observations), encoded], axis=1, dtype=np.float32)


def chunked(function: Callable[..., Array], *columns: Array) -> Array:
    """A network's layers, or a table of distances, would not fit in memory for a whole log."""
    starts = range(0, len(columns[0]), CHUNK_ROWS)
    return np.concatenate([function(*(each[at : at + CHUNK_ROWS] for each in columns)) for at in starts])


def choices(policy: Policy, observations: Array, draws: int, rng: Generator) -> Array:
    """The policy's actions as (draws, n, ...), with one draw if it is deterministic."""
    count = draws if policy.samples else 1
    return np.stack([chunked(lambda some: policy(some, rng), observations) for _ in range(count)])


def expected(q: Callable[[Array, Array], Array], policy: Policy, observations: Array, seed: int) -> Array:
    """The mean of `q` over the policy's actions at each state."""
    states, index = np.unique(observations, axis=0, return_inverse=True)
    draws = min(max(ALL_DRAWS // len(states), LEAST_DRAWS), MOST_DRAWS)
    drawn = choices(policy, states, draws, np.random.default_rng(seed))
    return np.asarray(np.mean([q(states, taken) for taken in drawn], axis=0)[index])
