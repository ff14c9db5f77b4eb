"""The target and its weaker policies, chosen among the checkpoints."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from shiftlab.offline.policies import Uniform
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.config.settings import Config
from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.simulators.values import Rollouts
from shiftlab.pipeline.store.artifacts import Artifact, Content, write_json
from shiftlab.pipeline.targets import ABOUT

PICKED = "picked.json"

log = logging.getLogger(__name__)


def policies(job: Job, checkpoints: Artifact) -> Artifact:
    """`target.safetensors`, `weaker_<i>.safetensors`, and their steps and values in `picked.json`."""
    pick = job.config.pick
    # A DQN's last checkpoint has often collapsed.
    take_best = job.task.facts.actions.discrete and not job.config.env.checkpoint

    def build(folder: Path) -> None:
        names = sorted(checkpoints.files)
        log.info("pick: playing %d checkpoints", len(names))
        rollouts = Rollouts(job.task, pick.episodes, job.stream("pick"), pick.gamma, pick.tolerance)
        floor = rollouts.starts(
            Uniform(job.task.facts.actions).drawing(job.stream("pick actions"))
        ).values.mean()
        values = np.array(
            [rollouts.starts(job.actor(checkpoints.file(name))).values.mean() for name in names]
        )
        chosen = choose(values, floor, pick.fractions, take_best)
        picked = {"random": {"value": floor}}
        for role, index in zip(["target", *job.config.weaker_names], chosen, strict=True):
            shutil.copyfile(checkpoints.path / names[index], folder / f"{role}.safetensors")
            picked[role] = {"step": int(Path(names[index]).stem), "value": values[index]}
        write_json(folder / PICKED, picked)

    settings = {**job.simulation, **asdict(pick), "take_best": take_best}
    return job.get(job.recipe("pick", 1, "", settings, {"checkpoints": checkpoints}), build)


def adopted(job: Job, source: Path) -> Artifact:
    """The same from a ready-made target, with its `about.json`."""
    names = [*policy_files(job.config), PICKED, ABOUT]

    def build(folder: Path) -> None:
        for name in names:
            shutil.copyfile(source / name, folder / name)

    inputs = {name: Content.of_file(source / name) for name in names}
    return job.get(job.recipe("pick", 1, "adopted", {}, inputs), build)


def policy_files(config: Config) -> list[str]:
    return [f"{role}.safetensors" for role in ("target", *config.weaker_names)]


def choose(values: Array, floor: float, fractions: Sequence[float], take_best: bool) -> list[int]:
    """The target's index, then those nearest to `fractions` of the way up to it, best first."""
    target = int(np.flatnonzero(values == values.max())[-1]) if take_best else len(values) - 1
    others = np.delete(np.arange(len(values)), target)
    wanted = floor + np.array(fractions) * (values[target] - floor)
    weaker = others[linear_sum_assignment(np.abs(wanted[:, None] - values[others]))[1]]
    return [target, *weaker[np.argsort(-values[weaker], kind="stable")].tolist()]
