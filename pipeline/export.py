"""A job's target in the form that other tools read."""

from dataclasses import replace
from pathlib import Path

from stable_baselines3 import DQN, TD3
from torch import Tensor

from shiftlab.pipeline.checks import check
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.experiment import Experiment
from shiftlab.pipeline.formats import load_agent
from shiftlab.pipeline.progress import logging_to
from shiftlab.pipeline.settings import Config
from shiftlab.pipeline.stages.job import Job
from shiftlab.pipeline.stages.train import training_plan
from shiftlab.pipeline.threads import use_one_thread


def export(what: str, config: Config, destination: Path) -> None:
    """Build whatever the store lacks, and write it to `destination`."""
    if destination.exists():
        raise InputError(f"--to: {destination} exists already")
    check(config)
    use_one_thread()
    with logging_to(f"{config.env.name}/{config.seed}"):
        model = sb3_model(Experiment(Job(config)))
    destination.parent.mkdir(parents=True, exist_ok=True)
    with destination.open("xb") as file:
        model.save(file)
    print(f"Wrote {destination}")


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
