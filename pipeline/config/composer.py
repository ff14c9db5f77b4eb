"""Hydra with shiftlab's folders on its search path, and its configs as checked settings."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra
import yaml
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from shiftlab.pipeline.config.methods import files_of
from shiftlab.pipeline.config.plugins import allow_local_imports
from shiftlab.pipeline.config.settings import PARAMETERS, Config, parse
from shiftlab.pipeline.errors import InputError

PACKAGE, VERSION = "shiftlab.conf", "1.3"


class UsersFolder(SearchPathPlugin):
    """Hydra's own `--config-dir` comes last, where a shipped file would hide the user's of that name."""

    path: Path | None = None

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.path:
            search_path.prepend("user", f"file://{self.path}", SearchPathQuery("main"))


class Composer:
    def __init__(self, folder: Path | None = None, name: str | None = None) -> None:
        if folder and not folder.is_dir():
            raise InputError(f"--config-dir: {folder} is not a folder")
        self.folder, self.name = folder and folder.absolute(), name or "config"
        Plugins.instance().register(UsersFolder)
        UsersFolder.path = self.folder
        # With `GlobalHydra` cleared, as this may happen in the middle of a sweep.
        running, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
        with hydra.initialize_config_module(PACKAGE, "shiftlab", VERSION):
            self.loader = GlobalHydra.instance().config_loader()
        GlobalHydra.instance().hydra = running
        self.options = cache(self.loader.get_group_options)

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        """With its `hydra` node. A swept key keeps its default."""
        with in_one_line():
            composed = self.loader.load_configuration(self.name, list(overrides), RunMode.MULTIRUN, False)
        if "mixtures" not in composed:
            raise InputError(
                f"{self.name}: a main config of your own needs `defaults: [config, _self_]`, "
                "and so a name other than config"
            )
        if "experiment" in composed:
            raise InputError("experiment: its file must begin with the line `# @package _global_`")
        HydraConfig.instance().set_config(composed)
        return composed

    def settings(self, composed: DictConfig) -> Config:
        HydraConfig.instance().set_config(composed)
        with in_one_line():
            composed = _with_collectors(composed)
            keys = [str(key) for key in composed if key != "hydra"]
            values: Any = OmegaConf.to_container(OmegaConf.masked_copy(composed, keys), resolve=True)
        if isinstance(values.get("env"), dict):
            values["env"].setdefault("name", composed.hydra.runtime.choices["env"])
        values.setdefault("profile", composed.hydra.runtime.choices["profile"])
        for group in ("features", "estimators", "collectors"):
            values[group] = self._methods(group, values.get(group, {}))
        return parse(Config, values)

    def main(self, arguments: Sequence[str], task: Callable[[], None] = lambda: None) -> None:
        """Hydra's own command line, with its errors raised."""
        UsersFolder.path = self.folder
        allow_local_imports()
        with (
            patch.object(sys, "argv", ["shiftlab", *arguments]),
            patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
            # Hydra 1.3 gives one flag a help text that is no string, which Python 3.14 refuses.
            patch.object(argparse.ArgumentParser, "_check_help"),
            in_one_line(),
        ):
            hydra.main(f"pkg://{PACKAGE}", self.name, VERSION)(lambda _: task())()

    def _methods(self, group: str, entries: dict[str, Any]) -> dict[str, Any]:
        methods, options = {}, self.options(group)
        for name, entry in entries.items():
            if not isinstance(entry, dict) or ("function" not in entry and name not in options):
                raise InputError(
                    f"{group}.{name}: must hold a `function` key, or be one of {', '.join(options)}"
                )
            # A profile may size a method that this run does not select.
            if function := entry.pop("function", None):
                if function in PARAMETERS:
                    entry = asdict(parse(PARAMETERS[function], entry, f"{group}.{name}."))
                methods[name] = {"function": function, "parameters": entry}
        if not methods and group != "collectors":
            raise InputError(f"{group}: needs at least one of {', '.join(options)}")
        return methods


@contextmanager
def in_one_line() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        cause = f": {error.__cause__}" if error.__cause__ else ""
        raise InputError(re.sub(r"\s+", " ", f"{error}{cause}").replace("++", "")) from error


def written(node: DictConfig) -> Any:
    """With its interpolations as they were written."""
    return OmegaConf.to_container(node, resolve=False)


def users_folders(composed: DictConfig) -> list[Path]:
    return [Path(each.path) for each in composed.hydra.runtime.config_sources if each.schema == "file"]


def _with_collectors(composed: DictConfig) -> DictConfig:
    """A mixture that names a collector selects its file."""
    mixtures = composed.mixtures if OmegaConf.is_list(composed.mixtures) else [composed.mixtures]
    # Learned feature maps take random rows, whatever the mixtures.
    named = {"random", *(name for mixture in mixtures if OmegaConf.is_dict(mixture) for name in mixture)}
    files = files_of("collectors", users_folders(composed))
    found = [OmegaConf.load(file) for name, file in files.items() if name in named]
    with open_dict(composed):
        composed.collectors = OmegaConf.merge({}, *found, composed.get("collectors", {}))
    return composed
