"""A job's target or data in the form that other tools read."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium as gym
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from stable_baselines3 import DQN, TD3
from torch import Tensor

from shiftlab.offline import Transitions
from shiftlab.pipeline.checks import check
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.experiment import Experiment
from shiftlab.pipeline.formats import Shards, load_agent
from shiftlab.pipeline.progress import logging_to
from shiftlab.pipeline.settings import Config
from shiftlab.pipeline.stages.job import Job
from shiftlab.pipeline.stages.train import training_plan
from shiftlab.pipeline.threads import use_one_thread


def export(config: Config, destination: Path, dataset: str | None) -> None:
    """Write a mixture's rows, or else the target, building whatever the store lacks."""
    if destination.exists():
        raise InputError(f"--to: {destination} exists already")
    check(config)
    use_one_thread()
    experiment = Experiment(Job(config))
    if dataset is not None and dataset not in experiment.segments:
        raise InputError(f"--dataset: no mixture {dataset!r}; allowed: {', '.join(experiment.segments)}")
    destination.parent.mkdir(parents=True, exist_ok=True)
    with logging_to(f"{config.env.name}/{config.seed}"), TemporaryDirectory(dir=destination.parent) as folder:
        draft = Path(folder, destination.name)
        if dataset is None:
            with draft.open("wb") as file:
                sb3_model(experiment).save(file)
        else:
            _write_minari(experiment, dataset, draft)
        draft.rename(destination)
    print(f"Wrote {destination}")


def _write_minari(experiment: Experiment, dataset: str, folder: Path) -> None:
    env = experiment.job.task.make()
    size = experiment.job.task.facts.observation_size
    folder.mkdir()
    space = gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)
    # Minari cannot measure a dataset whose path is relative.
    storage = MinariStorage.new(folder.resolve() / "data", space, env.action_space, env.spec)
    name = re.sub(r"[^\w-]", "_", folder.name)
    identifier = name if re.search(r"-v\d+$", name) else f"{name}-v0"
    storage.update_metadata(
        {
            "dataset_id": identifier,
            "minari_version": minari.__version__,
            "algorithm_name": f"shiftlab {dataset}",
        }
    )
    for shard in Shards([experiment.rows(segment).path for segment in experiment.segments[dataset]]):
        edges = [*np.flatnonzero(shard.starts), len(shard)]
        storage.update_episodes(_episode(shard[first:stop]) for first, stop in pairwise(edges))


def _episode(rows: Transitions) -> EpisodeBuffer:
    columns: dict[str, Any] = {
        "observations": np.concatenate([rows.observations, rows.next_observations[-1:]]),
        "actions": rows.actions,
        "rewards": rows.rewards,
        "terminations": rows.terminated,
        "truncations": (np.arange(len(rows)) == len(rows) - 1) & ~rows.terminated,
    }
    return EpisodeBuffer(**columns)


def sb3_model(experiment: Experiment) -> DQN | TD3:
    """A stock model that holds the target's weights."""
    job = experiment.job
    if job.config.env.checkpoint:
        raise InputError(f"env.checkpoint: the target is already a zip, {job.config.env.checkpoint}")
    agent, env = load_agent(experiment.policy("target").path), job.task.make()
    arguments = replace(training_plan(job), device="cpu").sb3_arguments(env)
    model = (DQN if agent.values_actions else TD3)("MlpPolicy", env, **arguments)
    weights: dict[str, Tensor] = {}
    for lag in ("", "_target"):
        weights |= agent.actor.weights(f"q_net{lag}.q_net" if agent.values_actions else f"actor{lag}.mu")
        for index, critic in enumerate(agent.critics):
            weights |= critic.weights(f"critic{lag}.qf{index}")
    model.policy.load_state_dict(weights)
    return model
