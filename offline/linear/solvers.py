"""FQI and LSTD. With Σ, C and b the means of φφᵀ, φφ′ᵀ and φr, λ is added to the mean."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg

from shiftlab.offline.linear.moments import Moments, block
from shiftlab.offline.transitions import Array


def fixed_point[F](weights: Callable[..., Any] | None = None) -> Callable[[F], F]:
    """Declare that an estimator gives or heads to LSTD's solution, of rows weighted by `weights` if given.

    It is then unstable where that backup is, and unconverged where it stops short.
    """

    def declare(function: F) -> F:
        vars(function)["weights"] = weights
        return function

    return declare


@fixed_point()
def fqi(moments: Moments, gamma: float, ridge: float, rounds: int) -> Array:
    """θ₁ … θ_rounds of θₜ = (Σ + λI)⁻¹(b + γCθₜ₋₁) from θ₀ = 0, as (rounds, d).

    Rounds from an overflow onward are infinite, never NaN.
    """
    if rounds < 1:
        raise ValueError(f"rounds must be at least 1; got {rounds}")
    system = Whitened(moments, gamma, ridge)
    iterates = np.empty((rounds, len(system.offset)))
    iterates[0] = system.offset
    with np.errstate(over="ignore", invalid="ignore"):
        for index in range(1, rounds):
            np.add(system.operator @ iterates[index - 1], system.offset, out=iterates[index])
    return system.weights(iterates)


@fixed_point()
def lstd(moments: Moments, gamma: float, ridge: float) -> Array:
    """θ = (Σ − γC + λI)⁻¹b, as (d,). It is infinite where that system is singular."""
    _check(moments, gamma, ridge)
    variances = np.diag(moments.phi_phi) / moments.weight
    kept = np.flatnonzero(variances)
    # Each pivot is at least λ, so one well clear of rounding keeps every live column.
    if ridge < 4 * _tolerance(len(kept)) * variances.max(initial=0):
        kept = _pivoted_cholesky(moments.covariance, ridge)[0]
    system = block(moments.phi_phi, kept) - gamma * block(moments.phi_next, kept)
    system.flat[:: len(kept) + 1] += ridge * moments.weight
    scale = 1 / np.sqrt((variances[kept] + ridge) * moments.weight)
    system *= scale
    system *= scale[:, None]
    theta = np.zeros(moments.dimension)
    try:
        theta[kept] = scale * np.linalg.solve(system, scale * moments.phi_reward[kept])
    except np.linalg.LinAlgError:
        theta[:] = np.inf
    return theta if np.isfinite(theta).all() else np.full_like(theta, np.inf)


def spectral_radius(moments: Moments, gamma: float, ridge: float) -> float:
    """The largest |eigenvalue| of γ(Σ + λI)⁻¹C. FQI converges when it is under 1."""
    return Whitened(moments, gamma, ridge).spectral_radius


class Whitened:
    """The backup u ↦ operator·u + offset, in coordinates u = Lᵀθ where Σ + λI = LLᵀ.

    Features that are dead, or that rounding cannot tell from a mix of others, keep weight 0.
    Inverting their rounding noise would invent divergence.
    """

    def __init__(self, moments: Moments, gamma: float, ridge: float) -> None:
        _check(moments, gamma, ridge)
        self.dimension = moments.dimension
        self.kept, self.factor = _pivoted_cholesky(moments.covariance, ridge)
        self.operator = self.whiten(moments.phi_next) * (gamma / moments.weight)
        self.offset = self.divide(moments.reward[self.kept])

    @property
    def spectral_radius(self) -> float:
        return float(np.abs(np.linalg.eigvals(self.operator)).max(initial=0))

    def whiten(self, matrix: Array) -> Array:
        """L⁻¹ matrix L⁻ᵀ."""
        return np.ascontiguousarray(self.divide(self.divide(block(matrix, self.kept).T).T))

    def solve(self, operator: Array, vector: Array) -> Array:
        """L⁻ᵀ(I − operator)⁻¹L⁻¹ vector, which is infinite where I − operator is singular."""
        try:
            solution = np.linalg.solve(np.eye(len(operator)) - operator, self.divide(vector[self.kept]))
        except np.linalg.LinAlgError:
            return np.full(self.dimension, np.inf)
        theta: Array = self.weights(solution[None])[0]
        return theta

    def weights(self, iterates: Array) -> Array:
        """θ for each row u of `iterates`."""
        thetas = np.zeros((len(iterates), self.dimension))
        thetas[:, self.kept] = self.divide(iterates.T, "T").T
        thetas[~np.isfinite(thetas).all(axis=1)] = np.inf
        return thetas

    def divide(self, values: Array, trans: str = "N") -> Array:
        solved: Array = linalg.solve_triangular(
            self.factor, values, trans=trans, lower=True, check_finite=False
        )
        return solved


def _check(moments: Moments, gamma: float, ridge: float) -> None:
    if not 0 <= gamma < 1:
        raise ValueError(f"gamma must be in [0, 1); got {gamma}")
    if not 0 <= ridge < np.inf:
        raise ValueError(f"ridge must be finite and at least 0; got {ridge}")
    if moments.weight == 0:
        raise ValueError("the moments hold no transitions")


def _tolerance(columns: int) -> float:
    """The least pivot, on a unit diagonal, that is more than rounding."""
    return max(columns, 64) * float(np.finfo(np.float64).eps)


def _pivoted_cholesky(covariance: Array, ridge: float) -> tuple[Array, Array]:
    """The numerically independent columns of Σ + λI, and the Cholesky factor on them."""
    live = np.flatnonzero(np.diag(covariance))
    if len(live) == 0:
        return live, np.zeros((0, 0))
    gram = block(covariance, live) + ridge * np.eye(len(live))
    # On a unit diagonal, which columns count as independent does not depend on their units.
    scale = np.sqrt(np.diag(gram))
    tolerance = _tolerance(len(live))
    factor, pivots, rank, _ = linalg.lapack.dpstrf(gram / np.outer(scale, scale), tol=tolerance, lower=True)
    order = pivots[:rank] - 1
    return live[order], scale[order, None] * np.tril(factor[:rank, :rank])
