"""The lecture's forward algorithm for block MDPs: learn a level's states, then a policy to reach each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.cluster.hierarchy import fclusterdata
from scipy.spatial.distance import cdist

from shiftlab.offline.theory.packing import farthest_first
from shiftlab.offline.transitions import Array

type Objective = Callable[[Array, Array], Array]
"""From the counts of (cell, action, next cell) and each cell's φ̂, to what the objective's best predictor
says of each next cell, (…, next cell). Those of which it says the same get the same φ̂."""


def contrastive(counts: Array, _: Array) -> Array:
    """f*(real | x, a, x′) depends on x′ through P(x, a | x′)."""
    return _shares(counts, (0, 1))


def backward_prediction(counts: Array, decoded: Array) -> Array:
    """f* = P(φ̂(x), a | x′)."""
    return _shares(_pooled(counts, decoded), (0, 1))


def inverse_dynamics(counts: Array, decoded: Array) -> Array:
    """f* = P(a | φ̂(x), x′)."""
    return _shares(_pooled(counts, decoded), 1)


OBJECTIVES = {each.__name__: each for each in (contrastive, backward_prediction, inverse_dynamics)}


@dataclass(frozen=True)
class Cover:
    """Policies that see an observation as its nearest centre. For each level, actions (policies, cells)."""

    centres: list[Array]
    actions: list[Array]
    count: int

    def act(self, policies: Array, step: int, observations: Array) -> Array:
        return np.asarray(self.actions[step][policies, _cells(observations, self.centres[step])])


def forward(
    sample: Callable[[Callable[[int, Array], Array], int], Array],
    actions: int,
    horizon: int,
    episodes: int,
    objective: Objective,
    rng: Generator,
    radius: float = 1,
    tolerance: float = 0.4,
) -> Cover:
    """At each level h: play the cover and then at random; learn φ̂ₕ; plan for each reward 1{φ̂ₕ(x) = z}.

    `sample` gives the observations (episodes, H + 1, k). A decoder is a grouping of cells, which are balls
    of `radius`. Cells are grouped where the objective's predictions differ by at most `tolerance`.
    """
    cover, model, decoded = Cover([], [], 1), [], np.zeros(0, int)
    for level in range(horizon):
        policies, taken = rng.integers(cover.count, size=episodes), rng.integers(actions, size=episodes)
        seen = sample(partial(_then, cover, policies, taken), episodes)
        if level == 0:
            cover.centres.append(farthest_first(seen[:, 0], episodes, radius))
            decoded = np.zeros(len(cover.centres[0]), int)
        centres = [*cover.centres, farthest_first(seen[:, level + 1], episodes, radius)]
        here, there = (_cells(seen[:, step], centres[step]) for step in (level, level + 1))
        counts = np.zeros((len(centres[-2]), actions, len(centres[-1])))
        np.add.at(counts, (here, taken, there), 1)
        decoded = _grouped(objective(counts, decoded), tolerance)
        model.append(_shares(counts, 2))
        cover = Cover(centres, _reaching(model, decoded, rng), decoded.max() + 1)
    return cover


def _then(cover: Cover, policies: Array, taken: Array, step: int, observations: Array) -> Array:
    return cover.act(policies, step, observations) if step < len(cover.actions) else taken


def _reaching(model: list[Array], decoded: Array, rng: Generator) -> list[Array]:
    """Value iteration for every z at once. Ties break at random."""
    values, found = np.eye(decoded.max() + 1)[:, decoded], []
    for transitions in reversed(model):
        q = np.einsum("cat,zt->zca", transitions, values)
        found.append((q + 1e-9 * rng.random(q.shape)).argmax(axis=2))
        values = q.max(axis=2)
    return found[::-1]


def _grouped(predictions: Array, tolerance: float) -> Array:
    rows = predictions.reshape(-1, predictions.shape[-1]).T
    if len(rows) == 1:
        return np.zeros(1, int)
    return np.asarray(fclusterdata(rows, tolerance, "distance", "chebyshev", method="complete") - 1)


def _cells(observations: Array, centres: Array) -> Array:
    return np.asarray(cdist(observations, centres).argmin(axis=1))


def _pooled(counts: Array, decoded: Array) -> Array:
    return np.tensordot(np.eye(decoded.max() + 1)[:, decoded], counts, 1)


def _shares(counts: Array, axes: int | tuple[int, ...]) -> Array:
    return np.asarray(counts / counts.sum(axis=axes, keepdims=True).clip(1))
