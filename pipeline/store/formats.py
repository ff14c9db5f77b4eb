"""Transitions and arrays as safetensors files."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from safetensors import safe_open
from safetensors.numpy import load_file, save

from shiftlab.offline import Moments, Transitions
from shiftlab.offline.transitions import Array, share_states
from shiftlab.pipeline.store.artifacts import MANIFEST

SYMMETRIC = ("phi_phi", "next_next")


def save_arrays(path: Path, arrays: Mapping[str, Any], notes: Any = None) -> None:
    """`notes` are any JSON. They go under one key, as the order of several would vary."""
    tensors = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    path.write_bytes(save(tensors, {"notes": json.dumps(notes)}))


def load_arrays(path: Path) -> dict[str, Array]:
    return dict(_unpacked(*each) if each[0].startswith("[") else each for each in load_file(path).items())


def _packed(name: str, array: Array) -> tuple[str, Array]:
    """Compressed without loss, under a name that says what it was.

    Every number's first byte comes first, then the second, and so on: exponents repeat, and digits do not.
    """
    planes = np.ascontiguousarray(array).reshape(-1, 1).view(np.uint8).T.tobytes()
    layout = json.dumps([name, array.dtype.str, array.shape])
    return layout, np.frombuffer(pa.compress(planes, "zstd"), np.uint8)


def _unpacked(layout: str, packed: Array) -> tuple[str, Array]:
    name, dtype, shape = json.loads(layout)
    array = np.empty(shape, dtype)
    planes = np.frombuffer(pa.decompress(packed, array.nbytes, "zstd"), np.uint8)
    np.stack(list(planes.reshape(array.itemsize, -1)), axis=1, out=array.reshape(-1, 1).view(np.uint8))
    return name, array


def load_notes(path: Path) -> Any:
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["notes"])


def load_fields(path: Path) -> dict[str, Any]:
    """The arguments of a dataclass that was saved as `vars(instance)`."""
    return {name: array if array.ndim else array.item() for name, array in load_arrays(path).items()}


def save_folds(path: Path, folds: Sequence[Moments], mismatch: float = 0) -> None:
    """Matrices keep only their non-zero entries, and symmetric ones only their upper triangle."""
    arrays = {}
    for index, fold in enumerate(folds):
        for name, value in vars(fold).items():
            if np.ndim(value) == 2:
                kept = np.triu(value != 0) if name in SYMMETRIC else value != 0
                arrays[f"{index}.{name}.kept"], value = np.packbits(kept, axis=1), value[kept]
            arrays[f"{index}.{name}"] = value
    save_arrays(path, arrays, {"folds": len(folds), "mismatch": mismatch})


def load_folds(path: Path) -> list[Moments]:
    stored = load_fields(path)

    def field(index: int, name: str) -> Any:
        if (packed := stored.get(f"{index}.{name}.kept")) is None:
            return stored[f"{index}.{name}"]
        kept, matrix = (
            np.unpackbits(packed, axis=1, count=len(packed)).view(bool),
            np.zeros((len(packed),) * 2),
        )
        for side in (matrix, matrix.T) if name in SYMMETRIC else (matrix,):
            side[kept] = stored[f"{index}.{name}"]
        return matrix

    return [
        Moments(*(field(index, each.name) for each in fields(Moments)))
        for index in range(load_notes(path)["folds"])
    ]


def save_transitions(path: Path, data: Transitions) -> None:
    states, following = share_states(data.observations, data.next_observations)
    columns = {name: getattr(data, name) for name in ("actions", "rewards", "terminated")}
    columns |= {"episodes": data.episodes.astype(np.int32), "states": states, "following": following}
    save_arrays(path, dict(_packed(*each) for each in columns.items()))


def load_transitions(path: Path) -> Transitions:
    columns = load_arrays(path)
    states, following = columns.pop("states"), columns.pop("following")
    return Transitions(states[: len(following)], next_observations=states[following], **columns)


@dataclass(frozen=True)
class Shards:
    """Stored transitions, read a shard at a time and as often as needed. No two share an episode id."""

    folders: Sequence[Path]

    def __iter__(self) -> Iterator[Transitions]:
        episodes = 0
        for folder in self.folders:
            # By the manifest, so that a shard that has gone is an error and not fewer rows.
            names = json.loads((folder / MANIFEST).read_bytes())["files"]
            for name in sorted(name for name in names if name.endswith(".safetensors")):
                shard = load_transitions(folder / name)
                np.add(shard.episodes, episodes, out=shard.episodes)
                episodes = shard.episodes[-1] + 1
                yield shard

    def head(self, rows: int) -> Transitions:
        parts = []
        for shard in self:
            parts.append(shard[:rows])
            if (rows := rows - len(shard)) <= 0:
                break
        return Transitions.concatenate(parts)
