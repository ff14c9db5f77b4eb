"""An estimator's predictions, and what can be said of them without the truth."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from shiftlab.offline.linear.moments import Moments
from shiftlab.offline.transitions import Array

Status = Literal["ok", "unstable", "unconverged", "out_of_range"]

CONVERGENCE_TOLERANCE = 0.01
RANGE_MARGIN = 0.25


@dataclass(frozen=True)
class Fit:
    """Predicted values (rounds, states); an estimator without rounds has one row."""

    predictions: Array
    status: Status
    spectral_radius: float | None = None

    @classmethod
    def assess(
        cls,
        predictions: Array,
        bounds: tuple[float, float],
        spectral_radius: float | None = None,
        fixed_point: Array | None = None,
    ) -> Fit:
        """Give predictions their status. `fixed_point` is where the rounds are heading."""
        predictions = np.where(np.isfinite(predictions), predictions, np.inf)
        final, margin = predictions[-1], RANGE_MARGIN * (bounds[1] - bounds[0])
        status: Status = "ok"
        if np.isinf(final).any() or (spectral_radius or 0) >= 1:
            status = "unstable"
        elif fixed_point is not None and (
            rmse(final, fixed_point) > CONVERGENCE_TOLERANCE * rmse(fixed_point, np.zeros(1))
        ):
            status = "unconverged"
        elif final.min() < bounds[0] - margin or final.max() > bounds[1] + margin:
            status = "out_of_range"
        return cls(predictions, status, spectral_radius)


def predict(thetas: Array, phi: Array) -> Array:
    """φᵀθ as (rounds, states), for θ of shape (d,) or (rounds, d)."""
    with np.errstate(over="ignore", invalid="ignore"):
        values: Array = np.atleast_2d(thetas) @ np.asarray(phi, dtype=np.float64).T
    return values


def value_bounds(moments: Moments, gamma: float) -> tuple[float, float]:
    """The values that the logged rewards allow. An episode may end, so 0 is always among them."""
    return min(moments.min_reward, 0) / (1 - gamma), max(moments.max_reward, 0) / (1 - gamma)


def rmse(predictions: Array, truth: Array) -> Array:
    """Along the last axis. Errors too large to square stay finite, and none becomes NaN."""
    with np.errstate(over="ignore", invalid="ignore"):
        errors = np.abs(predictions - truth)
        scale = errors.max(axis=-1, keepdims=True, initial=np.finfo(np.float64).tiny)
        result = scale[..., 0] * np.sqrt(np.mean(np.square(errors / scale), axis=-1))
    return np.asarray(np.where(np.isnan(result), np.inf, result))
