"""The float64 sums that FQI and LSTD need. Sums over disjoint rows add."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from shiftlab.offline.transitions import Array

CHUNK_ROWS = 4096

Product = Callable[[Array, Array], Array]
"""(A, B) to AᵀB, in float64."""


def inner_products(left: Array, right: Array) -> Array:
    # Given the same array twice, NumPy does half the work.
    return np.matmul(left.T, right)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Moments:
    """Σφφᵀ, Σφφ′ᵀ and Σφr over `count` rows, with φ′ = 0 where the episode terminated."""

    count: int
    phi_phi: Array
    phi_next: Array
    phi_reward: Array
    min_reward: float
    max_reward: float

    @classmethod
    def from_arrays(
        cls, phi: ArrayLike, reward: ArrayLike, phi_next: ArrayLike, terminated: ArrayLike
    ) -> "Moments":
        """From features (n, d), rewards (n,), next features (n, d) and flags (n,)."""
        columns = [np.asarray(column) for column in (phi, reward, phi_next, terminated)]
        shapes = [column.shape for column in columns]
        if len(shapes[0]) != 2 or shapes != [shapes[0], shapes[0][:1]] * 2:
            raise ValueError(
                f"phi, reward, phi_next and terminated must be (n, d), (n,), (n, d), (n,); got {shapes}"
            )
        sums = MomentSums(shapes[0][1])
        for start in range(0, shapes[0][0], CHUNK_ROWS):
            sums.add(*(column[start : start + CHUNK_ROWS] for column in columns))
        return sums.total()

    def __add__(self, other: Self) -> Self:
        if other.dimension != self.dimension:
            raise ValueError(f"cannot add moments of {self.dimension} and {other.dimension} features")
        return type(self)(
            self.count + other.count,
            self.phi_phi + other.phi_phi,
            self.phi_next + other.phi_next,
            self.phi_reward + other.phi_reward,
            min(self.min_reward, other.min_reward),
            max(self.max_reward, other.max_reward),
        )

    @property
    def dimension(self) -> int:
        return len(self.phi_reward)

    @property
    def covariance(self) -> Array:
        """Σ = mean φφᵀ."""
        return self.phi_phi / self.count

    @property
    def cross(self) -> Array:
        """C = mean φφ′ᵀ."""
        return self.phi_next / self.count

    @property
    def reward(self) -> Array:
        """b = mean φr."""
        return self.phi_reward / self.count


class MomentSums:
    """Moments under construction."""

    def __init__(self, dimension: int, product: Product = inner_products) -> None:
        self.product = product
        self.count = 0
        self.phi_phi = np.zeros((dimension, dimension))
        self.phi_next = np.zeros((dimension, dimension))
        self.phi_reward = np.zeros(dimension)
        self.rewards = (np.inf, -np.inf)

    def add(
        self,
        phi: Array,
        reward: Array,
        phi_next: Array,
        terminated: Array,
        *,
        offsets: tuple[int, int] = (0, 0),
    ) -> None:
        """Add rows whose φ and φ′ begin at columns `offsets` and are zero elsewhere."""
        rows, current = _live_columns(phi)
        columns, following = _live_columns(phi_next)
        following[terminated.astype(bool)] = 0
        reward = reward.astype(np.float64)
        rows, columns = rows + offsets[0], columns + offsets[1]
        with np.errstate(invalid="ignore", over="ignore"):
            self.phi_phi[np.ix_(rows, rows)] += self.product(current, current)
            self.phi_next[np.ix_(rows, columns)] += self.product(current, following)
            self.phi_reward[rows] += reward @ current
        self.count += len(reward)
        self.rewards = (reward.min(initial=self.rewards[0]), reward.max(initial=self.rewards[1]))

    def total(self) -> Moments:
        sums = (self.phi_phi, self.phi_next, self.phi_reward)
        if not all(np.isfinite(part).all() for part in sums) or np.isnan(self.rewards).any():
            raise ValueError("the features or rewards hold NaN or infinite values")
        return Moments(self.count, *sums, *map(float, self.rewards))


def _live_columns(phi: Array) -> tuple[Array, Array]:
    """The columns that are not all zero, and a float64 copy of them. ReLU layers have many that are."""
    live = np.flatnonzero((phi != 0).any(axis=0))
    return live, (phi if len(live) == phi.shape[1] else phi.take(live, axis=1)).astype(np.float64)
