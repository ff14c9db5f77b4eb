"""The YAML file that names a feature map, an estimator or a collector."""

from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from shiftlab.offline.estimators import Estimator
from shiftlab.pipeline.config import plugins
from shiftlab.pipeline.config.settings import Method

SHIPPED = Path(str(files("shiftlab.conf")))


def files_of(group: str, folders: Iterable[Path] = ()) -> dict[str, Path]:
    """By name. A file in one of the user's `folders` stands before a shipped one."""
    return {
        file.stem: file for folder in (SHIPPED, *folders) for file in sorted((folder / group).glob("*.yaml"))
    }


def estimator_of(method: Method) -> Estimator:
    return Estimator(plugins.load(method.function), method.parameters)
