"""Logs kept as named arrays: npz, D4RL and d3rlpy HDF5, and Minari."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import h5py
import numpy as np
from minari.dataset.minari_storage import MinariStorage

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.readers.archives import open_zip
from shiftlab.pipeline.readers.columns import MAX_BYTES, REQUIRED, check_size, find_roles
from shiftlab.pipeline.readers.episodes import Rows


def read_mapping(arrays: Mapping[str, Any], given: Mapping[str, str]) -> Rows:
    names = list(arrays)
    roles = find_roles(names, given, REQUIRED)
    parts = {role: [np.asarray(arrays[names[index]]) for index in found] for role, found in roles.items()}
    return Rows({role: each[0] if len(each) == 1 else np.column_stack(each) for role, each in parts.items()})


def read_npz(path: Path, given: Mapping[str, str]) -> Rows:
    with open_zip(path, MAX_BYTES) as archive:
        if not all(name.endswith(".npy") for name in archive.namelist()):
            raise InputError(
                "not a log: it is a zip, but not an npz. Save a spreadsheet as CSV; "
                "give a policy with --policy"
            )
    with np.load(path, allow_pickle=False) as arrays:
        return read_mapping(arrays, given)


def read_hdf5(path: Path, given: Mapping[str, str]) -> Rows:
    with h5py.File(path, "r") as file:
        if "columns" in file and "num_episodes" in file:
            return _read_d3rlpy_episodes(file)
        names = list(file)
        used = [names[index] for found in find_roles(names, given, REQUIRED).values() for index in found]
        return read_mapping(_datasets(file, used), given)


def _datasets(file: Any, names: Iterable[str]) -> dict[str, Any]:
    """Unread datasets, once their declared sizes have passed the limits."""
    datasets = {}
    for name in names:
        datasets[name] = dataset = file[name]
        if not isinstance(dataset, h5py.Dataset):
            raise InputError(f"{name} is a group; dict observations and actions are not supported")
        if dataset.id.fileno != file.id.fileno or dataset.external or dataset.is_virtual:
            raise InputError(f"{name} is stored in another file")
    rows = max((dataset.shape[0] for dataset in datasets.values() if dataset.shape), default=0)
    check_size(rows, sum(dataset.nbytes for dataset in datasets.values()))
    return datasets


def _read_d3rlpy_episodes(file: Any) -> Rows:
    if "observations_0_0" in file:
        raise InputError("tuple observations are not supported; only vectors are")

    def episode(index: int) -> dict[str, Array]:
        names = [f"{name}_{index}" for name in ("observations", "actions", "rewards", "terminated")]
        observations, actions, rewards, fell = (each[()] for each in _datasets(file, names).values())
        terminated = (np.arange(len(rewards)) == len(rewards) - 1) & bool(fell)
        return {"obs": observations, "action": actions, "reward": rewards, "terminated": terminated}

    return _join(map(episode, range(int(file["num_episodes"][()]))))


def read_minari(folder: Path) -> Rows:
    metadata = MinariStorage.read_raw_metadata(folder)
    # Without them Minari would build the environment, importing whatever the file names.
    if not {"observation_space", "action_space"} <= set(metadata):
        raise InputError("its metadata.json lacks observation_space or action_space")
    check_size(metadata["total_steps"])
    storage = MinariStorage.read(folder)
    if not isinstance(storage.observation_space, gym.spaces.Box):
        raise InputError(
            f"{type(storage.observation_space).__name__} observations are not supported; only vectors are"
        )
    if len(shape := storage.observation_space.shape) != 1:
        raise InputError(
            f"images and other observations of shape {shape} are not supported; only vectors are"
        )
    if not isinstance(storage.action_space, gym.spaces.Box | gym.spaces.Discrete):
        raise InputError(
            f"{type(storage.action_space).__name__} actions are not supported; Discrete and vectors are"
        )
    if storage.total_episodes == 0:
        raise InputError("there are no rows")
    indices = range(storage.total_episodes)
    episodes = _minari_hdf5(folder, indices) if storage.FORMAT == "hdf5" else storage.get_episodes(indices)
    return _join(
        {
            "obs": episode["observations"][:-1],
            "next_obs": episode["observations"][1:],
            "action": episode["actions"],
            "reward": episode["rewards"],
            "terminated": episode["terminations"],
        }
        for episode in episodes
    )


def _minari_hdf5(folder: Path, indices: range) -> Iterator[dict[str, Array]]:
    """Minari's own reader would follow links to other files, and load data of any declared size."""
    names = ("observations", "actions", "rewards", "terminations")
    with h5py.File(folder / "main_data.hdf5", "r") as file:
        for index in indices:
            datasets = _datasets(file, [f"episode_{index}/{name}" for name in names])
            yield {name: dataset[()] for name, dataset in zip(names, datasets.values(), strict=True)}


def _join(episodes: Iterable[Mapping[str, Array]]) -> Rows:
    parts, rows, size = [], 0, 0
    for index, episode in enumerate(episodes):
        lengths = {role: len(column) for role, column in episode.items()}
        if len(set(lengths.values())) > 1:
            raise InputError(f"episode {index}: its columns differ in length: {lengths}")
        rows, size = rows + lengths["reward"], size + sum(column.nbytes for column in episode.values())
        check_size(rows, size)
        parts.append({**episode, "episode": np.full(lengths["reward"], index)})
    if rows == 0:
        raise InputError("there are no rows")
    columns = {role: np.concatenate([part[role] for part in parts]) for role in parts[0]}
    ids = columns["episode"]
    return Rows(columns, lambda row: f"episode {ids[row]}, step {row - np.searchsorted(ids, ids[row])}")
