"""Logs kept as named arrays, whole or in batches, in memory or as npz."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.readers.archives import open_zip
from shiftlab.pipeline.readers.columns import (
    ENDS,
    FLAGS,
    HINTS,
    LABELS,
    MAX_BYTES,
    ReadOptions,
    check_size,
    find_roles,
    role_names,
)
from shiftlab.pipeline.readers.rows import Rows

CONVERSION = (
    "it holds a pickle, which could run code, so it is not opened. If you trust it, convert it with these "
    "two lines of Python: `import numpy as np; data = np.load({!r}, allow_pickle=True); "
    "data = data[()] if isinstance(data, np.ndarray) else data` and `np.savez('log.npz', **{{key: np.array("
    "list(each)) for key, each in (data if hasattr(data, 'keys') else vars(data)).items() "
    "if isinstance(each, list | np.ndarray) and np.ndim(each)}})`"
)


def read_mapping(arrays: Mapping[Any, Any], given: Mapping[str, str]) -> Rows:
    keys = list(arrays)
    names = tuple(map(str, keys))
    roles = _roles(names, tuple(given.items()))
    rewards = np.asarray(arrays[keys[roles["reward"][0]]])
    # (steps,) or (steps, 1); else (steps, environments), or the other way round.
    lead = 2 if rewards.ndim > 2 or (rewards.ndim == 2 and rewards.shape[1] > 1) else 1
    columns = {
        role: _side_by_side([part for index in found for part in _leaves(arrays[keys[index]], role)], lead)
        for role, found in roles.items()
    }
    if rewards.ndim == 2 and columns["obs"].shape[1:2] == (1,) and columns["obs"].ndim == 3:
        lead = 2
    if lead == 1:
        return Rows(_one_lane(columns), names=role_names(names, roles))
    columns = _in_lanes(columns)
    steps = int((columns["env"] == 0).sum())
    return Rows(columns, lambda row: f"lane {row // steps}, row {row % steps}", role_names(names, roles))


@lru_cache(maxsize=1)
def _roles(names: tuple[str, ...], given: tuple[tuple[str, str], ...]) -> dict[str, list[int]]:
    """Every batch of a log has the same names."""
    return find_roles(names, dict(given))


def _leaves(values: Any, role: str) -> list[Array]:
    """An array; or a dict's, by key; or those of a list that has a dict for each step."""
    if isinstance(values, list) and values and isinstance(values[0], dict):
        values = {key: [step[key] for step in values] for key in values[0]}
    if isinstance(values, Mapping):
        return [leaf for key in sorted(values) for leaf in _leaves(values[key], role)]
    array = np.asarray(values)
    if array.dtype.kind in "OU" and role not in (*LABELS, *HINTS):
        array = np.array(array.tolist(), float)
    return [array]


def _side_by_side(parts: list[Array], lead: int) -> Array:
    if len(parts) == 1:
        return parts[0]
    if grids := [part.shape for part in parts if part.ndim > lead + 1 and part.shape[1] > 1]:
        raise InputError(f"an entry has shape {grids[0]}; images and other grids are not supported")
    return np.concatenate([part.reshape(*part.shape[:lead], -1) for part in parts], axis=-1)


def _one_lane(columns: dict[str, Array]) -> dict[str, Array]:
    observations, rewards = columns["obs"], columns["reward"]
    if (
        rewards.ndim
        and observations.ndim
        and len(observations) == len(rewards) + 1
        and "next_obs" not in columns
    ):
        return columns | {"obs": observations[:-1], "next_obs": observations[1:]}
    return columns


def _in_lanes(columns: dict[str, Array]) -> dict[str, Array]:
    """Arrays with two leading axes, as one lane after another."""
    shape = columns["reward"].shape[:2]
    check_size(shape[0] * shape[1])
    time = _time_axis(columns, shape)
    lanes, steps = shape[1 - time], shape[time]
    columns = {
        role: np.moveaxis(each, 1 - time, 0) if each.ndim > 1 else each for role, each in columns.items()
    }
    if columns["obs"].shape[:2] == (lanes, steps + 1) and "next_obs" not in columns:
        columns |= {"obs": columns["obs"][:, :-1], "next_obs": columns["obs"][:, 1:]}
    for role, column in columns.items():
        if column.shape == (lanes,) and role in FLAGS:
            column = column[:, None] * (np.arange(steps) == steps - 1)
        elif column.shape == (lanes,) and role in LABELS:
            column = np.repeat(column[:, None], steps, axis=1)
        elif column.shape == (steps,) and role in ("step", "time"):
            column = np.tile(column, (lanes, 1))
        if column.shape[:2] != (lanes, steps):
            raise InputError(f"{role} has shape {column.shape}, and reward has {lanes:,} lanes of {steps:,}")
        columns[role] = column.reshape(lanes * steps, *column.shape[2:])
    return columns | {"env": np.repeat(np.arange(lanes), steps)}


def _time_axis(columns: Mapping[str, Array], shape: tuple[int, ...]) -> int:
    """The axis along which states continue. Environments are no closer for being neighbours."""
    observations = columns["obs"]
    if observations.shape[:2] != shape or 1 in shape:
        return int(observations.shape[1:2] == (shape[1] + 1,) or shape[0] == 1)
    seen = np.nan_to_num(
        observations[:300, :300].reshape(*np.minimum(shape, 300), -1)[..., :32].astype(float)
    )
    turned = seen, seen.swapaxes(0, 1)
    if "next_obs" in columns and columns["next_obs"].shape == observations.shape:
        stated = columns["next_obs"][:300, :300].reshape(*seen.shape[:2], -1)[..., :32]
        down, across = (
            np.isclose(following[:-1], each[1:]).all(axis=-1).mean()
            for following, each in zip((stated, stated.swapaxes(0, 1)), turned, strict=True)
        )
        return int(across > down)
    for role in filter(columns.__contains__, ENDS):
        flags = columns[role]
        if flags.ndim > 1 and flags[:, -1].all() != flags[-1].all():
            return int(flags[:, -1].all())
    spread, rng = seen.std(axis=(0, 1)) + 1e-12, np.random.default_rng(0)
    down, across = (
        (np.abs(np.diff(each, axis=0) / spread).mean() + 1e-9)
        / (np.abs(np.diff(rng.permuted(each, axis=0), axis=0) / spread).mean() + 1e-9)
        for each in turned
    )
    return int(across < 0.9 * down)


def read_batches(
    batches: Iterable[Mapping[str, Any]], given: Mapping[str, str], unit: str = "episode"
) -> Rows:
    """Each batch is an episode if `unit` says so. Else it is a lane, unless it has its own episode ids."""
    parts: list[Mapping[str, Array]] = []
    names: Mapping[str, Sequence[str]] = {}
    count, size = 0, 0
    for index, batch in enumerate(batches):
        rows = read_mapping(batch, given)
        columns, steps, names = dict(rows.columns), len(rows), rows.names
        for role, column in columns.items():
            if column.ndim == 0:
                last = (np.arange(steps) == steps - 1) & bool(column)
                columns[role] = last if role in FLAGS else np.repeat(column, steps)
        if len(set((sizes := {role: len(column) for role, column in columns.items()}).values())) > 1:
            raise InputError(f"{unit} {index}: its columns differ in length: {sizes}")
        if parts and set(columns) != set(parts[0]) - {"batch"}:
            raise InputError(f"{unit} {index}: it has other columns than the first")
        count, size = count + steps, size + sum(column.nbytes for column in columns.values())
        check_size(count, size)
        if steps:
            parts.append(columns | {"batch": np.full(steps, index)})
    if count == 0:
        raise InputError("there are no rows")
    columns = {role: np.concatenate([part[role] for part in parts]) for role in parts[0]}
    ids = columns.pop("batch")
    if "episode" not in columns:
        columns["episode" if unit == "episode" else "env"] = ids
    return Rows(columns, lambda row: f"{unit} {ids[row]}, step {row - np.searchsorted(ids, ids[row])}", names)


def read_npz(path: Path, options: ReadOptions) -> Rows:
    with open_zip(path, MAX_BYTES) as archive:
        if not all(name.endswith(".npy") for name in archive.namelist()):
            raise InputError(
                "not a log: it is a zip, but not an npz. Save a spreadsheet as CSV; "
                "give a policy with --policy"
            )
    with np.load(path, allow_pickle=False) as arrays:
        try:
            if {"indices", "terminal", "obs", "acts"} <= set(arrays):
                return read_imitation(_trajectories(arrays), options)
            return read_mapping(arrays, options.columns)
        except ValueError as error:
            if "allow_pickle" in str(error):
                raise InputError(CONVERSION.format(str(path))) from error
            raise


def _trajectories(arrays: Mapping[str, Array]) -> Iterable[dict[str, Any]]:
    cuts = arrays["indices"]
    columns = {name: np.split(arrays[name], cuts) for name in ("acts", "rews") if name in arrays}
    columns["obs"] = np.split(arrays["obs"], cuts + np.arange(len(cuts)) + 1)
    columns["terminal"] = list(arrays["terminal"])
    return (dict(zip(columns, each, strict=True)) for each in zip(*columns.values(), strict=True))


def read_imitation(trajectories: Iterable[Mapping[str, Any]], options: ReadOptions) -> Rows:
    """imitation calls a timeout terminal too, so that flag is only believed where nothing suggests one."""
    rows = read_batches(trajectories, options.columns)
    sizes = np.bincount(rows["episode"])[rows["episode"][rows["terminated"]]]
    capped = len(sizes) > 1 and np.mean(sizes == sizes.max()) > 0.5
    if "truncated" in rows or capped or options.time_limit or options.episode_ends:
        return rows.having(done=rows["terminated"], terminated=None)
    rows.notes.append("imitation marks timeouts as terminal too; if there are any, give --time-limit")
    return rows
