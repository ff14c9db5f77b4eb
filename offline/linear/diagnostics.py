"""What the moments say of a fit, with no true value and no knowledge of where the rows came from."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from shiftlab.offline.fits import predict, rmse
from shiftlab.offline.linear.moments import Moments
from shiftlab.offline.linear.solvers import Whitened
from shiftlab.offline.transitions import Array


@dataclass(frozen=True)
class Diagnostics:
    """With S = Σ + λI and A = S − γC. docs/diagnostics.md says how to read each."""

    spectral_radius: float
    """Of γS⁻¹C."""
    min_singular_value: float
    """Of S^(−½) A S^(−½)."""
    shift_constant: float
    """The least c with mean φ′φ′ᵀ ⪯ cS."""
    effective_rank: float
    """The trace of S⁻¹Σ, which is the logged rows' mean leverage φᵀS⁻¹φ."""
    coverage: float
    """That over the mean leverage of the states to evaluate."""
    ridge_loss: float
    """The share of those states' values that λ takes away, to first order: λφᵀA⁻¹θ over φᵀθ."""


def diagnose(moments: Moments, gamma: float, ridge: float, phi: Array) -> Diagnostics:
    """`phi` holds φ(s, π(s)) of the states to evaluate."""
    system = Whitened(moments, gamma, ridge)
    phi = np.asarray(phi, float)
    if len(system.kept) == 0:
        return Diagnostics(0.0, 1.0, 0.0, 0.0, 0.0, 0.0)
    states, residual = system.divide(phi.T[system.kept]), np.eye(len(system.kept)) - system.operator
    rank = float(np.trace(system.whiten(moments.covariance)))
    shift = linalg.eigvalsh(system.whiten(moments.next_next / moments.weight))[-1]
    leverage = np.square(states).sum()
    # Of a feature that no logged row has, only λ is known.
    dead = np.diag(moments.phi_phi) == 0
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if phi[:, dead].any():
            leverage += np.square(phi[:, dead]).sum() / np.float64(ridge)
        if (unseen := np.diag(moments.next_next)[dead].max(initial=0)) > 0:
            shift = max(shift, unseen / moments.weight / np.float64(ridge))
        theta = system.solve(system.operator, moments.reward)
        values, pull = predict(np.stack([theta, ridge * system.solve(system.operator, theta)]), phi)
        loss = np.nan_to_num(rmse(pull, np.zeros(1)) / rmse(values, np.zeros(1)), nan=0, posinf=np.inf)
        coverage = rank * len(phi) / leverage
    smallest = float(linalg.svdvals(residual)[-1])
    return Diagnostics(system.spectral_radius, smallest, float(shift), rank, float(coverage), float(loss))
