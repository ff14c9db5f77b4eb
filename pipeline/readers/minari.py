"""Minari datasets, read from their files: Minari itself imports Gymnasium, and whatever a dataset names."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
from pyarrow import dataset

from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.readers.arrays import read_batches
from shiftlab.pipeline.readers.columns import check_size
from shiftlab.pipeline.readers.hdf5 import load
from shiftlab.pipeline.readers.rows import Rows

NAMES = ("observations", "actions", "rewards", "terminations")


def read_minari(folder: Path, given: Mapping[str, str]) -> Rows:
    metadata = json.loads((folder / "metadata.json").read_bytes())
    if not {"observation_space", "action_space"} <= set(metadata):
        raise InputError("its metadata.json lacks observation_space or action_space")
    _check(json.loads(metadata["observation_space"]), "observations")
    _check(space := json.loads(metadata["action_space"]), "actions")
    if "subspaces" in space:
        raise InputError(f"{space['type']} actions are not supported; discrete ones and vectors are")
    check_size(metadata["total_steps"])
    count, kind = metadata["total_episodes"], metadata.get("data_format", "hdf5")
    if count == 0:
        raise InputError("there are no rows")
    return read_batches(_hdf5(folder, count) if kind == "hdf5" else _arrow(folder, count, kind), given)


def _check(space: dict[str, Any], name: str) -> None:
    inner = space.get("subspaces", [])
    for each in inner.values() if isinstance(inner, dict) else inner:
        _check(each, name)
    if space["type"] not in ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple"):
        raise InputError(f"{space['type']} {name} are not supported; only numbers are")
    if len(shape := space.get("shape", ())) > 1:
        raise InputError(
            f"images and other {name} of shape {tuple(shape)} are not supported; only vectors are"
        )


def _hdf5(folder: Path, count: int) -> Iterator[dict[str, Any]]:
    with h5py.File(folder / "main_data.hdf5", "r") as file:
        for index in range(count):
            yield dict(zip(NAMES, load(file, [f"episode_{index}/{name}" for name in NAMES]), strict=True))


def _arrow(folder: Path, count: int, kind: str) -> Iterator[dict[str, Any]]:
    for index in range(count):
        files = dataset.dataset(folder / str(index), format=kind, ignore_prefixes=["_", ".", "metadata.json"])
        table = files.to_table(columns=list(NAMES), use_threads=False)
        # Every column is padded to the length of the observations.
        yield {
            name: _numbers((table if name == "observations" else table[:-1])[name].combine_chunks())
            for name in NAMES
        }


def _numbers(values: Any) -> Any:
    if pa.types.is_struct(values.type):
        return {field.name: _numbers(each) for field, each in zip(values.type, values.flatten(), strict=True)}
    if pa.types.is_nested(values.type):
        return np.asarray(values.flatten()).reshape(len(values), -1)
    return np.asarray(values)
