"""Any policy that a user can name or pass."""

import os
import re
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.config.plugins import allow_local_imports
from shiftlab.pipeline.errors import InputError, about
from shiftlab.pipeline.policies.candidates import Candidate
from shiftlab.pipeline.policies.live import from_object, owner
from shiftlab.pipeline.policies.normalization import read_normalizer
from shiftlab.pipeline.policies.onnx import read_onnx
from shiftlab.pipeline.policies.sb3 import check_unnormalized, read_policy

PICKLES = (".pt", ".pth", ".pkl", ".pickle", ".ckpt", ".d3", ".safetensors", ".cleanrl_model")


def names_of(sources: list[Any]) -> list[str]:
    """A file goes by its path. Anything else, and a repeated file, also has its place in the list."""
    paths = [os.fspath(each) if isinstance(each, str | os.PathLike) else None for each in sources]
    names = []
    for place, (source, path) in enumerate(zip(sources, paths, strict=True), 1):
        model = owner(source)[0]
        plain = path or getattr(model, "__name__", type(model).__name__)
        names.append(path if path and paths.count(path) == 1 else f"{plain} (policy {place})")
    return names


def load(source: Any, statistics: Any, stochastic: bool) -> Any:
    """What a path holds, so that a bad file is refused before the logs are read. Objects pass through."""
    if not isinstance(source, str | os.PathLike):
        return source
    if match := re.fullmatch(r"(.+\.py):([\w.]+)", os.fspath(source)):
        with about(match[0]):
            return _defined_in(Path(match[1]).expanduser(), match[2])
    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    if suffix == ".py":
        raise InputError(f"{path}: name its function too, as {path}:NAME")
    if suffix in PICKLES:
        raise InputError(
            f"{path}: a {suffix} file cannot act without code, and none is run from a checkpoint. "
            "Load it in a function of observations, and give that as FILE.py:FUNCTION"
        )
    if suffix == ".onnx":
        return read_onnx(path)
    # SB3 adds the suffix when it saves and loads.
    if not path.is_file() and Path(f"{path}.zip").is_file():
        path = Path(f"{path}.zip")
    agent = read_policy(path, stochastic=stochastic)
    unchecked = None if statistics else partial(check_unnormalized, path, option="--normalization ")
    return Candidate(
        agent, agent.observation_size, agent.actions, encoding=agent.encoding, unchecked=unchecked
    )


def candidate(loaded: Any, statistics: Any, stochastic: bool, probe: Array) -> Candidate:
    """From what `load` gave. `probe` holds logged observations."""
    if not isinstance(loaded, Candidate):
        loaded = from_object(loaded, probe, stochastic, normalized=bool(statistics))
    found: Candidate = loaded
    if statistics in (None, "none"):
        return found
    return found.normalized(read_normalizer(Path(statistics).expanduser(), found.size or probe.shape[1]))


def _defined_in(path: Path, name: str) -> Any:
    if not path.is_file():
        raise InputError("no such file")
    try:
        with _importing_from(path.parent.absolute()):
            # Run afresh each time: an import would keep serving a file that has since been edited.
            defined = SimpleNamespace(runpy.run_path(str(path)))
    except (Exception, SystemExit) as error:
        raise InputError(" ".join(f"the file raises {type(error).__name__}: {error}".split())) from error
    try:
        return attrgetter(name)(defined)
    except AttributeError:
        raise InputError(f"the file defines no {name}") from None


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """The folder's own modules are then forgotten, as the next policy's folder may hold their namesakes."""
    known = set(sys.modules)
    allow_local_imports(folder)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for name in sys.modules.keys() - known:
            own, file = folder / name.partition(".")[0], getattr(sys.modules[name], "__file__", None)
            if Path(str(file)).with_suffix("").is_relative_to(own) if file else own.is_dir():
                del sys.modules[name]
