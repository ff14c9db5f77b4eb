"""Chapter 7: planning for objectives other than the sum, in polynomial time."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

from shiftlab.offline.theory.symmetric import OBJECTIVES, Objective, brute_force, plan, reward_grid
from shiftlab.offline.theory.systems import System
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.config import plugins
from shiftlab.pipeline.config.settings import Count, Many, Section, allowed
from shiftlab.reports.theory.result import Check, Point, Result

STATES, SMALL, BRUTE_FORCE_UP_TO = 4, 7, 16

Step = Annotated[float, Field(ge=0.01, le=1), allowed("a number from 0.01 to 1")]


@dataclass(frozen=True)
class Objectives(Section):
    function: str | None = None
    horizons: Many[Annotated[int, Field(ge=1, le=64), allowed("from 1 to 64")]] = (8, 12, 16, 24, 32, 48)
    smallest: Step = 0.3
    ratio: Step = 0.7
    trials: Count = 20

    def run(self, rng: Generator) -> Result:
        objectives = {self.function: _users(self.function, rng)} if self.function else OBJECTIVES
        grid, checks = reward_grid(self.smallest, self.ratio), []
        for name, objective in objectives.items():
            systems = [_random_system(SMALL, grid, rng) for _ in range(self.trials)]
            losses = [
                brute_force(s, objective) - objective(s.earned(plan(s, objective, grid))) for s in systems
            ]
            checks.append(Check(f"{name}: loss against brute force, H = {SMALL}", max(losses), most=0))
        name, objective = next(iter(objectives.items()))
        timed = {horizon: _random_system(horizon, grid, rng) for horizon in sorted(set(self.horizons))}
        points = _times(
            "Algorithm 11",
            {horizon: partial(plan, each, objective, grid) for horizon, each in timed.items()},
            lambda horizon: horizon * math.comb(horizon + len(grid) - 1, horizon),
        )
        points += _times(
            "Brute force",
            {h: partial(brute_force, each, objective) for h, each in timed.items() if h <= BRUTE_FORCE_UP_TO},
            lambda horizon: horizon * 2**horizon,
        )
        note = (
            f"The objective is {name}, on random systems of {STATES} states and two actions whose rewards "
            f"take L = {len(grid)} values. The predictions are H·C(H + L − 1, H) and H·2^H, through the last "
            "point."
        )
        title = "Planning for a symmetric objective"
        return Result(title, note, "Horizon H", "CPU seconds", points, checks, log_x=True)


def _users(function: str, rng: Generator) -> Objective:
    loaded = plugins.load(function)

    def objective(rewards: Array) -> float:
        try:
            value = float(loaded(rewards.copy()))
        except Exception as error:
            raise ValueError(
                f"{function} must turn rewards (H,) into one number; it raised {error!r}"
            ) from error
        if not math.isfinite(value):
            raise ValueError(f"{function} gave {value} for the rewards {rewards.round(3).tolist()}")
        return value

    drawn = rng.random((50, SMALL))
    values, shuffled = ([objective(each) for each in rows] for rows in (drawn, rng.permuted(drawn, axis=1)))
    # Against the spread, so that the objective's scale and offset hide nothing.
    if not np.allclose(values, shuffled, rtol=1e-12, atol=1e-5 * np.ptp(values)):
        raise ValueError(f"{function} depends on the order of the rewards; Algorithm 11 needs symmetry")
    return objective


def _random_system(horizon: int, grid: Array, rng: Generator) -> System:
    shape = (horizon, STATES, 2)
    return System(list(rng.integers(STATES, size=shape)), list(rng.choice(grid, shape)))


def _times(name: str, runs: dict[int, Callable[[], object]], work: Callable[[int], int]) -> list[Point]:
    seconds = {}
    for horizon, run in runs.items():
        started = time.process_time()
        run()
        seconds[horizon] = max(time.process_time() - started, 1e-6)
    last = max(seconds, default=0)
    return [Point(name, h, spent, seconds[last] * work(h) / work(last)) for h, spent in seconds.items()]
