"""Chapter 3's Algorithms 4 to 6, whose number of episodes does not depend on the horizon."""

import math
from functools import partial
from itertools import product

import numpy as np

from shiftlab.offline.theory.tabular import Episodes, Sampler, empirical, plan
from shiftlab.offline.transitions import Array


def collect(sample: Sampler, shape: tuple[int, int], lists: int) -> Episodes:
    """Algorithm 4. For each (s, a) and stationary π₁, π₂, a list has π₁ until (s, a) and π₂ after it.

    Each row of the result is one list.
    """
    stationary = np.array(list(product(range(shape[1]), repeat=shape[0])))
    cases = np.indices((lists, *shape, len(stationary), len(stationary))).reshape(5, -1)
    _, state, action, first, second = cases
    reached = np.zeros(len(state), bool)

    def choose(_: int, states: Array) -> Array:
        actions: Array = stationary[np.where(reached, second, first), states]
        reached[(states == state) & (actions == action)] = True
        return actions

    return Episodes(*(column.reshape(lists, -1) for column in sample(choose, len(state))))


def quantiles(data: Episodes, shape: tuple[int, int], percentile: float) -> Array:
    """Algorithm 5: m̄(s, a) is the ⌈Nε/2⌉-th largest of the N lists' visits to (s, a)."""
    visits = np.sort(_visits(data, shape).sum(axis=1), axis=0)
    return np.asarray(visits[-math.ceil(len(visits) * percentile / 2)].reshape(shape))


def pessimistic(
    sample: Sampler, shape: tuple[int, int], horizon: int, lists: int, percentile: float, confidence: float
) -> Array:
    """Algorithm 6: the best policy under the worst P with |P − P̂| ≤ max(512c/n, 32√(P̂c/n)).

    Here n = m̄Nε, and c is `confidence`. Each list gives P̂ only its first m̄ visits to a pair.
    """
    most = quantiles(collect(sample, shape, lists), shape, percentile)
    data = collect(sample, shape, lists)
    visits = _visits(data, shape)
    kept = (visits & (visits.cumsum(axis=1) <= most.ravel())).any(axis=2)
    transitions, rewards = empirical(data, kept, shape)
    scale = confidence / (most[..., None].clip(1e-9) * lists * percentile)
    widths = np.maximum(512 * scale, 32 * np.sqrt(transitions * scale))
    return plan(rewards, partial(worst_case, (transitions - widths).clip(0), transitions + widths), horizon)


def worst_case(low: Array, high: Array, values: Array) -> Array:
    """The least Σ P(s′)V(s′) over distributions low ≤ P ≤ high: what is spare goes to the worst states."""
    order = values.argsort()
    filled = np.minimum((high - low)[..., order].cumsum(axis=-1), 1 - low.sum(axis=-1, keepdims=True))
    return np.asarray(low @ values + np.diff(filled, prepend=0) @ values[order])


def _visits(data: Episodes, shape: tuple[int, int]) -> Array:
    return np.asarray((data.states * shape[1] + data.actions)[..., None] == np.arange(math.prod(shape)))
