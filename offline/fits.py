"""An estimator's predictions, and what can be said of them without the truth."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from shiftlab.offline.transitions import Array
from shiftlab.offline.uncertainty import Uncertainty, Verdict

if TYPE_CHECKING:
    from shiftlab.offline.linear.assessment import Assessment

Status = Literal["ok", "unstable", "unconverged", "out_of_range"]

CONVERGENCE_TOLERANCE = 0.01
RANGE_MARGIN = 0.25
UNUSABLE = {
    "unstable": "the backup amplifies errors, so FQI diverges",
    "unconverged": "FQI has not converged",
    "out_of_range": "the values are past what the rewards allow",
}


@dataclass(frozen=True)
class Trace:
    """A model's rollouts: a few `paths` of states (steps, k), and by step the share still within the logs."""

    paths: list[Array]
    covered: Array


@dataclass(frozen=True)
class Fit:
    """Predicted values (rounds, states); an estimator without rounds has one row.

    `at` values other states. `selected` marks the λ chosen offline, and `rows` counts those that it used.
    `uncertainty` is that of the mean over the states.
    """

    predictions: Array
    status: Status = "ok"
    verdict: Verdict = "doubtful"
    reason: str = "the estimator gives no measure of its own error"
    at: Callable[[Array], Array] | None = None
    ridge: float | None = None
    selected: bool = True
    assessment: Assessment | None = None
    rows: int | None = None
    uncertainty: Uncertainty | None = None
    trace: Trace | None = None

    @property
    def values(self) -> Array:
        return np.asarray(self.predictions[-1])

    @classmethod
    def within(cls, values: Array, uncertainty: Uncertainty, bounds: tuple[float, float]) -> Fit:
        """The verdict follows from the interval, which keeps its reach if `bounds` move the values."""
        cut = float(values.mean() - (kept := values.clip(*bounds)).mean())
        moved = replace(
            uncertainty, below=uncertainty.below + max(-cut, 0), above=uncertainty.above + max(cut, 0)
        )
        return cls(kept[None], "ok", *moved.verdict(kept.mean()), uncertainty=moved)

    @classmethod
    def assess(
        cls,
        predictions: Array,
        bounds: tuple[float, float],
        spectral_radius: float = 0,
        fixed_point: Array | None = None,
    ) -> Fit:
        """Give predictions their status. `fixed_point` is where the rounds are heading."""
        predictions = np.where(np.isfinite(predictions), predictions, np.inf)
        final, margin = predictions[-1], RANGE_MARGIN * (bounds[1] - bounds[0])
        status: Status
        if np.isinf(final).any() or spectral_radius >= 1:
            status = "unstable"
        elif fixed_point is not None and (
            rmse(final, fixed_point) > CONVERGENCE_TOLERANCE * rmse(fixed_point, np.zeros(1))
        ):
            status = "unconverged"
        elif final.min() < bounds[0] - margin or final.max() > bounds[1] + margin:
            status = "out_of_range"
        else:
            return cls(predictions)
        return cls(predictions, status, "unusable", UNUSABLE[status])


def predict(thetas: Array, phi: Array) -> Array:
    """φᵀθ as (rounds, states), for θ of shape (d,) or (rounds, d)."""
    with np.errstate(over="ignore", invalid="ignore"):
        values: Array = np.atleast_2d(thetas) @ np.asarray(phi, dtype=np.float64).T
    return values


def value_bounds(low: float, high: float, gamma: float, horizon: int | None = None) -> tuple[float, float]:
    """The values that rewards from `low` to `high` allow. An episode may end, so 0 is always among them."""
    steps = float(np.sum(gamma ** np.arange(horizon))) if horizon else 1 / (1 - gamma)
    return min(low, 0) * steps, max(high, 0) * steps


def reach(values: Array) -> Array:
    """How low and how high each column may go: half its range further, unless values pile up at that end."""
    ends = np.stack([values.min(axis=0), values.max(axis=0)])
    spread = ends[1] - ends[0]
    at, near = (
        np.stack([(abs(values - end) <= gap).sum(axis=0) for end in ends]) for gap in (0, spread / 500)
    )
    piled = (at >= 5) | (near >= 5 + len(values) / 100)
    return np.asarray(ends + np.stack([-spread, spread]) / 2 * ~piled)


def rmse(predictions: Array, truth: Array) -> Array:
    """Along the last axis. Errors too large to square stay finite, and none becomes NaN."""
    with np.errstate(over="ignore", invalid="ignore"):
        errors = np.abs(predictions - truth)
        scale = errors.max(axis=-1, keepdims=True, initial=np.finfo(np.float64).tiny)
        result = scale[..., 0] * np.sqrt(np.mean(np.square(errors / scale), axis=-1))
    return np.asarray(np.where(np.isnan(result), np.inf, result))
