"""Any supported log, as transitions that fit a policy."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from shiftlab.offline.spaces import ActionSpace
from shiftlab.offline.transitions import Array, Transitions
from shiftlab.pipeline.errors import InputError, about
from shiftlab.pipeline.readers import arrays, records, tables
from shiftlab.pipeline.readers.archives import reading
from shiftlab.pipeline.readers.columns import ReadOptions, check_size, plain
from shiftlab.pipeline.readers.episodes import Log, link
from shiftlab.pipeline.readers.hdf5 import read_hdf5
from shiftlab.pipeline.readers.minari import read_minari
from shiftlab.pipeline.readers.motion import whole
from shiftlab.pipeline.readers.rows import Rows, extremes
from shiftlab.pipeline.readers.text import OPENERS

Source = str | os.PathLike[str] | Mapping[str, Any] | pd.DataFrame | Transitions

BOUND_SLACK = 1e-4
"""The share of an action's range by which rounding may have moved it out."""
BINARY_SUFFIXES = (".h5", ".hdf5", ".npz", ".parquet")
RECORD_READERS = {
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], records.read_json),
    **dict.fromkeys([".arrow", ".feather"], records.read_arrow),
    ".parquet": records.read_parquet,
}
SCALING_BUFFERS = ({"observations", "dones", "timeouts"}, {"act", "rew"}, {"eps_id"})
"""Names that show SB3, Tianshou or RLlib, which keep continuous actions scaled to [−1, 1]."""


def source_name(source: Source) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "data"


def read_logs(sources: Sequence[Source], options: ReadOptions) -> list[tuple[str, Log]]:
    """Logs that are to be pooled, each with its name, and with its columns in the order of the first."""
    logs: list[tuple[str, Log]] = []
    for source in sources:
        log = read_log(source, options)
        for name, earlier in logs:
            with about(source_name(source)):
                log = _aligned(log, earlier, name)
        logs.append((source_name(source), log))
        check_size(sum(len(log.transitions) for _, log in logs))
    return logs


def _aligned(log: Log, model: Log, name: str) -> Log:
    for role in ("obs", "action"):
        own, wanted = ([plain(each) for each in one.names[role]] for one in (log, model))
        if own == wanted or not set(own) & set(wanted):
            continue
        data = log.transitions
        width = (data.observations if role == "obs" else data.actions).shape[1]
        if set(own) != set(wanted) or len(own) != width:
            raise InputError(
                f"its {role} columns are {', '.join(own)}, and those of {name} are {', '.join(wanted)}"
            )
        order = list(map(own.index, wanted))
        note = f"its {role} columns were put in the order of {name}: {', '.join(model.names[role])}"
        log = replace(log, names={**log.names, role: model.names[role]}, notes=[*log.notes, note])
        if role == "action":
            log = replace(log, transitions=replace(data, actions=data.actions[:, order]))
        else:
            moved = {each: getattr(data, each)[:, order] for each in ("observations", "next_observations")}
            log = replace(log, transitions=replace(data, **moved), starts=log.starts[:, order])
    return log


def read_log(source: Source, options: ReadOptions) -> Log:
    if isinstance(source, str | os.PathLike):
        path = _located(Path(source).expanduser())
        with reading(path, "a supported log"):
            return _with_scale(link(_read_file(path, options), options), options)
    with about("data"):
        return _with_scale(link(_read_object(source, options.columns), options), options)


def _read_object(source: Any, given: Mapping[str, str]) -> Rows:
    if isinstance(source, pd.DataFrame):
        return tables.read_frame(source, given)
    if isinstance(source, Transitions):
        known = not np.isnan(source.log_probabilities).all()
        source = {name: each for name, each in vars(source).items() if known or name != "log_probabilities"}
    if not isinstance(source, Mapping):
        raise InputError(
            f"must be a path, a dict of arrays, a DataFrame or Transitions; got {type(source).__name__}"
        )
    return arrays.read_mapping(source, given)


def _located(path: Path) -> Path:
    """The path itself, or else the local Minari dataset with that id."""
    local = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser() / path
    return local if not path.exists() and local.is_dir() else path


def _suffix(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()


def _read_file(path: Path, options: ReadOptions) -> Rows:
    inside = [path.parent] if path.name in ("main_data.hdf5", "metadata.json") else [path / "data", path]
    for folder in inside:
        if (folder / "metadata.json").is_file():
            return read_minari(folder, options.columns)
    if path.is_dir():
        return _read_folder(path, options)
    with path.open("rb") as file:
        magic = file.read(6)
    if h5py.is_hdf5(path):
        return read_hdf5(path, options.columns)
    if magic.startswith(b"PK\x03\x04"):
        return arrays.read_npz(path, options)
    if magic.startswith(b"PAR1"):
        return records.read_parquet([path], options)
    if re.match(rb"\x80[\x02-\x05]|\x93NUMPY", magic):
        raise InputError(arrays.CONVERSION.format(str(path)))
    if path.suffix.lower() in BINARY_SUFFIXES:
        raise InputError(f"damaged, or not a {path.suffix} file")
    if reader := RECORD_READERS.get(".json" if magic.startswith(b'{"') else _suffix(path)):
        return reader([path], options)
    return tables.read_csv(path, options.columns)


def _read_folder(path: Path, options: ReadOptions) -> Rows:
    """One log in many files, as RLlib and imitation write it."""
    files = sorted(
        path.rglob("*.*"), key=lambda file: re.sub(r"\d+", lambda run: run[0].zfill(20), str(file))
    )
    for reader in (records.read_arrow, records.read_parquet, records.read_json):
        if found := [
            file for file in files if file.is_file() and RECORD_READERS.get(_suffix(file)) is reader
        ]:
            return reader(found, options)
    raise InputError("a folder must be a Minari dataset, or hold one log's JSON, Parquet or Arrow files")


def _with_scale(log: Log, options: ReadOptions) -> Log:
    """Whether continuous actions are the task's own, or scaled."""
    names, actions = {name for found in log.names.values() for name in found}, log.transitions.actions
    if options.logged_actions:
        return replace(log, actions=options.logged_actions)
    if not any(each <= names for each in SCALING_BUFFERS) or whole(actions):
        return log
    low, high = extremes(actions)
    if low.min() < -1 or high.max() > 1:
        return log
    if low.min() > -0.9 or high.max() < 0.9:
        return replace(log, actions=None)
    note = (
        "its actions fill [−1, 1], as this library scales them, and are mapped onto the policy's bounds; "
        "a function has none without --env"
    )
    return replace(log, actions="scaled", notes=[*log.notes, note])


def fitted(log: Log, size: int, actions: ActionSpace) -> Transitions:
    """The transitions with actions as the policy gives them, once they are shown to be its task's."""
    data, check = log.transitions, Rows({}, log.place).refuse
    if (logged := data.observations.shape[1]) != size:
        raise InputError(f"it has {logged} numbers in an observation, and the policy takes {size}")
    choices = getattr(actions, "nvec", ()) if data.actions.shape[1] > 1 else ()
    width = (len(choices) or 1) if actions.discrete else actions.size
    if (logged := data.actions.shape[1]) != width:
        raise InputError(f"it has {logged} numbers in an action, and the policy gives {width}")
    if actions.discrete:
        low, high = 0, np.array(choices or actions.size) - 1
        wrong, space = (data.actions % 1 != 0) | _outside(data.actions, low, high), f"0 to {high}, whole)"
        check(
            data.log_probabilities > 1e-4,
            "the action's probability is above 1; leave it out with --column ROLE=",
        )
    else:
        data, (lows, highs) = _in_task_units(log, actions), _bounds(actions)
        slack = BOUND_SLACK * (highs - lows)
        wrong = _outside(data.actions, lows - slack, highs + slack)
        space = f"{lows} to {highs}); if they were logged so, give --logged-actions scaled|unclipped"
    if wrong.any():
        check(wrong, f"the action {data.actions[wrong][0]:g} is outside the policy's space ({space}")
    taken = data.actions if actions.discrete else data.actions.clip(*_bounds(actions))
    return replace(data, actions=actions.conform(taken))


def _outside(actions: Array, low: Any, high: Any) -> Array:
    return np.asarray((actions < low) | (actions > high))


def _bounds(actions: Any) -> tuple[Array, Array]:
    return np.array(actions.low), np.array(actions.high)


def _in_task_units(log: Log, actions: Any) -> Transitions:
    data, (low, high) = log.transitions, _bounds(actions)
    if log.actions == "unclipped":
        return replace(data, actions=data.actions.clip(low, high))
    if log.actions == "raw" or not np.isfinite(high - low).all():
        return data
    if log.actions is None and ((low != -1) | (high != 1)).any():
        raise InputError(
            f"its actions lie in [−1, 1], as this library scales them, and the policy's in {low} to {high}; "
            "say which they are with --logged-actions scaled|raw"
        )
    half = (high - low) / 2
    # A density thins as its range widens.
    logs = data.log_probabilities - np.log(half[half > 0]).sum()
    return replace(data, actions=low + (data.actions.clip(-1, 1) + 1) * half, log_probabilities=logs)
