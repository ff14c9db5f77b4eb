"""The shift-robust estimator: LSTD on weighted rows, whose returns run on while the log follows the policy.

With c the traces, a row's target is Gₜ = rₜ + γ(Q(s′, π(s′)) + cₜ₊₁(Gₜ₊₁ − Qₜ₊₁)). That is linear in θ,
so it is again a reward and next features, and the true Q is still its fixed point.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shiftlab.offline.linear.accumulate import FOLDS, dimension_of
from shiftlab.offline.linear.acting import follows
from shiftlab.offline.linear.moments import CHUNK_ROWS, Moments, MomentSums, Product, inner_products, union
from shiftlab.offline.linear.solvers import fixed_point, lstd
from shiftlab.offline.linear.weights import MAX_ROWS, Weighted, accumulate_backward, weigh
from shiftlab.offline.policies import Drawing, mean_features
from shiftlab.offline.spaces import ActionSpace
from shiftlab.offline.transitions import Actor, Array, FeatureMap, Transitions

ROUNDING = 1e-10
"""A deviation under this is float32's: a network's output varies so with the size of its batch."""


class Returns(NamedTuple):
    """For some `rows` of a `Weighted`: φ, and the target as reward + γ·decay·phi_next[run]ᵀθ.

    A run is a stretch of the policy's own actions. Inside it φ′ is the next row's φ and cancels, so only
    its last row needs a `phi_next`. That holds only the live `columns`.
    """

    rows: Array
    phi: Array
    reward: Array
    run: Array
    decay: Array
    columns: Array
    phi_next: Array


@fixed_point(weigh)
def reweighted(
    rows: Iterable[Transitions],
    policy: Actor,
    actions: ActionSpace,
    features: FeatureMap,
    gamma: float,
    ridge: float,
    seed: int = 0,
    max_rows: int = MAX_ROWS,
    moments: Moments | None = None,
) -> Array:
    """θ, as (d,). Given the weighted rows' `moments`, it reads no rows."""
    if moments is None:
        weighted = weigh(rows, policy, actions, gamma, seed, max_rows)
        moments = union(weighted_folds(weighted, policy, features, gamma))
    return lstd(moments, gamma, ridge)


def weighted_folds(
    weighted: Weighted, policy: Actor, features: FeatureMap, gamma: float, product: Product = inner_products
) -> list[Moments]:
    data, folds = weighted.data, []
    fold_of, dimension = data.units(FOLDS) % FOLDS, dimension_of(features, data)
    for fold in range(FOLDS):
        sums = MomentSums(dimension, product)
        chosen = fold_of == fold
        for each in returns(weighted, chosen, policy, features, gamma):
            ended, weights = np.zeros(len(each.phi_next), bool), weighted.weights[each.rows]
            places, shared = (np.arange(dimension), each.columns), (each.run, each.decay)
            sums.add(each.phi, each.reward, each.phi_next, ended, weights, places=places, shared=shared)
        # What a value can be follows from one step's rewards.
        bounds = float(data.rewards.min()), float(data.rewards.max())
        folds.append(replace(sums.total(), min_reward=bounds[0], max_reward=bounds[1]))
    return folds


def returns(
    weighted: Weighted, chosen: Array, policy: Actor, features: FeatureMap, gamma: float
) -> Iterator[Returns]:
    """A chunk at a time. A return stops at its chunk's end, as stopping anywhere is sound."""
    every = np.flatnonzero(chosen)
    for start in range(0, len(every), CHUNK_ROWS):
        rows = every[start : start + CHUNK_ROWS]
        chunk = weighted.data[rows]
        onward = np.append(weighted.traces[rows[1:]] * (np.diff(rows) == 1), 0)
        # A policy that samples has a mean φ′, which is not the next row's.
        own = (weighted.deviations[rows] < ROUNDING) & follows(chunk) & (not isinstance(policy, Drawing))
        ends = np.flatnonzero((onward < 1 - ROUNDING) | ~np.append(own[1:], False))
        run = np.searchsorted(ends, steps := np.arange(len(rows)))
        decay, after = gamma ** (ends[run] - steps), (ends + 1) % len(rows)
        phi = np.asarray(features(chunk.observations, chunk.actions))
        following = mean_features(features, policy, chunk.next_observations[ends])
        columns = np.flatnonzero(following.any(axis=0) | phi.any(axis=0))
        changes = following.take(columns, axis=1).astype(float)
        changes[chunk.terminated[ends]] = 0
        changes -= onward[ends, None] * phi[after].take(columns, axis=1)
        phi_next = accumulate_backward(gamma * onward[ends] * decay[after], changes)
        reward = accumulate_backward(gamma * onward, chunk.rewards)
        yield Returns(rows, phi, reward, run, decay, columns, phi_next)
