"""The λ to use and whether to trust its fit, from folds of moments alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shiftlab.offline.fits import UNUSABLE, Fit, Status, predict, rmse, value_bounds
from shiftlab.offline.linear.diagnostics import Diagnostics, diagnose
from shiftlab.offline.linear.moments import Moments, union
from shiftlab.offline.linear.selection import Solver, Validation
from shiftlab.offline.linear.solvers import lstd
from shiftlab.offline.transitions import Array
from shiftlab.offline.uncertainty import Verdict

MAX_RIDGE_LOSS = 0.1
MAX_RESIDUAL_RATIO = 2
MAX_RISK = 0.15
MIN_COVERAGE = 0.01
MAX_MISMATCH = 0.01


@dataclass(frozen=True)
class Assessment(Diagnostics):
    """One λ's diagnostics, and what follows from them."""

    bellman_residual: float
    """The root mean square TD error on held-out episodes."""
    risk: float
    """The share of the value that may be wrong: residual / √min_singular_value / value + ridge_loss."""
    tournament_loss: float
    mismatch: float
    """For weighted rows, how far their actions are from the policy's, where random ones are at 1."""
    selected: bool

    def verdict(self, status: Status) -> tuple[Verdict, str]:
        if status != "ok":
            return "unusable", UNUSABLE[status]
        if self.ridge_loss > MAX_RIDGE_LOSS:
            return "doubtful", f"λ takes about {min(self.ridge_loss, 1):.0%} of the value"
        if self.coverage < MIN_COVERAGE:
            return "doubtful", "the logs hold little like the policy's actions in the states to evaluate"
        if self.risk > MAX_RISK:
            share = f"{self.risk:.0%}" if self.risk < 1 else "all"
            return "doubtful", f"held-out Bellman errors could add up to {share} of the value"
        if self.mismatch > MAX_MISMATCH:
            return "doubtful", "too few logged actions are the policy's, so the fit extrapolates"
        return "reliable", "the fit is stable, and its held-out Bellman errors are small"


def assess(
    folds: Sequence[Moments],
    gamma: float,
    ridges: Sequence[float],
    phi: Array,
    mismatch: float = 0,
    solve: Solver | None = None,
) -> list[Assessment]:
    """For each λ, at the states whose φ(s, π(s)) are `phi`. None is selected if all are unstable."""
    if solve is None:
        folds, phi = _without_dead_features(folds, np.asarray(phi))
    moments, validation = union(folds), Validation(folds, gamma, ridges, solve)
    found = [diagnose(moments, gamma, ridge, phi) for ridge in ridges]
    bounds = value_bounds(moments.min_reward, moments.max_reward, gamma)
    fits = [
        Fit.assess(predict(solve(moments, ridge), phi), bounds)
        if solve
        else Fit.assess(predict(lstd(moments, gamma, ridge), phi), bounds, each.spectral_radius)
        for ridge, each in zip(ridges, found, strict=True)
    ]
    statuses, lost = np.array([fit.status for fit in fits]), np.array([each.ridge_loss for each in found])
    losses = validation.tournament(statuses != "unstable")
    # A λ that shrinks the value to nothing has small errors of every kind.
    eligible = statuses == ("ok" if "ok" in statuses else "out_of_range")
    eligible &= lost <= max(MAX_RIDGE_LOSS, lost[eligible].min(initial=np.inf))
    # Where the value hardly varies, the tournament divides by next to nothing.
    eligible &= validation.residuals <= MAX_RESIDUAL_RATIO * validation.residuals[eligible].min(
        initial=np.inf
    )
    winner = min(
        np.flatnonzero(eligible).tolist(), key=lambda index: (losses[index], ridges[index]), default=None
    )
    assessments = []
    for index, (each, fit, residual) in enumerate(zip(found, fits, validation.residuals, strict=True)):
        with np.errstate(divide="ignore", invalid="ignore"):
            share = residual and residual / np.sqrt(each.min_singular_value) / rmse(
                fit.predictions[0], np.zeros(1)
            )
        risk = float(np.nan_to_num(share + each.ridge_loss, nan=np.inf, posinf=np.inf))
        measured = float(residual), risk, float(losses[index]), mismatch, bool(index == winner)
        assessments.append(Assessment(*vars(each).values(), *measured))  # type: ignore[call-arg]
    return assessments


def _without_dead_features(folds: Sequence[Moments], phi: Array) -> tuple[list[Moments], Array]:
    """Those that are 0 in every row and state change nothing, and may be most of a ReLU layer."""
    seen = [np.diag(square) for fold in folds for square in (fold.phi_phi, fold.next_next)]
    live = np.flatnonzero(np.vstack([*seen, phi]).any(axis=0))
    return [fold.within(live) for fold in folds], phi[:, live]
