"""Action spaces as users have them. A multi-discrete action is one discrete action to the estimators."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shiftlab.offline.spaces import ActionSpace, Box, Discrete
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError

MAX_ACTIONS = 4096
KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict")


@dataclass(frozen=True)
class MultiDiscrete(Discrete):
    """One choice out of each of `nvec`, as one index in C order."""

    count: int = field(init=False, repr=False)
    nvec: tuple[int, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "count", math.prod(self.nvec))

    def conform(self, actions: ArrayLike) -> Array:
        """From indices, or from a column for each choice."""
        taken = np.asarray(actions)
        if taken.size == len(taken):
            return super().conform(taken)
        taken = taken.reshape(len(taken), -1)
        if taken.shape[1] != len(self.nvec):
            raise ValueError(f"its actions hold {taken.shape[1]} numbers, not {len(self.nvec)}")
        choices = [Discrete(count).conform(column) for count, column in zip(self.nvec, taken.T, strict=True)]
        return np.asarray(np.ravel_multi_index(choices, self.nvec))

    def choices(self, actions: Array) -> Array:
        """The indices as (n, len(nvec)), which is how a task takes them."""
        return np.stack(np.unravel_index(actions, self.nvec), axis=-1)


def kind(space: Any) -> str:
    """Of a Gym or Gymnasium space, live or unpickled."""
    names = [each.__name__ for each in type(space).__mro__]
    return next((name for name in names if name in KINDS), names[0])


def classes(space: Any) -> tuple[int, ...]:
    """How many values each number of a Discrete or MultiDiscrete space takes."""
    counts = space.n if kind(space) == "Discrete" else space.nvec
    return tuple(np.asarray(counts, np.int64).ravel().tolist())


def read_actions(space: Any) -> ActionSpace:
    actions: ActionSpace
    match kind(space):
        case "Box":
            sides = (np.asarray(side, np.float32).ravel().tolist() for side in (space.low, space.high))
            actions = Box(*map(tuple, sides))
        case "Discrete" | "MultiDiscrete" if np.asarray(getattr(space, "start", 0)).any():
            raise InputError("discrete actions that do not count from 0 are not supported")
        case "Discrete":
            actions = Discrete(*classes(space))
        case "MultiDiscrete":
            actions = MultiDiscrete(classes(space))
        case "MultiBinary":
            # Capped, as the count doubles with each.
            actions = MultiDiscrete((2,) * min(int(np.asarray(space.n).prod()), 64))
        case other:
            raise InputError(f"{other} actions are not supported")
    check_action_count(actions)
    return actions


def check_action_count(actions: ActionSpace) -> None:
    if actions.size > MAX_ACTIONS:
        what = "discrete actions" if actions.discrete else "numbers in an action"
        raise InputError(f"{actions.size:,} {what} are past the limit of {MAX_ACTIONS:,}")


def alike(first: ActionSpace, second: ActionSpace) -> bool:
    """Equal but for the rounding of bounds."""
    if (first.discrete, first.size) != (second.discrete, second.size):
        return False
    if isinstance(first, Box) and isinstance(second, Box):
        return np.allclose([first.low, first.high], [second.low, second.high])
    return parts(first) == parts(second)


def parts(actions: ActionSpace) -> tuple[int, ...]:
    """How many choices each part of a discrete action has."""
    return getattr(actions, "nvec", (actions.size,))
