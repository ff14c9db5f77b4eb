"""A whole job's results, so that a rerun need not import torch or a simulator to find them.

They stand only for a job that runs none of the user's code or files, under exactly the code that made
them, and while every artifact behind them is whole.
"""

import os
import platform
import sys
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path

from shiftlab.pipeline.config.settings import Config
from shiftlab.pipeline.store.artifacts import Content, digest, write_json
from shiftlab.pipeline.store.build import Recipe, Store, opened
from shiftlab.reports import records

USED = "used.json"


def remember(config: Config, record: records.Record, used: Mapping[Path, str]) -> None:
    def build(folder: Path) -> None:
        records.write(folder, record)
        write_json(folder / USED, {path.relative_to(config.store).as_posix(): used[path] for path in used})

    if os.access(config.store, os.W_OK):
        Store(config.store).get(_recipe(config, record.versions), build)


def recall(config: Config, versions: Mapping[str, str]) -> tuple[records.Outcome, int] | None:
    """With the number of artifacts behind it."""
    if not (whole := opened(Store(config.store).path(_recipe(config, versions)))) or _registered_anew(config):
        return None
    used = whole.read_json(USED)
    if any(getattr(opened(config.store / name), "digest", None) != each for name, each in used.items()):
        return None
    outcome = records.read(whole.path).outcome
    return (outcome, len(used)) if outcome else None


def _registered_anew(config: Config) -> bool:
    if "gymnasium" not in sys.modules:
        return False
    from shiftlab.pipeline.simulators.identity import is_stock

    return not is_stock(config.env.id)


def _recipe(config: Config, versions: Mapping[str, str]) -> Recipe:
    # `auto` may mean another device on another machine.
    machine = [platform.node(), os.environ.get("CUDA_VISIBLE_DEVICES")]
    settings = config.resolved() | {
        "store": None,
        "out": None,
        "until": config.until in ("estimate", "report"),
    }
    settings |= {"versions": versions, "machine": machine, "code": _code()}
    return Recipe("job", 1, f"{config.env.name}-{config.seed}", settings, {})


@cache
def _code() -> str:
    roots = [Path(str(files(f"shiftlab.{name}"))) for name in ("features", "offline", "pipeline")]
    found = [file for root in roots for kind in ("*.py", "*.json") for file in sorted(root.rglob(kind))]
    return digest([Content.of_file(file).digest for file in [*found, Path(records.__file__)]])
