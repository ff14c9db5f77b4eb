"""The YAML file that names a feature map, an estimator or a collector."""

from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from shiftlab.offline.estimators import Estimator
from shiftlab.pipeline.config import plugins
from shiftlab.pipeline.config.settings import Method
from shiftlab.pipeline.errors import InputError

SHIPPED = Path(str(files("shiftlab.conf")))


def files_of(group: str, folders: Iterable[Path] = ()) -> dict[str, Path]:
    """By name. A file in one of the user's `folders` stands before a shipped one."""
    return {
        file.stem: file for folder in (SHIPPED, *folders) for file in sorted((folder / group).glob("*.yaml"))
    }


def default(key: str) -> Any:
    """A top-level key's value in the experiment's own config."""
    return yaml.safe_load((SHIPPED / "config.yaml").read_text(encoding="utf-8"))[key]


def named(group: str, name: str, folders: Iterable[Path] = ()) -> Method:
    """By its YAML file, or as `module:name` or `file.py:name`."""
    if ":" in name:
        return Method(name, {})
    if name not in (found := files_of(group, folders)):
        raise InputError(f"must be FILE.py:FUNCTION or one of {', '.join(found)}; got {name!r}")
    try:
        parameters = dict(yaml.safe_load(found[name].read_bytes())[name])
        return Method(parameters.pop("function"), parameters)
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{found[name]} must hold `{name}:`, and under it a `function` key") from error


def estimator_of(method: Method) -> Estimator:
    return Estimator(plugins.load(method.function), method.parameters)
