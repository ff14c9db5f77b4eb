"""HDF5 logs: D4RL's layout, d3rlpy's three, Tianshou's, and a group for each episode."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.readers.arrays import read_batches, read_mapping
from shiftlab.pipeline.readers.columns import ENDS, check_size, find_roles, match_roles
from shiftlab.pipeline.readers.rows import Rows, after


def read_hdf5(path: Path, given: Mapping[str, str]) -> Rows:
    with h5py.File(path, "r") as file:
        if "columns" in file and "num_episodes" in file:
            return _d3rlpy_2(file, given)
        if "_meta" in file:
            return _tianshou(file, given)
        if all(isinstance(each, h5py.Group) for each in file.values()) and "reward" not in match_roles(
            list(file), given
        ):
            names = sorted(file, key=lambda name: list(map(int, re.findall(r"\d+", name))))
            return read_batches((_columns(file, name, given) for name in names), given)
        arrays = _columns(file, "/", given)
        if "episode_terminals" in arrays:
            (ends,) = load(file, ["episode_terminals"])
            late = "discrete_action" in file and "version" not in file
            return _d3rlpy_1(read_mapping(arrays, given), ends.reshape(-1) == 1, late)
        return read_mapping(arrays, given)


def _columns(file: Any, group: str, given: Mapping[str, str]) -> dict[str, Any]:
    """Every name in the group, with data for those that have a role."""
    names = list(file[group])
    if isinstance(file[group].get("infos"), h5py.Group):
        names += [f"infos/{name}" for name in file[group]["infos"]]
    used = [names[index] for found in find_roles(names, given).values() for index in found]
    loaded = load(file, [f"{group}/{name}".lstrip("/") for name in used])
    return dict.fromkeys(names) | dict(zip(used, loaded, strict=True))


def load(file: Any, names: Iterable[str]) -> list[Any]:
    """Arrays, or dicts of them for groups, once their declared sizes have passed the limits."""
    datasets = []

    def opened(name: str) -> Any:
        found = file[name]
        plain = isinstance(found, h5py.Dataset)
        if found.id.fileno != file.id.fileno or (plain and (found.external or found.is_virtual)):
            raise InputError(f"{name} is stored in another file")
        if not plain:
            return {key: opened(f"{name}/{key}") for key in found}
        if found.attrs.get("__data_type__") == "pickled_ndarray":
            raise InputError(f"{name} is a pickle, which could run code; store it as an array of numbers")
        datasets.append(found)
        return found

    def read(found: Any) -> Any:
        return {key: read(each) for key, each in found.items()} if isinstance(found, dict) else found[()]

    trees = list(map(opened, names))
    rows = max((dataset.shape[0] for dataset in datasets if dataset.shape), default=0)
    check_size(rows, sum(dataset.nbytes for dataset in datasets))
    return list(map(read, trees))


def _d3rlpy_1(rows: Rows, last: Array, late: bool) -> Rows:
    last[-1] = True
    # It also flags the row before a fall.
    role = "terminated" if "terminated" in rows else "done"
    flags = {"done": None, role: last & (rows[role].reshape(-1) == 1)}
    rows = rows.having(episode=np.cumsum(last) - last, **flags)
    if not late:
        return rows
    rows.notes.append(
        "d3rlpy 1.0 logs each reward a row late; they were moved up, and last rows are final observations"
    )
    actions = rows["action"].reshape(len(last), -1)
    return rows.having(
        reward=np.where(last, np.nan, np.roll(rows["reward"].reshape(-1), -1)),
        action=np.where(last[:, None], np.float32("nan"), actions),
    )


def _d3rlpy_2(file: Any, given: Mapping[str, str]) -> Rows:
    if "observations_0_0" in file:
        raise InputError("tuple observations are not supported; only vectors are")
    names = ("observations", "actions", "rewards", "terminated")
    episodes = (
        dict(zip(names, load(file, [f"{name}_{index}" for name in names]), strict=True))
        for index in range(int(file["num_episodes"][()]))
    )
    return read_batches(episodes, given)


def _tianshou(file: Any, given: Mapping[str, str]) -> Rows:
    """One ring buffer, or one for each environment laid end to end."""
    rows = read_mapping(_columns(file, "_meta", given), given)
    (newest,) = load(file, ["last_index"])
    offsets, sizes = (
        load(file, ["_offset", "_lengths"]) if "_offset" in file else ([0], [file.attrs["_size"]])
    )
    rings: list[Array] = [
        np.roll(np.arange(offset, offset + size), offset - last - 1)
        for offset, size, last in zip(offsets, sizes, newest, strict=True)
        if 0 < size <= len(rows)
    ]
    rows = rows.taking(np.concatenate([np.zeros(0, int), *rings]))
    lanes = np.repeat(np.arange(len(rings)), list(map(len, rings)))
    starts = after(rows.flag(*ENDS))
    # Once a ring has wrapped, its oldest row may be anywhere in an episode.
    starts[np.searchsorted(lanes, range(len(rings)))] = [ring[0] == ring.min() for ring in rings]
    return rows.having(env=lanes, episode_start=starts)
