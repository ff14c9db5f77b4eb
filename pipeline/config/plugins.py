"""Functions named in a config: loading them, calling them, and noticing edits to their code."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from shiftlab.pipeline.config.provenance import describe, fingerprint, watch_reads
from shiftlab.pipeline.config.settings import Method
from shiftlab.pipeline.errors import InputError

FEATURE_ARGUMENTS = ("data", "mixed_data", "policy", "actions", "gamma", "seed")


def allow_local_imports(folder: Path = Path()) -> None:
    if (entry := str(folder.absolute())) not in sys.path:
        sys.path.append(entry)


def load(function: str) -> Callable[..., Any]:
    """The callable named by `module:name` or `file.py:name`."""
    return _load(function, Path.cwd())[0]


@cache
def _load(function: str, folder: Path) -> tuple[Callable[..., Any], str | None]:
    """With the fingerprint of the module that names it, which covers partials, closures and instances."""
    where, _, name = function.rpartition(":")
    if not where:
        raise InputError(f"must be module:name or file.py:name; got {function!r}")
    allow_local_imports(folder)
    if not where.startswith("shiftlab."):
        watch_reads()
    try:
        module = _import_file(Path(where)) if where.endswith(".py") else importlib.import_module(where)
        loaded: Callable[..., Any] = getattr(module, name)
        inspect.signature(loaded)
        return loaded, fingerprint([module])
    except Exception as error:
        raise InputError(f"cannot load {function}: {type(error).__name__}: {error}") from error


def _import_file(path: Path) -> ModuleType:
    path = path.expanduser().absolute()
    allow_local_imports(path.parent)
    # The user's file may be called `features.py` or `random.py`.
    name = f"_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        # Cached bytecode would miss an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return sys.modules[name]


def wanted(method: Method, offered: Collection[str]) -> list[str]:
    """Those of the `offered` arguments that the method's function names."""
    return [name for name in inspect.signature(load(method.function)).parameters if name in offered]


def check(method: Method, offered: Collection[str]) -> None:
    signature = inspect.signature(load(method.function))
    own = [name for name in signature.parameters if name not in offered]
    if taken := sorted(set(method.parameters) & set(offered)):
        raise InputError(
            f"{taken[0]} is supplied by shiftlab; its own parameters: {', '.join(own) or 'none'}"
        )
    try:
        signature.bind(**dict.fromkeys(wanted(method, offered)), **method.parameters)
    except TypeError as error:
        raise InputError(
            f"{error}; its own parameters: {', '.join(own) or 'none'}; "
            f"supplied on request: {', '.join(offered)}"
        ) from None


def identity(method: Method) -> dict[str, Any]:
    """What the method's results depend on: its code and parameters, and not where its file lies."""
    code = _load(method.function, Path.cwd())[1]
    parameters = describe(method.parameters, set()) if code else method.parameters
    return {"function": method.function.rpartition(":")[2], "code": code, "parameters": parameters}


def call(method: Method, offered: Mapping[str, Callable[[], Any]]) -> Any:
    """Call the function with its parameters, making only those `offered` arguments that it names."""
    arguments = {name: offered[name]() for name in wanted(method, offered)}
    return load(method.function)(**arguments, **method.parameters)
