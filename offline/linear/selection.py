"""Choices made from the logged rows alone."""

from collections.abc import Callable, Sequence

import numpy as np

from shiftlab.offline.fits import predict, rmse
from shiftlab.offline.linear.accumulate import accumulate
from shiftlab.offline.linear.moments import CHUNK_ROWS, Moments, union
from shiftlab.offline.linear.solvers import lstd
from shiftlab.offline.transitions import Actor, Array, FeatureMap, Transitions

HELD_OUT_SHARE = 0.2
MAX_UNEXPLAINED = 0.1

type Solver = Callable[[Moments, float], Array]
"""Moments and a λ to weights."""


class Validation:
    """A solver (LSTD by default) at each λ, fitted without each fold in turn and judged on it."""

    def __init__(
        self, folds: Sequence[Moments], gamma: float, ridges: Sequence[float], solve: Solver | None = None
    ) -> None:
        folds = [fold for fold in folds if fold.weight > 0]
        self.weight = sum(fold.weight for fold in folds)
        # With δᵢ = r + γQᵢ′ − Qᵢ: Σδᵢ², ΣQᵢ, ΣQᵢQⱼ, and ΣδᵢQⱼ.
        self.squares, self.values = np.zeros((2, len(ridges)))
        self.products, self.errors = np.zeros((2, len(ridges), len(ridges)))
        for index, fold in enumerate(folds):
            rest = union([*folds[:index], *folds[index + 1 :]] or [fold])
            thetas = np.stack([solve(rest, ridge) if solve else lstd(rest, gamma, ridge) for ridge in ridges])
            with np.errstate(over="ignore", invalid="ignore"):
                own, crossed = thetas @ fold.phi_phi @ thetas.T, thetas @ fold.phi_next @ thetas.T
                rewarded, ahead = thetas @ fold.phi_reward, ((thetas @ fold.next_next) * thetas).sum(axis=1)
                self.squares += fold.reward_reward + 2 * (gamma * thetas @ fold.next_reward - rewarded)
                self.squares += np.diag(own - 2 * gamma * crossed) + gamma**2 * ahead
                self.values += thetas @ fold.phi
                self.products += own
                self.errors += rewarded + gamma * crossed.T - own

    @property
    def residuals(self) -> Array:
        """Each λ's root mean square held-out TD error."""
        means: Array = np.nan_to_num(self.squares / self.weight, nan=np.inf, posinf=np.inf)
        return np.asarray(np.sqrt(means.clip(0)))

    def tournament(self, entrants: Array) -> Array:
        """For each i, the largest |mean(g·δᵢ)| over g = Qᵢ/sd and (Qᵢ − Qⱼ)/sd, with j an entrant.

        From Liu, Zhao, Agarwal, Liu, Huang, Amortila and Jiang, arXiv 2502.08021.
        """
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            means, errors = self.values / self.weight, self.errors / self.weight
            covariance = self.products / self.weight - np.outer(means, means)
            own = np.diag(covariance)
            variances = own[:, None] + own - 2 * covariance + np.diag(own)
            tests = np.abs(np.diag(errors)[:, None] - errors + np.diag(np.diag(errors)))
            # Two fits that differ only by rounding pose no test.
            posed = (variances > 1e-12 * np.diag(self.products) / self.weight) & entrants
            losses = np.where(posed, tests / np.sqrt(variances), 0).max(axis=1)
        return np.asarray(np.where(entrants, np.nan_to_num(losses, nan=np.inf, posinf=np.inf), np.inf))


def held_out_td_error(
    data: Transitions, policy: Actor, features: FeatureMap, gamma: float, ridge: float
) -> tuple[float, float]:
    """A key to rank maps by: LSTD's TD errors on the last fifth of the episodes, fitted on the rest.

    Q = 0 often has the least root mean square, which is why that comes second. First comes the errors'
    mean, less two standard errors, in so far as it exceeds a tenth of the rewards' size.
    """
    if len(data) < 2:
        return 0.0, 0.0
    boundaries = np.flatnonzero(data.starts)[1:]
    cut = int((1 - HELD_OUT_SHARE) * len(data))
    if len(boundaries):
        cut = int(boundaries[np.abs(boundaries - cut).argmin()])
    theta = lstd(accumulate([data[:cut]], policy, features), gamma, ridge)
    current, following = [], []
    for chunk in data[cut:].chunks(CHUNK_ROWS):
        current.append(predict(theta, features(chunk.observations, chunk.actions))[0])
        phi_next = features(chunk.next_observations, policy(chunk.next_observations))
        following.append(np.where(chunk.terminated, 0, predict(theta, phi_next)[0]))
    with np.errstate(over="ignore", invalid="ignore"):
        errors = data.rewards[cut:] + gamma * np.concatenate(following) - np.concatenate(current)
        allowed = 2 * errors.std() / np.sqrt(len(errors)) + MAX_UNEXPLAINED * np.abs(data.rewards).mean()
        excess = np.nan_to_num(abs(errors.mean()) - allowed, nan=np.inf)
    return max(float(excess), 0.0), float(rmse(errors, np.zeros(1)))
