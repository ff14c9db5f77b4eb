"""Logged rows, and the two kinds of function that act on them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

Actor = Callable[[Array], Array]
"""Observations (n, k) to actions: (n,) integers or (n, m) floats."""

FeatureMap = Callable[[Array, Array], Array]
"""Observations (n, k) and actions to features (n, d)."""


@dataclass(frozen=True)
class Transitions:
    """Rows (s, a, r, s′). A row cut off by a time limit is not `terminated`.

    `log_probabilities` are those of the logging policy's actions, and NaN where the log has none.
    """

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    terminated: Array
    episodes: Array
    log_probabilities: Array = field(default_factory=lambda: np.zeros(0))

    def __post_init__(self) -> None:
        if len(self.log_probabilities) == 0:
            unknown = np.broadcast_to(np.float32("nan"), np.shape(self.rewards))
            object.__setattr__(self, "log_probabilities", unknown)
        shapes = {name: np.shape(column) for name, column in vars(self).items()}
        rows = shapes["observations"][:1]
        if (
            len(shapes["observations"]) != 2
            or shapes["next_observations"] != shapes["observations"]
            or shapes["actions"][:1] != rows
            or any(
                shapes[name] != rows for name in ("rewards", "terminated", "episodes", "log_probabilities")
            )
        ):
            raise ValueError(
                "observations and next_observations must be (n, k), actions (n,) or (n, m), "
                f"and the rest (n,); got {shapes}"
            )

    def __len__(self) -> int:
        return len(self.rewards)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def chunks(self, size: int) -> Iterator[Self]:
        for start in range(0, len(self), size):
            yield self[start : start + size]

    @classmethod
    def concatenate(cls, parts: Iterable[Transitions]) -> Self:
        """Join whole episodes, numbering them from 0 so that no two parts share one."""
        listed = list(parts)
        columns = {name: np.concatenate([vars(part)[name] for part in listed]) for name in vars(listed[0])}
        starts = np.concatenate([part.starts for part in listed])
        return cls(**columns | {"episodes": np.cumsum(starts) - 1})

    @property
    def starts(self) -> Array:
        """Whether each row is the first of its episode."""
        starts = np.ones(len(self), dtype=bool)
        starts[1:] = self.episodes[1:] != self.episodes[:-1]
        return starts

    @property
    def ages(self) -> Array:
        """How many of its episode's rows come before each row."""
        rows = np.arange(len(self))
        return np.asarray(rows - np.maximum.accumulate(rows * self.starts))

    def units(self, least: int) -> Array:
        """Each row's episode, from 0; or, with fewer than `least` episodes, its stretch of the rows."""
        episodes: Array = np.cumsum(self.starts) - 1
        if episodes[-1] + 1 >= least:
            return episodes
        return np.arange(len(self)) * min(least, len(self)) // len(self)


def keys(observations: Array) -> Array:
    """A number for each state, which sorts and compares far faster than its row."""
    # Adding 0 makes −0 into 0.
    bits = (np.asarray(observations, np.float32) + 0).view(np.uint32)
    return np.asarray(bits @ np.random.default_rng(0).integers(2**63, size=bits.shape[1], dtype=np.uint64))


def share_states(observations: Array, next_observations: Array) -> tuple[Array, Array]:
    """The observations, then the next ones that no following row holds; and each row's next one's index."""
    rows = len(observations)
    fresh = np.ones(rows, dtype=bool)
    fresh[:-1] = (next_observations[:-1] != observations[1:]).any(axis=1)
    following = np.where(fresh, rows + np.cumsum(fresh) - 1, np.arange(1, rows + 1))
    return np.concatenate([observations, next_observations[fresh]]), following.astype(np.int32)
