"""Ready-made targets: a folder `<env>/<seed>/` holds one with its weaker policies, and how it was made."""

import json
from pathlib import Path
from typing import Any

from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.settings import Config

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
    folders = [file.parent for file in (root / config.env.name).glob(f"[!.]*/{ABOUT}")]
    fitting = [folder for folder in folders if _made_for(folder) == made_for(config)]
    if fitting:
        return sorted(fitting, key=lambda each: (len(each.name), each))[config.seed % len(fitting)]
    if config.targets == "shipped":
        return None
    raise InputError(
        f"targets: {root / config.env.name} holds no target for this task and these pick.fractions; "
        "allowed: train, shipped, or a folder from `shiftlab export targets`"
    )


def _made_for(folder: Path) -> Any:
    try:
        about = json.loads((folder / ABOUT).read_bytes())
        version, settings = int(about["format"]), about["made_for"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"targets: {folder / ABOUT} is damaged ({error!r})") from error
    if version > FORMAT:
        raise InputError(f"targets: {folder} has target format {version}; this shiftlab reads {FORMAT}")
    return settings
