"""Any supported log, as transitions that fit a policy."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from shiftlab.offline import Discrete, Transitions
from shiftlab.offline.spaces import ActionSpace
from shiftlab.pipeline.errors import InputError, about
from shiftlab.pipeline.readers import arrays, tables
from shiftlab.pipeline.readers.archives import reading
from shiftlab.pipeline.readers.columns import ReadOptions, check_size
from shiftlab.pipeline.readers.episodes import Log, Rows, link

Source = str | os.PathLike[str] | Mapping[str, Any] | pd.DataFrame | Transitions

BOUND_SLACK = 1e-4
"""The share of an action's range by which rounding may have moved it out."""
BINARY_SUFFIXES = (".h5", ".hdf5", ".npz", ".parquet")


def source_name(source: Source) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "data"


def read_logs(sources: Sequence[Source], options: ReadOptions) -> list[tuple[str, Log]]:
    """Logs that are to be pooled, each with its name."""
    logs = [(source_name(source), read_log(source, options)) for source in sources]
    check_size(sum(len(log.transitions) for _, log in logs))
    return logs


def read_log(source: Source, options: ReadOptions) -> Log:
    if isinstance(source, str | os.PathLike):
        path = _located(Path(source))
        with reading(path, "a supported log"):
            return link(_read_file(path, options.columns), options)
    with about("data"):
        if isinstance(source, pd.DataFrame):
            return link(tables.read_frame(source, options.columns), options)
        if not isinstance(source, Mapping | Transitions):
            raise InputError(
                f"must be a path, a dict of arrays, a DataFrame or Transitions; got {type(source).__name__}"
            )
        named = vars(source) if isinstance(source, Transitions) else source
        return link(arrays.read_mapping(named, options.columns), options)


def _located(path: Path) -> Path:
    """The path itself, or else the local Minari dataset with that id."""
    local = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser() / path
    return local if not path.exists() and local.is_dir() else path


def _read_file(path: Path, given: Mapping[str, str]) -> Rows:
    inside = [path.parent] if path.name in ("main_data.hdf5", "metadata.json") else [path / "data", path]
    for folder in inside:
        if (folder / "metadata.json").is_file():
            return arrays.read_minari(folder)
    if path.is_dir():
        raise InputError("a folder must be a Minari dataset, and this has no data/metadata.json")
    with path.open("rb") as file:
        magic = file.read(4)
    if h5py.is_hdf5(path):
        return arrays.read_hdf5(path, given)
    if magic == b"PK\x03\x04":
        return arrays.read_npz(path, given)
    if magic == b"PAR1":
        return tables.read_parquet(path, given)
    if path.suffix.lower() in BINARY_SUFFIXES:
        raise InputError(f"damaged, or not a {path.suffix} file")
    return tables.read_csv(path, given)


def fitted(log: Log, size: int, actions: ActionSpace) -> Transitions:
    """The transitions with actions as the policy gives them, once they are shown to be its task's."""
    data, check = log.transitions, Rows({}, log.place).refuse
    if (logged := data.observations.shape[1]) != size:
        raise InputError(f"it has {logged} numbers in an observation, and the policy takes {size}")
    width = 1 if isinstance(actions, Discrete) else len(actions.low)
    if (logged := data.actions.shape[1]) != width:
        raise InputError(f"it has {logged} numbers in an action, and the policy gives {width}")
    if isinstance(actions, Discrete):
        wrong, space = ~np.isin(data.actions, np.arange(actions.count)), f"0 to {actions.count - 1}, whole"
    else:
        low, high = np.array(actions.low), np.array(actions.high)
        slack = BOUND_SLACK * (high - low)
        wrong, space = (data.actions < low - slack) | (data.actions > high + slack), f"{low} to {high}"
    if wrong.any():
        check(wrong, f"the action {data.actions[wrong][0]:g} is outside the policy's space ({space})")
    return (
        replace(data, actions=data.actions[:, 0].astype(np.int64)) if isinstance(actions, Discrete) else data
    )
