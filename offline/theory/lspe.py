"""Least-squares policy evaluation, level by level."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from shiftlab.offline.linear.moments import Moments
from shiftlab.offline.transitions import Array


def lspe(levels: Sequence[Moments], ridge: float) -> Array:
    """θ₁ … θ_H of θₕ = (Σφφᵀ + λI)⁻¹(Σφr + Σφφ′ᵀθₕ₊₁), as (H, d). Here λ is added to the sum."""
    if not 0 < ridge < np.inf:
        raise ValueError(f"ridge must be finite and above 0; got {ridge}")
    thetas: list[Array] = [np.zeros(levels[0].dimension)]
    for level in reversed(levels):
        gram = level.phi_phi + ridge * np.eye(level.dimension)
        thetas.append(np.linalg.solve(gram, level.phi_reward + level.phi_next @ thetas[-1]))
    return np.array(thetas[:0:-1])


def shift_constants(levels: Sequence[Moments], start: Array) -> Array:
    """The least Cₕ ≥ 1 with Λ̄ₕ ⪯ CₕΛₕ, where Λ̄ₕ is the covariance that the policy reaches level h with."""
    reached = [np.outer(start, start), *(level.next_next / level.weight for level in levels[:-1])]
    pairs = zip(reached, levels, strict=True)
    return np.array([max(linalg.eigvalsh(ahead, level.covariance)[-1], 1) for ahead, level in pairs])
