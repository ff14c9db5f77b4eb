"""The float64 sums that the estimators and their diagnostics need. Sums over disjoint rows add."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_array

from shiftlab.offline.transitions import Array

CHUNK_ROWS = 4096

Product = Callable[[Array, Array], Array]
"""(A, B) to AᵀB, in float64."""


def inner_products(left: Array, right: Array) -> Array:
    # Given the same array twice, NumPy does half the work.
    return np.matmul(left.T, right)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Moments:
    """Weighted sums over `count` rows, with φ′ = 0 where the episode terminated.

    In order: Σ1, Σφ, Σφφᵀ, Σφφ′ᵀ, Σφ′φ′ᵀ, Σφr, Σφ′r and Σr².
    """

    count: int
    weight: float
    phi: Array
    phi_phi: Array
    phi_next: Array
    next_next: Array
    phi_reward: Array
    next_reward: Array
    reward_reward: float
    min_reward: float
    max_reward: float

    @classmethod
    def from_arrays(
        cls,
        phi: ArrayLike,
        reward: ArrayLike,
        phi_next: ArrayLike,
        terminated: ArrayLike,
        weights: ArrayLike | None = None,
    ) -> Moments:
        """From features (n, d), rewards (n,), next features (n, d), flags (n,) and any weights (n,)."""
        columns = [np.asarray(column) for column in (phi, reward, phi_next, terminated)]
        shapes = [column.shape for column in columns]
        if len(shapes[0]) != 2 or shapes != [shapes[0], shapes[0][:1]] * 2:
            raise ValueError(
                f"phi, reward, phi_next and terminated must be (n, d), (n,), (n, d), (n,); got {shapes}"
            )
        if weights is not None:
            columns.append(np.asarray(weights, float))
            if columns[-1].shape != shapes[1] or not (columns[-1] >= 0).all():
                raise ValueError(f"weights must be {shapes[1]} numbers, none under 0")
        sums = MomentSums(shapes[0][1])
        for start in range(0, shapes[0][0], CHUNK_ROWS):
            sums.add(*(column[start : start + CHUNK_ROWS] for column in columns))
        return sums.total()

    def __add__(self, other: Self) -> Self:
        if other.dimension != self.dimension:
            raise ValueError(f"cannot add moments of {self.dimension} and {other.dimension} features")
        joins = {"min_reward": min, "max_reward": max}
        mine, theirs = vars(self), vars(other)
        return type(self)(**{name: joins.get(name, add)(mine[name], theirs[name]) for name in mine})

    def within(self, kept: Array) -> Self:
        """Of only the `kept` features."""
        arrays = {name: each for name, each in vars(self).items() if np.ndim(each)}
        cut: dict[str, Any] = {
            name: block(each, kept) if each.ndim == 2 else each[kept] for name, each in arrays.items()
        }
        return replace(self, **cut)

    @property
    def dimension(self) -> int:
        return len(self.phi_reward)

    @property
    def covariance(self) -> Array:
        """Σ = mean φφᵀ."""
        return self.phi_phi / self.weight

    @property
    def cross(self) -> Array:
        """C = mean φφ′ᵀ."""
        return self.phi_next / self.weight

    @property
    def reward(self) -> Array:
        """b = mean φr."""
        return self.phi_reward / self.weight


def block(matrix: Array, kept: Array) -> Array:
    """A copy of the `kept` rows and columns. Two takes are quicker than `np.ix_`."""
    return matrix.take(kept, axis=0).take(kept, axis=1)


def union(parts: Iterable[Moments]) -> Moments:
    return reduce(add, parts)


class MomentSums:
    """Moments under construction."""

    def __init__(self, dimension: int, product: Product = inner_products) -> None:
        self.product = product
        self.count, self.weight, self.reward_reward = 0, 0.0, 0.0
        self.phi_phi, self.phi_next, self.next_next = np.zeros((3, dimension, dimension))
        self.phi, self.phi_reward, self.next_reward = np.zeros((3, dimension))
        self.rewards = (np.inf, -np.inf)

    def add(
        self,
        phi: Array,
        reward: Array,
        phi_next: Array,
        terminated: Array,
        weights: Array | None = None,
        *,
        places: tuple[Array, Array] | None = None,
        shared: tuple[Array, Array] | None = None,
    ) -> None:
        """Add rows. With `places`, φ and φ′ are given at those columns, and are zero elsewhere.

        With `shared` = (index, factor), row t's φ′ is factor[t]·phi_next[index[t]].
        """
        rows, current = _live_columns(phi)
        columns, following = _live_columns(phi_next)
        following[terminated.astype(bool)] = 0
        if places:
            rows, columns = places[0][rows], places[1][columns]
        self.count += len(reward)
        self.rewards = (
            np.minimum(self.rewards[0], reward.astype(float).min(initial=np.inf)),
            np.maximum(self.rewards[1], reward.astype(float).max(initial=-np.inf)),
        )
        roots = np.ones(len(reward)) if weights is None else np.sqrt(weights)
        with np.errstate(invalid="ignore", over="ignore"):
            reward = reward * roots
            if weights is not None:
                current *= roots[:, None]
            sizes, pooled, pooled_reward = roots, current, reward
            if shared:
                sizes, pool = _pool(shared[0], shared[1] * roots, len(following))
                pooled, pooled_reward = pool @ current, pool @ reward
            if shared or weights is not None:
                following *= sizes[:, None]
            _add_at(self.phi_phi, rows, rows, self.product(current, current))
            _add_at(self.phi_next, rows, columns, self.product(pooled, following))
            _add_at(self.next_next, columns, columns, self.product(following, following))
            self.phi[rows] += roots @ current
            self.phi_reward[rows] += reward @ current
            self.next_reward[columns] += pooled_reward @ following
            self.reward_reward += float(reward @ reward)
        self.weight += float(roots @ roots)

    def total(self) -> Moments:
        sums = (self.phi, self.phi_phi, self.phi_next, self.next_next, self.phi_reward, self.next_reward)
        if not all(np.isfinite(part).all() for part in sums) or not np.isfinite(self.reward_reward):
            raise ValueError("the features or rewards hold NaN or infinite values")
        return Moments(self.count, self.weight, *sums, self.reward_reward, *map(float, self.rewards))


def _pool(index: Array, factors: Array, groups: int) -> tuple[Array, Any]:
    """The norm of each group's factors, and the matrix that sums its rows by factor over norm."""
    norms = np.sqrt(np.bincount(index, factors**2, groups))
    shares = factors / np.where(norms > 0, norms, 1)[index]
    return norms, csc_array((shares, index, np.arange(len(index) + 1)), (groups, len(index)))


def _add_at(matrix: Array, rows: Array, columns: Array, block: Array) -> None:
    if block.shape == matrix.shape:
        matrix += block
    else:
        matrix[np.ix_(rows, columns)] += block


def _live_columns(phi: Array) -> tuple[Array, Array]:
    """The columns that are not all zero, and a float64 copy of them. ReLU layers have many that are."""
    live = np.flatnonzero((phi != 0).any(axis=0))
    return live, (phi if len(live) == phi.shape[1] else _columns(phi, live)).astype(np.float64)


def _columns(phi: Array, live: Array) -> Array:
    """Each memory order has its own fast way."""
    return phi[:, live] if phi.flags.f_contiguous else phi.take(live, axis=1)
