"""The disk and time that a run still needs, worked out before it begins."""

import shutil
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from shiftlab.features.learned import learned
from shiftlab.offline import Discrete
from shiftlab.offline.linear.accumulate import FOLDS
from shiftlab.offline.linear.weights import MAX_ROWS
from shiftlab.pipeline.config import plugins
from shiftlab.pipeline.config.settings import STAGES, Config, Td3
from shiftlab.pipeline.errors import InputError, NotStoredError
from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.experiment.stages import Experiment
from shiftlab.pipeline.experiment.train import training_plan
from shiftlab.pipeline.simulators.locomotion import is_locomotion
from shiftlab.pipeline.simulators.rollouts import horizon
from shiftlab.pipeline.training.loop import checkpoint_steps
from shiftlab.reports.render.text import size_text

# Rough rates of one core, from `make bench`.
UPDATE_FLOPS = {"float32": 6e10, "bfloat16": 1e11}
MOMENT_FLOPS = 4e10
LOCOMOTION_NUMBERS_A_SECOND, OTHER_STEPS_A_SECOND = 3e5, 8e4
ENCODER_STEPS_A_SECOND = 700
ASSUMED_DIMENSION = 256


class Cost(NamedTuple):
    size: float
    seconds: float


def plan_budget(jobs: Sequence[Config]) -> str:
    """A line on what is left to do. A store whose disk cannot hold it is refused."""
    # Jobs of a sweep share whatever they have in common.
    parts = {(job.store, repr(job.env), job.seed, key): cost for job in jobs for key, cost in _missing(job)}
    for store in dict.fromkeys(job.store for job in jobs):
        size = sum(cost.size for key, cost in parts.items() if key[0] == store)
        free = shutil.disk_usage(next(path for path in (store, *store.parents) if path.exists())).free
        if size > free:
            raise InputError(
                f"store: this run needs about {size_text(size)} in {store}, and its disk has "
                f"{size_text(free)} "
                "free; choose another store, lower samples, or see `shiftlab store`"
            )
    if not parts:
        return "the store holds the costly stages already"
    size, seconds = map(sum, zip(*parts.values(), strict=True))
    time = (
        f"{seconds / 3600:.1f} core-hours" if seconds > 5400 else f"{max(seconds / 60, 1):.0f} core-minutes"
    )
    return f"to build: roughly {size_text(size)} and {time}"


def _lacks(get: Callable[[], object]) -> bool:
    try:
        get()
    except NotStoredError:
        return True
    return False


def _missing(config: Config) -> Iterator[tuple[Hashable, Cost]]:
    job = Job(config, building=False)
    experiment, facts = Experiment(job), job.task.facts
    stages = STAGES[: STAGES.index(config.until) + 1]
    blocks = facts.actions.count if isinstance(facts.actions, Discrete) else 1
    action_size = 2 if isinstance(facts.actions, Discrete) else len(facts.actions.low)
    row = 4 * (facts.observation_size + action_size) + 13
    rate = (
        LOCOMOTION_NUMBERS_A_SECOND / facts.observation_size
        if is_locomotion(job.task)
        else OTHER_STEPS_A_SECOND
    )
    if not (config.env.checkpoint or experiment.ready_made) and _lacks(lambda: experiment.checkpoints):
        yield repr(training_plan(job)), _training(job, row, rate)
    if "truth" in stages and _lacks(lambda: experiment.truths):
        episodes = config.truth.episodes + len(config.weaker_names) * config.truth.weaker_episodes
        steps = episodes * horizon(config.gamma, config.truth.tolerance)
        yield (config.train, config.truth, config.gamma), Cost(0, steps / rate / 2)
    segments = {part: part.stop - part.start for parts in experiment.segments.values() for part in parts}
    for segment, rows in segments.items() if "collect" in stages else ():
        if _lacks(partial(experiment.rows, segment)):
            yield (segment, segment.policy != "random" and config.train), Cost(rows * row, rows / rate)
    for name, method in config.features.items() if "moments" in stages else ():
        if _lacks(partial(experiment.fitter, name)):
            # About half of a trained layer is dead, and blocks are mostly zero.
            guess = 0.7 * config.train.hidden[-1] if name == "last_layer" else ASSUMED_DIMENSION
            stated = method.parameters.get("dimension")
            squared = (stated if isinstance(stated, int) else guess) ** 2
            weighted = len(config.mixtures) * ("reweighted" in config.estimators)
            summed = sum(segments.values()) / blocks + 2 * weighted * min(config.samples, MAX_ROWS)
            flops = 6 * squared * summed + 300 * squared**1.5 * len(config.ridge) * len(config.mixtures)
            size = 16 * FOLDS * squared * (len(segments) + weighted)
            encoder_steps = method.parameters["steps"] if plugins.load(method.function) is learned else 0
            seconds = flops / MOMENT_FLOPS + encoder_steps / ENCODER_STEPS_A_SECOND
            yield (config.train, config.samples, repr(method)), Cost(size, seconds)


def _training(job: Job, row: int, rate: float) -> Cost:
    plan, pick = training_plan(job), job.config.pick
    algorithm, widths = plan.algorithm, (job.task.facts.observation_size, *plan.hidden)
    weights = sum(left * right for left, right in zip(widths, plan.hidden, strict=False))
    checkpoints, passes = len(checkpoint_steps(algorithm)), 14 if isinstance(algorithm, Td3) else 6
    updates = algorithm.steps * algorithm.gradient_steps / algorithm.train_freq
    seconds = updates * passes * 2 * weights * algorithm.batch_size / UPDATE_FLOPS[plan.precision]
    played = algorithm.steps + checkpoints * pick.episodes * horizon(pick.gamma, pick.tolerance)
    return Cost(
        4 * weights * checkpoints + row * min(algorithm.steps, algorithm.buffer_size), seconds + played / rate
    )
