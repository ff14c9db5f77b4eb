"""What a user's code depends on: its files, what they import, and what they read as they run."""

import ast
import hashlib
import importlib.util
import inspect
import json
import os
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from shiftlab.pipeline.store.artifacts import digest_of

TRUSTED = {"shiftlab", "gymnasium", "mujoco", "numpy", "pandas", "scipy", "stable_baselines3", "torch"}
"""Covered by the versions of the stages and the simulator."""
SYSTEM = (sysconfig.get_path("stdlib") + os.sep, "/proc/", "/sys/", "/dev/", "<")

_sources: dict[str, set[Path]] = {}
"""The files behind each fingerprint."""
_reads: dict[Path, dict[Path, str | None]] = defaultdict(dict)
"""What each source file has read in this process, as it then was."""


class UnknowableError(Exception):
    """Something decides a result, and has no content that could go in a key."""


class Source(NamedTuple):
    digest: bytes
    imported: frozenset[Path] = frozenset()
    variables: frozenset[str] = frozenset()
    imports_by_name: bool = False


def fingerprint(modules: Iterable[ModuleType]) -> str | None:
    """A digest of the modules and all that they import, or None if all are trusted."""
    waiting = [file for module in modules for file in _files_of(module)]
    files: set[Path] = set()
    while waiting:
        if (file := waiting.pop()) not in files:
            files.add(file)
            waiting += scan(file).imported
    if not files:
        return None
    variables = {name for file in files for name in scan(file).variables if name in os.environ}
    parts = [scan(file).digest for file in files] + [os.fsencode(f"{n}={os.environ[n]}") for n in variables]
    digest = hashlib.sha256(b"".join(sorted(parts))).hexdigest()
    _sources[digest] = files
    return digest


def reads_behind(settings: Mapping[str, Any]) -> dict[str, str | None]:
    """The other files that the code fingerprinted in `settings` has read so far, with their digests."""
    text = json.dumps(settings)
    sources = {file for digest, files in _sources.items() if digest in text for file in files}
    reads = {path: digest for file in sources for path, digest in _reads.get(file, {}).items()}
    if any(scan(file).imports_by_name for file in sources):
        # Another plug-in may have been first to import the module, so all that were loaded count.
        loaded = (inspect.getattr_static(each, "__file__", None) for each in list(sys.modules.values()))
        for file in (Path(each) for each in loaded if isinstance(each, str) and _is_users(each)):
            if not _is_ours(file):
                reads |= {file: digest_of(file)} | _reads.get(file, {})
    return {
        # Relative where it can be, so that a project can move with its store.
        str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path): digest
        for path, digest in reads.items()
        if not (path in sources and digest == scan(path).digest.hex()) and (digest is None or path.exists())
    }


def describe(value: Any, modules: set[ModuleType]) -> Any:
    """`value` as JSON, with the content of any file that it names. Its code is added to `modules`."""
    match value:
        case None | bool() | int() | float():
            return value
        case str() | Path():
            digest = digest_of(Path(os.path.expanduser(value)))  # noqa: PTH111 (it never raises)
            return [str(value), digest] if digest else str(value)
        case bytes() | np.ndarray() | np.generic() if np.asarray(value).dtype != object:
            array = np.asarray(value)
            return [str(array.dtype), array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
        case dict():
            return {str(key): describe(each, modules) for key, each in value.items()}
        case list() | tuple():
            return [describe(each, modules) for each in value]
        case set() | frozenset():
            return sorted((describe(each, modules) for each in value), key=repr)
        case ModuleType():
            modules.add(value)
            return value.__name__
    if not (inspect.isclass(value) or inspect.isfunction(value)):
        try:
            parts = value.__reduce_ex__(4)
            return describe([list(each) if isinstance(each, Iterator) else each for each in parts], modules)
        except (TypeError, RecursionError) as error:
            raise UnknowableError(f"a {type(value).__name__}") from error
    if value.__module__ not in sys.modules:
        raise UnknowableError(f"{value.__qualname__}, which has no module")
    modules.add(sys.modules[value.__module__])
    if inspect.isclass(value):
        return value.__qualname__
    held = [cell.cell_contents for cell in value.__closure__ or () if cell.cell_contents is not value]
    line = value.__code__.co_firstlineno
    return [value.__qualname__, line, describe([held, value.__defaults__, value.__kwdefaults__], modules)]


@cache
def watch_reads() -> None:
    """From now on, note each file that a user's code opens. An audit hook cannot be taken off again."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND):
            with suppress(OSError, TypeError, ValueError):
                _note(os.fsdecode(arguments[0]), sys._getframe().f_back)

    sys.addaudithook(hook)


def _note(name: str, frame: FrameType | None) -> None:
    readers: list[str] = []
    while frame and not str(frame.f_globals.get("__name__")).startswith("shiftlab."):
        readers += filter(_is_users, [frame.f_code.co_filename])
        frame = frame.f_back
    path = Path(importlib.util.source_from_cache(name) if name.endswith(".pyc") else name)
    if readers and _is_users(str(path := path.absolute())) and not _is_ours(path):
        for reader in readers:
            _reads[Path(reader)].setdefault(path, digest_of(path))


@cache
def scan(file: Path) -> Source:
    """Once a process, as an edit made after a module has run must not be taken for what ran."""
    content = file.read_bytes()
    digest = hashlib.sha256(content).digest()
    if file.suffix != ".py" or not _is_users(str(file)):
        return Source(digest)
    imported: set[Path] = set()
    words: set[str] = set()
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(content)):
            match node:
                case ast.Import(names):
                    imported.update(found for each in names for found in _find(each.name))
                case ast.ImportFrom(module, names, level):
                    within = [file.parents[level - 1]] if level else None
                    for each in names:
                        imported.update(_find(".".join(filter(None, [module, each.name])), within))
                case ast.Name(word) | ast.Attribute(_, word) | ast.alias(word) | ast.Constant(str(word)):
                    words.add(word)
    variables = frozenset(words if words & {"environ", "getenv"} else ())
    return Source(digest, frozenset(imported), variables, bool(words & {"import_module", "__import__"}))


def _files_of(module: ModuleType) -> list[Path]:
    if module.__name__.partition(".")[0] in TRUSTED | sys.stdlib_module_names - {"__main__"}:
        return []
    if not Path(file := getattr(module, "__file__", None) or "").is_file():
        raise UnknowableError(f"{module.__name__}, which has no file")
    return [Path(file), *_find(module.__name__)]


def _find(name: str, folders: list[Path] | None = None) -> list[Path]:
    """The files that importing `name` runs, found without running any. An installed package counts whole."""
    parts, found = name.split("."), []
    if folders is None:
        try:
            skipped = (top := parts.pop(0)) in TRUSTED or top in sys.stdlib_module_names
            spec = None if skipped else importlib.util.find_spec(top)
        except ValueError:
            spec = None
        if spec is None:
            return []
        found = [Path(spec.origin)] if spec.origin else []
        folders = list(map(Path, spec.submodule_search_locations or ()))
        found += [file for each in folders if not _is_users(str(each)) for file in each.rglob("*.py")]
    for part in parts:
        folders = [folder / part for folder in folders]
        found += [file for each in folders for file in (each / "__init__.py", each.with_suffix(".py"))]
    return [file for file in found if file.is_file()]


def _is_users(path: str) -> bool:
    return not (path.startswith(SYSTEM) or "site-packages" in path or "dist-packages" in path)


def _is_ours(path: Path) -> bool:
    """An editable install keeps shiftlab outside site-packages."""
    root = Path(__file__).parents[2]
    return any(path.is_relative_to(root / each) for each in ("features", "offline", "pipeline", "reports"))
