"""How an observation space lies in a flat vector: integers as they are, and dict entries by sorted key."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np

from shiftlab.features.networks import Encoding
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.policies.spaces import classes, kind

MAX_INPUTS = 2**14
IMAGES = "images are not supported; log the features that the policy takes from them, and give the rest of it"
RECURRENT = "recurrent policies are not supported: an action must depend on the present observation alone"


@dataclass(frozen=True)
class Entry:
    """`classes` has a count for each number if they are discrete, and is empty if not."""

    shape: tuple[int, ...]
    classes: tuple[int, ...] = ()

    @classmethod
    def of(cls, space: Any) -> Self:
        if kind(space) not in ("Box", "MultiBinary", "Discrete", "MultiDiscrete"):
            raise InputError(f"{kind(space)} observations are not supported")
        # Gym called it `shape` until 0.21.
        sides = vars(space).get("_shape", vars(space).get("shape")) or ()
        shape = tuple(int(np.asarray(side)) for side in sides)
        if len(shape) > 2:
            raise InputError(f"it observes {shape}, and {IMAGES}")
        return cls(shape, classes(space) if kind(space).endswith("Discrete") else ())

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Layout:
    """`entries` are in the order that a network takes them. The key is "" if there is no dict."""

    entries: dict[str, Entry]

    @classmethod
    def of(cls, space: Any) -> Self:
        """From a Gym or Gymnasium space, live or unpickled."""
        spaces = space.spaces if kind(space) == "Dict" else {"": space}
        layout = cls({key: Entry.of(each) for key, each in spaces.items()})
        if layout.inputs > MAX_INPUTS:
            raise InputError(
                f"its observations make {layout.inputs:,} inputs, past the limit of {MAX_INPUTS:,}"
            )
        return layout

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries.values())

    @property
    def inputs(self) -> int:
        return sum(sum(entry.classes) or entry.size for entry in self.entries.values())

    @cached_property
    def places(self) -> dict[str, slice]:
        keys = sorted(self.entries)
        edges = pairwise(accumulate((self.entries[key].size for key in keys), initial=0))
        return {key: slice(*edge) for key, edge in zip(keys, edges, strict=True)}

    @property
    def encoding(self) -> Encoding | None:
        """None where a network takes the vector as it is."""
        columns = tuple(column for key in self.entries for column in range(self.size)[self.places[key]])
        counts = tuple(count for each in self.entries.values() for count in each.classes or [0] * each.size)
        return Encoding(columns, counts) if any(counts) or columns != tuple(range(self.size)) else None

    def split(self, observations: Array) -> dict[str, Array]:
        """A batch, in each entry's own shape."""
        found = {}
        for key, entry in self.entries.items():
            numbers = observations[:, self.places[key]]
            if entry.classes:
                numbers = np.rint(numbers).clip(0, np.array(entry.classes) - 1).astype(np.int64)
            found[key] = numbers.reshape(len(numbers), *entry.shape)
        return found
