"""The explorers on block MDPs: the combination lock, and the lecture's Figure 1."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Literal, get_args

import numpy as np
import yaml
from numpy.random import Generator
from pydantic import Field

from shiftlab.offline import Discrete
from shiftlab.offline.exploration.blocks import Block, figure_1, lock
from shiftlab.offline.exploration.forward import OBJECTIVES, Cover, Objective, contrastive, forward
from shiftlab.offline.theory.tabular import Episodes, Tabular
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.config import plugins
from shiftlab.pipeline.config.methods import files_of
from shiftlab.pipeline.config.settings import Count, Many, Section, allowed
from shiftlab.reports.theory.result import Point, Result

ACTIONS, NOISE = 3, 0.05
ROUNDS, ROUND_EPISODES, LEVEL_EPISODES, RANDOM_EPISODES = 40, 80, 200, 5000
S8 = 7

Explorer = Literal["reward_free", "flsvi", "low_rank", "forward", "random"]
EXPLORERS = get_args(Explorer)


class OpenedError(Exception):
    """Stops an explorer at its first reward."""


@dataclass(frozen=True)
class Watched(Block):
    rewarded: list[bool] = field(default_factory=list)

    def episodes(
        self, choose: Callable[[int, Array], Array], count: int, rng: Generator
    ) -> tuple[Array, Episodes]:
        seen, played = super().episodes(choose, count, rng)
        self.rewarded.extend(opened := played.rewards[:, -1] > 0)
        if opened.any():
            raise OpenedError
        return seen, played


@dataclass(frozen=True)
class Lock(Section):
    depths: Many[Annotated[int, Field(ge=2, le=13), allowed("from 2 to 13")]] = (4, 7, 10)
    explorers: Many[Annotated[Explorer, allowed("among " + ", ".join(EXPLORERS))]] = EXPLORERS
    trials: Count = 3

    def run(self, rng: Generator) -> Result:
        points = []
        for name in dict.fromkeys(self.explorers):
            for depth in sorted(set(self.depths)):
                mean = float(np.mean([episodes_to_open(name, depth, rng) for _ in range(self.trials)]))
                points.append(Point(name, depth, mean, ACTIONS**depth if name == "random" else math.nan))
        note = (
            f"The lock has {ACTIONS} actions, noisy observations and one reward, at its end. Random play "
            f"needs {ACTIONS}^depth episodes on average. The collectors replan every {ROUND_EPISODES} "
            f"episodes, and count as ∞ past {ROUNDS * ROUND_EPISODES:,}; forward plays {LEVEL_EPISODES} "
            "a level."
        )
        return Result("Opening a combination lock", note, "Depth", "Mean episodes to the reward", points)


@dataclass(frozen=True)
class Abstraction(Section):
    trials: Count = 200

    def run(self, rng: Generator) -> Result:
        points = []
        for name, objective in OBJECTIVES.items():
            reached = np.array([_reach_of_s8(objective, rng) for _ in range(self.trials)])
            predicted = (0, 0, 1) if objective is contrastive else (0.25, 0.5, 0.25)
            for reach, share in zip((0, 0.5, 1), predicted, strict=True):
                points.append(Point(name, reach, float(np.mean(reached == reach)), share))
        note = (
            "The forward algorithm on the lecture's Figure 1, where s₈ can be reached for certain. Inverse "
            "dynamics and backward prediction merge it with s₇. Then in each start state a coin decides "
            "which of the two the planner heads for, and a quarter of the runs never reach s₈."
        )
        title, x_label = "States that must be kept apart", "Best policy's chance of s₈"
        return Result(title, note, x_label, "Share of runs", points, log_y=False)


def episodes_to_open(name: str, depth: int, rng: Generator) -> float:
    """A collector runs with its shipped settings, but for its rounds and horizon."""
    task = Watched(**vars(lock(depth, ACTIONS, NOISE, rng)))
    with suppress(OpenedError):
        while name == "random":
            task.episodes(lambda _, seen: rng.integers(ACTIONS, size=len(seen)), RANDOM_EPISODES, rng)
        if name == "forward":
            _cover(task, contrastive, rng)
        else:
            own = yaml.safe_load(files_of("collectors")[name].read_bytes())[name]
            collector = plugins.load(own.pop("function"))
            offered = partial(task.play, rng=rng), ROUNDS * ROUND_EPISODES * depth, Discrete(ACTIONS)
            collector(*offered, int(rng.integers(2**32)), **own | {"rounds": ROUNDS, "horizon": depth})
        return math.inf
    return task.rewarded.index(True) + 1


def _cover(task: Block, objective: Objective, rng: Generator) -> Cover:
    sizes = task.hidden.rewards.shape[1], task.hidden.horizon, LEVEL_EPISODES
    return forward(lambda choose, count: task.episodes(choose, count, rng)[0], *sizes, objective, rng)


def _reach_of_s8(objective: Objective, rng: Generator) -> float:
    task = figure_1(NOISE, rng)
    cover, reward = _cover(task, objective, rng), np.eye(9)[S8]
    exact = Tabular(task.hidden.transitions, task.hidden.transitions @ reward, task.hidden.start, 2)
    policies = [
        [cover.act(np.array(each), step, task.means) for step in (0, 1)] for each in range(cover.count)
    ]
    return max(exact.value(np.array(each)) for each in policies)
