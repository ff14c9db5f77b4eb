"""What must hold of a job's settings beyond each value's range, checked before any work."""

from dataclasses import replace

import torch

from shiftlab.features.device import has_native_bfloat16
from shiftlab.features.last_layer import last_layer
from shiftlab.offline import estimators
from shiftlab.pipeline import targets
from shiftlab.pipeline.collectors import players
from shiftlab.pipeline.config import plugins
from shiftlab.pipeline.config.methods import estimator_of, files_of
from shiftlab.pipeline.config.settings import TRUE_ERRORS, Config
from shiftlab.pipeline.errors import InputError, about
from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.experiment.train import WEIGHT_NOISES, training_plan
from shiftlab.pipeline.policies.sb3 import check_policy_fits, check_unnormalized, read_policy
from shiftlab.pipeline.simulators.rollouts import collect
from shiftlab.pipeline.simulators.values import check_cost
from shiftlab.pipeline.training.loop import checkpoint_steps

PROBE_ROWS = 10_000


def check_machine(config: Config) -> None:
    """What must hold where the job runs, which a cluster's submitting host cannot tell."""
    if config.device == "cuda" and not torch.cuda.is_available():
        raise InputError("device: torch finds no CUDA device here; allowed: auto, cpu")
    trains = not (config.env.checkpoint or targets.chosen(config))
    if (
        trains
        and config.train.precision == "bfloat16"
        and config.device != "cuda"
        and not has_native_bfloat16()
    ):
        raise InputError("train.precision: this CPU has no native bfloat16; allowed: auto, float32")


def check(config: Config) -> None:
    job = Job(config)
    with about("env"):
        facts = job.task.facts
    if facts.time_limit is None:
        raise InputError(f"env.max_steps: must be set, as {config.env.id} has no time limit of its own")
    _check_methods(config)
    _check_objective(config)
    sources = ["target", *config.weaker_names, *dict.fromkeys([*config.collectors, *files_of("collectors")])]
    for mixture in config.mixtures:
        if unknown := set(mixture) - set(sources):
            raise InputError(f"mixtures: no policy {min(unknown)!r}; allowed: {', '.join(sources)}")
    with about("gamma"):
        check_cost(config.truth.episodes, config.gamma, config.truth.tolerance)
    with about("pick.gamma"):
        check_cost(config.pick.episodes, config.pick.gamma, config.pick.tolerance)
    if config.env.checkpoint:
        _check_checkpoint(job)
    elif folder := targets.chosen(config):
        targets.check_whole(folder)
    else:
        _check_training(job)


def _check_methods(config: Config) -> None:
    groups = {
        "features": (config.features, plugins.FEATURE_ARGUMENTS),
        "estimators": (config.estimators, estimators.ARGUMENTS),
        "collectors": (config.collectors, players.ARGUMENTS),
    }
    for group, (methods, offered) in groups.items():
        for name, method in methods.items():
            with about(f"{group}.{name}"):
                plugins.check(method, offered)


def _check_objective(config: Config) -> None:
    if config.objective and config.until not in ("estimate", "report"):
        raise InputError(f"until: a search needs the estimates, and {config.until} comes before them")
    for name, method in config.estimators.items():
        if config.objective not in (None, *TRUE_ERRORS) and "ridge" not in estimator_of(method).takes:
            raise InputError(
                f"objective: {name} has no {config.objective}; allowed: {', '.join(TRUE_ERRORS)}"
            )


def _check_checkpoint(job: Job) -> None:
    config = job.config
    assert config.env.checkpoint is not None
    with about("env.checkpoint"):
        agent = read_policy(config.env.checkpoint, config.env.normalization)
        check_policy_fits(agent, job.task)
        if config.env.normalization is None:
            own_play = next(collect(job.task, agent, PROBE_ROWS, job.stream("check")))
            check_unnormalized(config.env.checkpoint, own_play, "env.normalization=")
    if any(plugins.load(method.function) is last_layer for method in config.features.values()):
        with about("features"):
            last_layer(agent)
    if len(config.pick.fractions) > len(WEIGHT_NOISES):
        raise InputError(f"pick.fractions: at most {len(WEIGHT_NOISES)} with env.checkpoint")


def _check_training(job: Job) -> None:
    plan = training_plan(job)
    needed, found = len(job.config.pick.fractions) + 1, len(checkpoint_steps(plan.algorithm))
    if found < needed:
        enough = checkpoint_steps(replace(plan.algorithm, steps=10**7))[:needed]
        raise InputError(
            f"train.steps: {plan.algorithm.steps:,} gives {found} checkpoints, and the target and "
            f"its weaker policies need {needed}; allowed: {enough[-1]:,} or more"
        )
