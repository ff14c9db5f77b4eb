"""Choices made from the logged rows alone."""

import numpy as np

from shiftlab.offline.accumulate import accumulate
from shiftlab.offline.estimators import lstd
from shiftlab.offline.fits import predict, rmse
from shiftlab.offline.moments import CHUNK_ROWS
from shiftlab.offline.transitions import Array, FeatureMap, Policy, Transitions

HELD_OUT_SHARE = 0.2


def project(data: Transitions, policy: Policy, features: FeatureMap, thetas: Array) -> tuple[Array, Array]:
    """φᵀθ and φ′ᵀθ, each as (thetas, rows), with φ′ = 0 where the episode terminated."""
    current, following = [], []
    for chunk in data.chunks(CHUNK_ROWS):
        current.append(predict(thetas, features(chunk.observations, chunk.actions)))
        phi_next = features(chunk.next_observations, policy(chunk.next_observations))
        following.append(np.where(chunk.terminated, 0, predict(thetas, phi_next)))
    return np.concatenate(current, axis=1), np.concatenate(following, axis=1)


def held_out_td_error(
    data: Transitions, policy: Policy, features: FeatureMap, gamma: float, ridge: float
) -> float:
    """LSTD's root mean square TD error on the last fifth of the episodes, fitted on the rest."""
    if len(data) < 2:
        return 0.0
    boundaries = np.flatnonzero(data.starts)[1:]
    cut = int((1 - HELD_OUT_SHARE) * len(data))
    if len(boundaries):
        cut = boundaries[np.abs(boundaries - cut).argmin()]
    theta = lstd(accumulate([data[:cut]], policy, features), gamma, ridge)
    current, following = project(data[cut:], policy, features, theta)
    return float(rmse(current[0], data.rewards[cut:] + gamma * following[0]))
