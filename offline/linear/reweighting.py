"""The shift-robust estimator: LSTD on weighted rows, whose returns run on while the log follows the policy.

With c the traces, a row's target is Gₜ = rₜ + γ(Q(s′, π(s′)) + cₜ₊₁(Gₜ₊₁ − Qₜ₊₁)). That is linear in θ,
so it is again a reward and next features, and the true Q is still its fixed point.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shiftlab.offline.linear.accumulate import FOLDS, dimension_of
from shiftlab.offline.linear.moments import CHUNK_ROWS, Moments, MomentSums, Product, inner_products, union
from shiftlab.offline.linear.solvers import fixed_point, lstd
from shiftlab.offline.linear.weights import MAX_ROWS, Weighted, accumulate_backward, weigh
from shiftlab.offline.policies import mean_features
from shiftlab.offline.spaces import ActionSpace
from shiftlab.offline.transitions import Actor, Array, FeatureMap, Transitions


class Returns(NamedTuple):
    """For some `rows` of a `Weighted`, in live `columns`: φ, and the target as reward + γ·phi_nextᵀθ."""

    rows: Array
    columns: Array
    phi: Array
    reward: Array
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
        for rows, columns, phi, reward, phi_next in returns(weighted, chosen, policy, features, gamma):
            ended = np.zeros(len(rows), bool)
            sums.add(phi, reward, phi_next, ended, weighted.weights[rows], places=(columns, columns))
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
        phi = np.asarray(features(chunk.observations, chunk.actions))
        following = mean_features(features, policy, chunk.next_observations)
        columns = np.flatnonzero((phi != 0).any(axis=0) | (following != 0).any(axis=0))
        # LAPACK works down the columns.
        phi, steps = phi.T[columns].T, following.T[columns].T.astype(float)
        steps[chunk.terminated] = 0
        steps[:-1] -= onward[:-1, None] * phi[1:]
        reward = accumulate_backward(gamma * onward, chunk.rewards)
        yield Returns(rows, columns, phi, reward, accumulate_backward(gamma * onward, steps))
