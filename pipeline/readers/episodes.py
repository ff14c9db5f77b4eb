"""From a file's columns to transitions: the one place that decides where episodes end, and how."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from shiftlab.offline.transitions import Array, Transitions
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.readers.columns import FLAGS, VECTORS, ReadOptions, check_size


@dataclass(frozen=True)
class Rows:
    """Columns by role, with NaN for a blank. `place` words a row as the file's owner knows it."""

    columns: Mapping[str, Array]
    place: Callable[[int], str] = lambda row: f"row {row}"

    def __getitem__(self, kept: Array) -> Self:
        columns = {role: column[kept] for role, column in self.columns.items()}
        # Closing over `self` would keep the old columns alive.
        place = self.place
        return type(self)(columns, lambda row: place(int(kept[row])))

    def refuse(self, wrong: Array, problem: str) -> None:
        if wrong.any():
            raise InputError(f"{self.place(int(np.argwhere(wrong)[0, 0]))}: {problem}")


@dataclass(frozen=True)
class Log:
    """Usable transitions; and of all logged steps, their rewards and ages, and how many had no next state."""

    transitions: Transitions
    starts: Array
    rewards: Array
    ages: Array
    dropped: int
    cut_short: int
    place: Callable[[int], str]
    notes: Sequence[str] = ()


def link(rows: Rows, options: ReadOptions) -> Log:
    rows = _in_order(_shaped(rows))
    columns = rows.columns
    observations, given_next = columns["obs"], columns.get("next_obs")
    # A row with no action and no reward holds only its episode's final observation.
    acts = ~(np.isnan(columns["reward"]) & np.isnan(columns["action"]).all(axis=1))
    flags = _check_values(rows, acts)
    last = _last_rows(rows, flags, acts, options)
    rows.refuse(~acts & ~last, "the action and reward are blank or NaN, and it is not its episode's last row")
    episodes = np.cumsum(last) - last
    ages = np.arange(len(last)) - np.flatnonzero(np.append(True, last[:-1]))[episodes]
    if columns.keys() >= {"episode", "step"}:
        ages = (columns["step"] - columns["step"].min()).astype(np.int64)
    joined = np.append(~last[:-1] & (np.diff(ages) == 1), False)
    final_step = acts & (last | np.append(~acts[1:], False))
    terminated = _terminations(rows, flags, acts, joined, final_step, ages, options)

    stated = np.zeros_like(joined)
    if given_next is not None:
        stated |= np.isfinite(given_next).all(axis=1)
        rows.refuse(
            acts & ~stated & ~(final_step & np.isnan(given_next).all(axis=1)),
            "next_obs is blank, NaN or infinite",
        )
        if "step" not in columns and (broken := joined & _breaks(columns)).sum() > joined.sum() / 2:
            rows.refuse(broken, "next_obs is not the next row's obs; rows out of order need a `step` column")
    elif not joined.any():
        rows.refuse(~last, "no row's step is followed by the next; `step` must count in ones")
    # A terminal step needs no next state, and dropping it would hide every fall.
    kept = np.flatnonzero(acts & (joined | stated | terminated))
    if len(kept) == 0:
        raise InputError("no row has a next state")
    following = observations[kept + joined[kept]]
    if given_next is not None:
        np.copyto(following, given_next[kept], where=stated[kept, None])
    actions, rewards = columns["action"][kept], columns["reward"][kept]
    counted = acts & np.isin(episodes, episodes[ages == 0])
    place = rows.place
    return Log(
        Transitions(observations[kept], actions, rewards, following, terminated[kept], episodes[kept]),
        starts=observations[acts & (ages == 0)],
        rewards=columns["reward"][counted],
        ages=ages[counted],
        dropped=int(acts.sum()) - len(kept),
        cut_short=int((counted & final_step & ~terminated).sum()),
        place=lambda row: place(int(kept[row])),
    )


def _shaped(rows: Rows) -> Rows:
    """Vectors as (n, k) and the rest as (n,), whether they came as (n,) or (n, 1)."""
    shaped: dict[str, Array] = {}
    count = len(np.atleast_1d(rows.columns["reward"]))
    check_size(count)
    if count == 0:
        raise InputError("there are no rows")
    for role, column in rows.columns.items():
        if column.ndim == 0 or len(column) != count:
            raise InputError(f"{role} has shape {column.shape}, and reward has {count:,} rows")
        if column.ndim > 2 or (role not in VECTORS and column.size != count):
            raise InputError(f"{role} has shape {column.shape}; images and other grids are not supported")
        if role == "episode":
            shaped[role] = column.reshape(count)
        elif column.dtype.kind not in "biuf":
            raise InputError(f"{role} holds {column.dtype} values, not numbers")
        else:
            with np.errstate(over="ignore"):
                numbers = column.astype(np.float64 if role in ("reward", "step") else np.float32, copy=False)
            shaped[role] = numbers.reshape((count, -1) if role in VECTORS else count)
    if "next_obs" in shaped and (size := shaped["next_obs"].shape[1]) != shaped["obs"].shape[1]:
        raise InputError(f"next_obs has {size} numbers a row, and obs has {shaped['obs'].shape[1]}")
    return Rows(shaped, rows.place)


def _in_order(rows: Rows) -> Rows:
    columns = rows.columns
    if "episode" not in columns:
        return rows
    episodes = pd.factorize(columns["episode"], sort=True)[0]
    rows.refuse(episodes < 0, "episode is blank")
    rows = Rows({**columns, "episode": episodes}, rows.place)
    if "step" not in columns:
        order = np.argsort(episodes, kind="stable")
        if not columns.keys() & {"next_obs", "truncated", "done"}:
            # Nothing else would show that two episodes share an id.
            resumed = np.zeros(len(order), bool)
            resumed[order[1:]] = (np.diff(episodes[order]) == 0) & (np.diff(order) > 1)
            rows.refuse(resumed, "its episode's id was used further up; add a `step` column, or renumber")
        return _sorted(rows, order)
    steps = columns["step"]
    rows.refuse(~np.isfinite(steps) | (steps != np.round(steps)), "step is blank or not a whole number")
    rows = _sorted(rows, np.lexsort((steps, episodes)))
    episodes, steps = rows.columns["episode"], rows.columns["step"]
    same = np.append(False, np.diff(episodes) == 0)
    rows.refuse(same & (np.diff(steps, prepend=0) == 0), "its episode has this step twice")
    firsts = steps[~same]
    if len(np.unique(steps)) == len(steps) or len(np.unique(firsts)) == len(firsts) > 1:
        # Steps that count through the whole log: each episode starts at its own first.
        steps = steps - firsts[np.cumsum(~same) - 1]
    return Rows({**rows.columns, "step": steps}, rows.place)


def _sorted(rows: Rows, order: Array) -> Rows:
    """Most logs are in order already, and need no copy."""
    return rows if (np.diff(order) == 1).all() else rows[order]


def _check_values(rows: Rows, acts: Array) -> dict[str, Array]:
    """Refuse what is not a number, and return the flags as booleans."""
    columns = rows.columns
    rows.refuse(~np.isfinite(columns["obs"]), "obs is blank, NaN or infinite")
    rows.refuse(acts[:, None] & ~np.isfinite(columns["action"]), "action is blank, NaN or infinite")
    rows.refuse(acts & ~np.isfinite(columns["reward"]), "reward is blank, NaN or infinite")
    for role in FLAGS:
        if (flag := columns.get(role)) is not None:
            rows.refuse((flag != 0) & (flag != 1) & (acts | ~np.isnan(flag)), f"{role} must be true or false")
    return {role: columns[role] == 1 for role in FLAGS if role in columns}


def _breaks(columns: Mapping[str, Array]) -> Array:
    """Where the stated next observation is not the next row's."""
    close = np.isclose(columns["next_obs"][:-1], columns["obs"][1:], rtol=1e-4, atol=1e-6)
    return np.append(~close.all(axis=1), True)


def _last_rows(rows: Rows, flags: Mapping[str, Array], acts: Array, options: ReadOptions) -> Array:
    columns = rows.columns
    if "episode" in columns:
        return np.append(np.diff(columns["episode"]) != 0, True)
    if "episode_terminals" in flags:
        return np.append(flags["episode_terminals"][:-1], True)
    last = np.append(np.zeros(len(acts) - 1, bool), True)
    for flag in flags.values():
        last |= flag
    if "step" in columns:
        steps = columns["step"]
        jumps = np.diff(steps, prepend=steps[0] - 1) != 1
        rows.refuse(
            jumps & (steps != steps.min()), "step neither follows the last nor starts again; add `episode`"
        )
        last[:-1] |= jumps[1:]
    if "next_obs" in columns:
        breaks = _breaks(columns)
        if (breaks & ~last).sum() > max(len(last) / 2, 1):
            raise InputError(
                "the rows are not in order of time, so start states cannot be found; add `episode` and `step`"
            )
        return last | breaks  # type: ignore[no-any-return]
    if options.time_limit:
        begins = np.flatnonzero(np.append(True, last[:-1]))[np.cumsum(last) - last]
        return last | ((np.arange(len(last)) - begins + 1) % options.time_limit == 0)  # type: ignore[no-any-return]
    if not flags.keys() & {"truncated", "done"}:
        rows.refuse(
            _resets(columns["obs"], last),
            "the next row looks like a new episode, but no end is marked; add `timeouts` or `episode`, "
            "or give the most steps that an episode can have with --time-limit",
        )
    return last


def _resets(observations: Array, last: Array) -> Array:
    """Unmarked steps that are far longer than usual, and land nearer to the start than they are long."""
    scale = observations.std(axis=0) + 1e-12
    lengths = np.linalg.norm(np.diff(observations, axis=0) / scale, axis=1)
    if last[:-1].all():
        return np.zeros_like(last)
    start = observations[np.append(True, last[:-1])].mean(axis=0)
    homeward = np.linalg.norm((observations[1:] - start) / scale, axis=1) < lengths
    return np.append(~last[:-1] & homeward & (lengths > 3 * np.quantile(lengths[~last[:-1]], 0.9)), False)


def _terminations(
    rows: Rows,
    flags: Mapping[str, Array],
    acts: Array,
    joined: Array,
    final_step: Array,
    ages: Array,
    options: ReadOptions,
) -> Array:
    if "episode_terminals" in flags:
        # d3rlpy 1.x also flags the row before a fall.
        flags = {role: flag & final_step for role, flag in flags.items()}
    for role, flag in flags.items():
        rows.refuse(
            flag & acts & ~final_step,
            f"{role} is set, but its episode goes on; episode ids may repeat, or rows be out of order",
        )
    # A flag may stand on the row that holds only the final observation.
    ends = {role: final_step & (flag | (joined & np.roll(flag, -1))) for role, flag in flags.items()}
    if "terminated" in ends:
        return ends["terminated"]
    unclear = ends.get("done", final_step) & ~ends.get("truncated", np.False_)
    if ends.keys() >= {"done", "truncated"}:
        return unclear
    if options.episode_ends == "truncated":
        return np.zeros_like(unclear)
    if options.time_limit:
        return unclear & (ages + 1 < options.time_limit)
    if options.episode_ends is None:
        cause = "a lone `done` column does not say" if "done" in ends else "no `terminated` column says"
        rows.refuse(
            unclear,
            f"the kind of end is ambiguous: {cause} whether the episode terminated or was cut off. "
            "Settle it with --episode-ends terminated|truncated, or with "
            "--time-limit STEPS if there are both",
        )
    return unclear
