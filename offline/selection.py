"""Choices made from the logged rows alone."""

import numpy as np

from shiftlab.offline.accumulate import accumulate
from shiftlab.offline.estimators import lstd
from shiftlab.offline.fits import predict, rmse
from shiftlab.offline.moments import CHUNK_ROWS
from shiftlab.offline.transitions import Array, FeatureMap, Policy, Transitions

HELD_OUT_SHARE = 0.2


def td_errors(data: Transitions, policy: Policy, features: FeatureMap, thetas: Array, gamma: float) -> Array:
    """δ = r + γφ′ᵀθ − φᵀθ, as (weights, rows)."""
    errors = []
    for chunk in data.chunks(CHUNK_ROWS):
        current = predict(thetas, features(chunk.observations, chunk.actions))
        following = predict(thetas, features(chunk.next_observations, policy(chunk.next_observations)))
        with np.errstate(over="ignore", invalid="ignore"):
            errors.append(chunk.rewards + gamma * np.where(chunk.terminated, 0, following) - current)
    return np.concatenate(errors, axis=1)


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
    return float(rmse(td_errors(data[cut:], policy, features, theta, gamma)[0], np.zeros(1)))
