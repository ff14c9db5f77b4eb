"""The members of an SB3 zip, and the arrays inside pickles, read as data only."""

import base64
import io
import json
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError

MAX_POLICY_BYTES = 2**30


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Whatever a parser raises on a damaged file becomes one line that names the file."""
    try:
        if not path.exists():
            raise InputError("no such file")
        if path.is_file() and path.stat().st_size == 0:
            raise InputError("the file is empty")
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise InputError(f"{path}: cut off, damaged or not {kind} ({cause})") from error


def open_zip(file: Path | IO[bytes], limit: int) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(file)
    if (size := sum(member.file_size for member in archive.infolist())) > limit:
        archive.close()
        raise InputError(f"it unzips to {size / 2**30:.1f} GiB; the limit is {limit / 2**30:g} GiB")
    return archive


def sb3_member(path: Path, name: str) -> bytes:
    with open_zip(path, MAX_POLICY_BYTES) as archive:
        if not {"data", "policy.pth"} <= set(archive.namelist()):
            raise InputError("not a Stable-Baselines3 zip: it lacks `data` or `policy.pth`")
        return archive.read(name)


def sb3_data(path: Path) -> dict[str, Any]:
    return dict(json.loads(sb3_member(path, "data")))


class Inert:
    """Stands in for every class and function that a pickle names, and only records their inputs."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def array(self) -> Array:
        """The float array that this stands for, in either of NumPy's two pickled forms."""
        if self.state is None:
            raw, dtype, shape, _ = self.arguments
        else:
            _, shape, dtype, _, raw = self.state
        kind = {"f2": np.float16, "f4": np.float32, "f8": np.float64}.get(dtype.arguments[0], np.int64)
        return np.frombuffer(raw, kind).reshape(shape)


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # A class of its own each time, as a pickle can set attributes on what it is given.
        return type("Inert", (Inert,), {})


def unpickle_inert(data: bytes) -> Any:
    return _InertUnpickler(io.BytesIO(data)).load()


def sb3_array(entry: Any) -> Array | None:
    """An array in a zip's `data`, unless it is absent or blank."""
    pickled = entry.get(":serialized:") if isinstance(entry, dict) else None
    return unpickle_inert(base64.b64decode(pickled)).array() if pickled else None
