"""Ready-made targets: a folder `<env>/<seed>/` holds one with its weaker policies, and how it was made."""

import json
from pathlib import Path
from typing import Any

from shiftlab.pipeline.config.settings import Config
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.store.artifacts import Content

FORMAT = 1
ABOUT = "about.json"
SHIPPED = Path(__file__).parent


def made_for(config: Config) -> dict[str, Any]:
    """The settings that a ready-made target must share with a job."""
    env, pick = config.env, config.pick
    return {"id": env.id, "kwargs": env.kwargs, "max_steps": env.max_steps, "fractions": list(pick.fractions)}


def chosen(config: Config) -> Path | None:
    """Seed s takes target s mod k. A task for which none is shipped trains its own."""
    if config.targets == "train" or config.env.checkpoint:
        return None
    root = SHIPPED if config.targets == "shipped" else config.targets
    found = {
        file.parent: _about(file.parent)["made_for"]
        for file in (root / config.env.name).glob(f"[!.]*/{ABOUT}")
    }
    wanted = made_for(config)
    if fitting := [folder for folder in found if found[folder] == wanted]:
        return sorted(fitting, key=lambda each: (len(each.name), each))[config.seed % len(fitting)]
    if config.targets == "shipped":
        return None
    others = [
        f" with {key} {value}"
        for made in found.values()
        for key, value in wanted.items()
        if made.get(key) != value
    ]
    raise InputError(
        f"targets: {root / config.env.name} holds no target{''.join(others[:1])}; "
        "allowed: train, shipped, or a folder from `shiftlab export targets`"
    )


def check_whole(folder: Path) -> None:
    for name, digest in _about(folder)["sha256"].items():
        if Content.of_file(folder / name).digest != digest:
            raise InputError(f"targets: {folder / name} has changed since it was exported")


def _about(folder: Path) -> dict[str, Any]:
    try:
        about = json.loads((folder / ABOUT).read_bytes())
        if (version := about["format"]) <= FORMAT:
            return {name: dict(about[name]) for name in ("made_for", "sha256")}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"targets: {folder / ABOUT} is damaged ({error!r})") from error
    raise InputError(f"targets: {folder} has target format {version}; this shiftlab reads {FORMAT}")
