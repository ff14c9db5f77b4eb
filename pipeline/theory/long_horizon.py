"""Chapter 3: a long horizon costs few more episodes, or none."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

from shiftlab.offline.theory import horizon_free, reuse
from shiftlab.offline.theory.tabular import Choice, Episodes, Sampler, model_based, slow_switch
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.config.settings import Count, Many, Positive, Section, Tolerance, allowed
from shiftlab.reports.theory.result import Point, Result

SHAPE = (2, 2)
SUCCESS = 0.9
MAX_STEPS = 3 * 10**7

type Learner = Callable[[Sampler, int, int], Array]
"""From a sampler, the horizon and a size, to a policy."""


@dataclass(frozen=True)
class LongHorizon(Section):
    horizons: Many[Annotated[int, Field(ge=2, le=1024), allowed("from 2 to 1,024")]] = (4, 16, 64, 128)
    epsilon: Tolerance = 0.06
    trials: Count = 20
    grid: Count = 2
    repetitions: Count = 4
    failure: Annotated[float, Field(gt=0, le=0.5), allowed("a number in (0, 0.5]")] = 0.1
    percentile: Tolerance = 0.5
    confidence: Positive = 1 / 1024

    def run(self, rng: Generator) -> Result:
        net = cache(lambda horizon: reuse.net(SHAPE, horizon, self.grid))
        learners: dict[str, tuple[Learner, float]] = {
            "Trajectory reuse": (
                lambda sample, h, size: reuse.best_of(
                    sample, SHAPE, net(h), size, self.repetitions, self.failure
                ),
                2,
            ),
            "Horizon-free": (
                lambda sample, h, size: horizon_free.pessimistic(
                    sample, SHAPE, h, size, self.percentile, self.confidence
                ),
                0,
            ),
            "Plain model-based": (lambda sample, _, size: model_based(sample, SHAPE, size, rng), math.nan),
        }
        horizons, points = np.unique(self.horizons), []
        for name, (learner, power) in learners.items():
            needed = [self._needed(learner, int(horizon), rng) for horizon in horizons]
            predicted = needed[0] * np.log(horizons) ** power / np.log(horizons[0]) ** power
            points += [Point(name, *each) for each in zip(horizons, needed, predicted, strict=True)]
        note = (
            f"On two states and two actions, each learner's size doubles until {SUCCESS:.0%} of its policies "
            f"are within {self.epsilon:g} of the best. The predictions are upper bounds on growth from the "
            "first point: log²H for reuse (Theorem 3.1.1), and none at all for horizon-free (Theorem 3.1.2), "
            "which cannot play fewer than 128. One doubling may be chance."
        )
        return Result(
            "Episodes needed against the horizon", note, "Horizon H", "Episodes", points, log_x=True
        )

    def _needed(self, learner: Learner, horizon: int, rng: Generator) -> float:
        size, spent = 1, 0.0
        while spent * horizon * self.trials < MAX_STEPS:
            losses, episodes = np.transpose(
                [self._trial(learner, horizon, size, rng) for _ in range(self.trials)]
            )
            size, spent = 2 * size, episodes.mean()
            if np.mean(losses <= self.epsilon) >= SUCCESS:
                return float(spent)
        return math.inf

    def _trial(self, learner: Learner, horizon: int, size: int, rng: Generator) -> tuple[float, int]:
        task, counts = slow_switch(horizon, rng), []

        def sample(choose: Choice, count: int) -> Episodes:
            counts.append(count)
            return task.play(choose, count, rng)

        return task.best - task.value(learner(sample, horizon, size)), sum(counts)
