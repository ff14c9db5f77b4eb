"""Checkpoints: from training, or made from the user's own policy."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from shiftlab.features.device import has_native_bfloat16
from shiftlab.features.networks import Agent
from shiftlab.pipeline.config.provenance import reads_behind
from shiftlab.pipeline.config.settings import Td3
from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.folders import copy_files
from shiftlab.pipeline.policies.saved import save_agent
from shiftlab.pipeline.policies.sb3 import read_policy
from shiftlab.pipeline.seeds import as_integer
from shiftlab.pipeline.store.artifacts import Artifact, Content, digest
from shiftlab.pipeline.store.build import Recipe
from shiftlab.pipeline.training import loop
from shiftlab.pipeline.training.resume import CHECKPOINTS, saved_steps

WEIGHT_NOISES = np.geomspace(3, 0.02, 40)


def training_plan(job: Job) -> loop.Plan:
    train = job.config.train
    algorithm = train.dqn if job.task.facts.actions.discrete else train.td3
    algorithm = replace(algorithm, steps=train.steps or algorithm.steps)
    seed = as_integer(job.stream("train"))
    if train.precision != "auto":
        return loop.Plan(algorithm, train.hidden, train.precision, job.rollout_device, seed)
    wide = loop.Plan(algorithm, train.hidden, "float32", job.rollout_device, seed)
    # A DQN acts on small differences between large Q-values.
    if not isinstance(algorithm, Td3) or job.rollout_device != "cpu":
        return wide
    narrow = replace(wide, precision="bfloat16")

    def progress(plan: loop.Plan) -> tuple[bool, bool]:
        recipe, lineage = _recipe(job, plan)
        path = job.store.path(recipe)
        return path.exists(), any(path.parent.glob(f"*-{lineage}-*.partial/{loop.STATE}"))

    # A job that is queued again may land on another kind of CPU, and keeps to what it began with.
    return max([narrow, wide] if has_native_bfloat16() else [wide, narrow], key=progress)


def checkpoints(job: Job) -> Artifact:
    """Agents in files named by their step."""
    return _degraded(job, job.config.env.checkpoint) if job.config.env.checkpoint else _trained(job)


def _recipe(job: Job, plan: loop.Plan) -> tuple[Recipe, str]:
    """With the lineage, which runs share if one can carry on from another."""
    settings = {**job.simulation, "time_limit": job.task.facts.time_limit, **asdict(plan)}
    # TD3 runs that differ only in length are one run; DQN's ε schedule depends on the length.
    length = {"steps": None} if isinstance(plan.algorithm, Td3) else {}
    lineage = digest({**settings, "algorithm": settings["algorithm"] | length, **reads_behind(settings)})[:12]
    return job.recipe("train", 1, lineage, settings, {}), lineage


def _trained(job: Job) -> Artifact:
    plan, train = training_plan(job), job.config.train
    recipe, lineage = _recipe(job, plan)
    partial = job.store.path(recipe).with_suffix(".partial")
    names = [loop.checkpoint_name(step) for step in loop.checkpoint_steps(plan.algorithm)]

    def build(folder: Path) -> None:
        partial.mkdir(exist_ok=True)
        _inherit(partial, lineage, plan.algorithm.steps)
        loop.train(job.task, plan, partial, train.save_minutes, train.keep_state)
        for name in names:
            shutil.copyfile(partial / name, folder / name)

    built = job.store.built
    artifact = job.get(recipe, build)
    if job.store.built > built and not train.keep_state:
        shutil.rmtree(partial, ignore_errors=True)
    return artifact


def _inherit(partial: Path, lineage: str, steps: int) -> None:
    """Start from the furthest saved state of this lineage that is not past `steps`."""
    states = {
        saved_steps(state): state for state in partial.parent.glob(f"*-{lineage}-*.partial/{loop.STATE}")
    }
    reached = max((step for step in states if step <= steps), default=0)
    if reached > saved_steps(partial / loop.STATE):
        # The state comes last, as it vouches for the checkpoints before it.
        source = states[reached].parent
        copy_files(source, partial, [*(file.name for file in source.glob(CHECKPOINTS)), loop.STATE])


def _degraded(job: Job, checkpoint: Path) -> Artifact:
    """A lone policy has no earlier checkpoints, so copies with noisy weights stand in for them."""
    inputs = {"checkpoint": Content.of_file(checkpoint)}
    statistics = job.config.env.normalization
    if isinstance(statistics, Path):
        inputs["normalization"] = Content.of_file(statistics)

    def build(folder: Path) -> None:
        agent = read_policy(checkpoint, statistics)
        generator = torch.Generator().manual_seed(as_integer(job.stream("weight noise")))
        copies = [_with_noise(agent, float(noise), generator) for noise in WEIGHT_NOISES]
        for index, each in enumerate([*copies, agent]):
            save_agent(folder / loop.checkpoint_name(index), each)

    return job.get(
        job.recipe("train", 1, "imported", {"seed": job.config.seed, "task": job.task.id}, inputs), build
    )


def _with_noise(agent: Agent, noise: float, generator: torch.Generator) -> Agent:
    layers = tuple(
        (
            weight + noise * weight.square().mean().sqrt() * torch.randn(weight.shape, generator=generator),
            bias,
        )
        for weight, bias in agent.actor.layers
    )
    return replace(agent, actor=replace(agent.actor, layers=layers), critics=())
