"""A job's target or data in the form that other tools read."""

import glob
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import gymnasium as gym
import minari
import numpy as np
import torch
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from stable_baselines3 import DQN, TD3
from torch import Tensor

from shiftlab.offline import Transitions
from shiftlab.pipeline import targets
from shiftlab.pipeline.config.settings import PATH_KEYS, Config, key_of
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.experiment.checks import check, check_machine
from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.experiment.pick import PICKED, policy_files
from shiftlab.pipeline.experiment.stages import Experiment
from shiftlab.pipeline.experiment.train import training_plan
from shiftlab.pipeline.folders import Output, claim, drafted
from shiftlab.pipeline.policies.saved import load_agent, save_agent
from shiftlab.pipeline.policies.spaces import MultiDiscrete
from shiftlab.pipeline.progress import logging_to
from shiftlab.pipeline.runs.run import installed_versions
from shiftlab.pipeline.simulators.flat import vectors
from shiftlab.pipeline.simulators.rollouts import mean_return
from shiftlab.pipeline.store.artifacts import Content, write_json
from shiftlab.pipeline.store.formats import Shards
from shiftlab.pipeline.threads import use_one_thread

FRESH_EPISODES = 20


def export(config: Config, what: str, destination: Path, dataset: str, overrides: Sequence[str]) -> None:
    """Write the job's `policy`, `data` or `targets`, building whatever the store lacks."""
    if what == "targets":
        if config.env.checkpoint:
            raise InputError("env.checkpoint: only trained targets are exported")
        config, destination = (
            replace(config, targets="train"),
            destination / config.env.name / str(config.seed),
        )
    _claim(destination)
    check_machine(config)
    check(config)
    use_one_thread()
    experiment = Experiment(Job(config))
    if what == "data" and dataset not in experiment.segments:
        raise InputError(f"--dataset: no mixture {dataset!r}; allowed: {', '.join(experiment.segments)}")
    with (
        logging_to(f"{config.env.name}/{config.seed}"),
        experiment.job.store.holding(),
        drafted(destination) as draft,
    ):
        if what == "policy":
            with draft.open("wb") as file:
                sb3_model(experiment).save(file)
        elif what == "targets":
            _write_targets(experiment, overrides, draft)
        else:
            _write_minari(experiment, dataset, draft, destination.name)
        # Training may have taken hours.
        _claim(destination)
    print(f"Wrote {destination}")


def _claim(destination: Path) -> None:
    """An export is the user's once it is written, so none replaces another."""
    if destination.exists():
        raise InputError(f"--to: {destination} exists already")
    claim(destination.parent, Output("export", (glob.escape(destination.name),)), "--to")


def _write_targets(experiment: Experiment, overrides: Sequence[str], folder: Path) -> None:
    """In float16. The rounded weights are the policies, so it is they that are measured."""
    job, returns = experiment.job, {}
    folder.mkdir()
    for name in policy_files(job.config):
        agent = load_agent(experiment.policies.path / name)
        kept = agent.critics[:1] if name == "target.safetensors" else ()
        save_agent(folder / name, replace(agent, critics=kept), torch.float16)
        returns[Path(name).stem] = mean_return(
            job.task, load_agent(folder / name), FRESH_EPISODES, job.stream("export")
        )
    shutil.copyfile(experiment.policies.path / PICKED, folder / PICKED)
    settings = [each for each in overrides if key_of(each) not in PATH_KEYS]
    plan = training_plan(job)
    about = {
        "format": targets.FORMAT,
        "made_for": targets.made_for(job.config),
        "command": shlex.join(["shiftlab", "export", "targets", "--to", "DIR", *settings]),
        "seed": job.config.seed,
        "steps": plan.algorithm.steps,
        "precision": plan.precision,
        "versions": installed_versions(),
        "episodes": FRESH_EPISODES,
        "returns": returns,
        "sha256": {file.name: Content.of_file(file).digest for file in sorted(folder.iterdir())},
    }
    write_json(folder / targets.ABOUT, about)


def _write_minari(experiment: Experiment, dataset: str, folder: Path, name: str) -> None:
    task = experiment.job.task
    folder.mkdir()
    spaces = vectors(task.facts.observation_size), task.make().action_space
    # Minari cannot measure a dataset whose path is relative.
    storage = MinariStorage.new(folder.resolve() / "data", *spaces, task.original().spec)
    name = re.sub(r"[^\w-]", "_", name)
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
    if isinstance(job.task.facts.actions, MultiDiscrete):
        raise InputError("env: SB3's DQN takes no multi-discrete actions; `export targets` keeps this policy")
    agent, env = load_agent(experiment.policy("target").path), job.task.original()
    hidden = tuple(len(bias) for _, bias in agent.actor.layers[:-1])
    arguments = replace(training_plan(job), device="cpu", hidden=hidden).sb3_arguments(env)
    kind = "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
    model = (DQN if agent.values_actions else TD3)(kind, env, **arguments)
    weights: dict[str, Tensor] = {}
    for lag in ("", "_target"):
        weights |= agent.actor.weights(f"q_net{lag}.q_net" if agent.values_actions else f"actor{lag}.mu")
        # A ready-made target keeps only its first critic, which then stands for both.
        for index, critic in enumerate((agent.critics * 2)[:2]):
            weights |= critic.weights(f"critic{lag}.qf{index}")
    model.policy.load_state_dict(weights)
    return model
