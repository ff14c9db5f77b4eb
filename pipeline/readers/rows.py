"""The raw columns that every reader gives, and their shapes, types and padding."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.readers.columns import FLAGS, HINTS, LABELS, VECTORS, check_size, check_width

SAMPLE = 2000
BLOCK = 1024


@dataclass(frozen=True)
class Rows:
    """Columns by role, with NaN for a blank. `place` words a row as the file's owner knows it.

    `notes` (what was repaired) and `checks` (what was found in order) are shared with derived rows.
    """

    columns: Mapping[str, Array]
    place: Callable[[int], str] = lambda row: f"row {row}"
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.columns["reward"])

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def __getitem__(self, role: str) -> Array:
        return self.columns[role]

    def having(self, **changes: Array | None) -> Self:
        """With columns added or replaced, and without those given as None."""
        columns = {**self.columns, **changes}
        return replace(self, columns={role: each for role, each in columns.items() if each is not None})

    def taking(self, kept: Array) -> Self:
        """The rows at these indices. Most logs are whole and in order, and need no copy."""
        if len(kept) == 0:
            raise InputError("there are no rows")
        if len(kept) == len(self) and (np.diff(kept) == 1).all():
            return self
        # Closing over `self` would keep the old columns alive.
        place = self.place
        columns = {role: column.take(kept, axis=0) for role, column in self.columns.items()}
        return replace(self, columns=columns, place=lambda row: place(int(kept[row])))

    def without(self, dropped: Array) -> Self:
        return self.taking(np.flatnonzero(~dropped)) if dropped.any() else self

    def flag(self, *roles: str) -> Array:
        """Where any of these flags is set."""
        flags = np.zeros(len(self), bool)
        for role in filter(self.__contains__, roles):
            flags |= self[role] if self[role].dtype == bool else self[role] == 1
        return flags

    def refuse(self, wrong: Array, problem: str) -> None:
        if wrong.any():
            wrong = wrong.reshape(len(wrong), -1).any(axis=1)
            raise InputError(f"{self.place(int(wrong.argmax()))}: {problem}{_more(wrong)}")

    def note(self, rows: Array, done: str) -> None:
        if rows.any():
            self.notes.append(f"{self.place(int(rows.argmax()))}: {done}{_more(rows)}")


def _more(rows: Array) -> str:
    return f" ({count:,} rows in all)" if (count := np.count_nonzero(rows)) > 1 else ""


def before(flags: Array) -> Array:
    """Set on the row before each that is set."""
    return np.append(flags[1:], False)


def after(flags: Array, first: bool = False) -> Array:
    return np.append(first, flags[:-1])


def edges(rows: Rows, *roles: str) -> Array:
    """The last row of each stretch that has one value in these columns."""
    last = np.zeros(len(rows), bool)
    for role in filter(rows.__contains__, roles):
        last[:-1] |= rows[role][1:] != rows[role][:-1]
    last[-1] = True
    return last


def lengths(last: Array) -> Array:
    """Of the stretches that these rows end."""
    return np.diff(np.flatnonzero(last), prepend=-1)


def spread(values: Array, last: Array) -> Array:
    """One value for each stretch, on all its rows."""
    return np.repeat(values, lengths(last), axis=0)


def positions(last: Array) -> Array:
    return np.arange(len(last)) - spread(np.flatnonzero(after(last, first=True)), last)


def any_in(flags: Array, last: Array) -> Array:
    """On each row, whether its stretch has any of `flags`."""
    return spread(np.logical_or.reduceat(flags, np.flatnonzero(after(last, first=True))), last)


def sample(flags: Array, size: int = SAMPLE) -> Array:
    """Some of the flagged rows, in order, and the same ones each time."""
    rows = np.flatnonzero(flags)
    return rows if len(rows) <= size else np.sort(np.random.default_rng(0).choice(rows, size, replace=False))


def any_across(flags: Array) -> Array:
    """`flags.any(axis=1)`, several times faster on narrow rows."""
    return np.asarray(np.einsum("ij->i", flags))


def extremes(vectors: Array) -> tuple[Array, Array]:
    """Each column's least and greatest number. Rows are folded, as NumPy is slow down narrow ones."""
    whole = len(vectors) // BLOCK * BLOCK
    folded, width = vectors[:whole].reshape(-1, BLOCK * vectors.shape[1]), vectors.shape[1]
    low, high = (
        reduce(np.vstack([reduce(folded, initial=np.nan).reshape(-1, width), vectors[whole:]]))
        for reduce in (np.fmin.reduce, np.fmax.reduce)
    )
    return low, high


def compact(vectors: Array) -> Array:
    """As float32, unless that would lose the steps of a column with a large offset."""
    if vectors.dtype == np.float32 or vectors.dtype.itemsize < 4 or len(vectors) == 0:
        return vectors.astype(np.float32, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        single = vectors.astype(np.float32)
        size = np.fmax(*np.abs(extremes(single)))
        steps = np.abs(np.diff(vectors[:SAMPLE].astype(float), axis=0))
        usual = np.nansum(steps, axis=0) / np.maximum((steps > 0).sum(axis=0), 1)
    fine = (size > 2**20) | ((usual > 0) & (size > 2**12 * usual))
    return vectors.astype(float, copy=False) if (fine & np.isfinite(size)).any() else single


def shaped(rows: Rows) -> Rows:
    """Vectors as (n, k) floats and the rest as (n,), whether they came as (n,) or (n, 1)."""
    columns: dict[str, Array] = {}
    count = len(np.atleast_1d(rows["reward"]))
    check_size(count, sum(column.nbytes for column in rows.columns.values()))
    if count == 0:
        raise InputError("there are no rows")
    for role, column in rows.columns.items():
        if role == "probability" and column.ndim == 2 and column.shape[1] > 1:
            column = _of_taken(column, rows["action"])
        if role in HINTS and (column.size != count or column.dtype.kind not in "iuf"):
            rows.notes.append(f"{', '.join(rows.names[role])} is not one number a row, and is left out")
        elif column.ndim == 0 or len(column) != count:
            raise InputError(f"{role} has shape {column.shape}, and reward has {count:,} rows")
        elif column.ndim > 2 or (role not in VECTORS and column.size != count):
            raise InputError(f"{role} has shape {column.shape}; images and other grids are not supported")
        elif role in LABELS:
            columns[role] = column.reshape(count)
        elif column.dtype.kind not in "biuf":
            raise InputError(f"{role} holds {column.dtype} values, not numbers")
        elif role in VECTORS:
            check_width(role, column.size // count)
            columns[role] = compact(column.reshape(count, -1))
        else:
            kind = column.dtype if role in FLAGS else float
            columns[role] = column.reshape(count).astype(kind, copy=False)
    if "next_obs" in columns:
        if (size := columns["next_obs"].shape[1]) != columns["obs"].shape[1]:
            raise InputError(f"next_obs has {size} numbers a row, and obs has {columns['obs'].shape[1]}")
        if columns["obs"].dtype != columns["next_obs"].dtype:
            columns |= {role: rows[role].reshape(count, -1).astype(float) for role in ("obs", "next_obs")}
    return replace(rows, columns=columns)


def _of_taken(probabilities: Array, actions: Array) -> Array:
    """Of a probability for every action, that of the one taken."""
    if actions.size != len(probabilities):
        return probabilities
    taken = actions.reshape(-1, 1) == np.arange(probabilities.shape[1])
    return np.asarray(np.where(taken, probabilities, 0).sum(axis=1))
