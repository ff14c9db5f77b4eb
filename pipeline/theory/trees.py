"""Chapter 5 and section 8.4: good features, and still exponentially many episodes."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

from shiftlab.offline.theory import lower_bounds as bounds
from shiftlab.offline.theory.systems import System
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.config.settings import Count, Many, Section, allowed
from shiftlab.reports.theory.result import Check, Point, Result

Depth = Annotated[int, Field(ge=6, le=12, multiple_of=2), allowed("6, 8, 10 or 12")]
Coherence = Annotated[float, Field(ge=0.2, le=0.75), allowed("a number from 0.2 to 0.75")]
MARGIN = 0.005
LEARNER = "The learner knows the tree, is optimistic by least squares, and never tries a pair twice."

type Instance = tuple[System, list[Array]]


@dataclass(frozen=True)
class HardTrees(Section):
    horizons: Many[Depth] = (6, 8, 10)
    delta: Coherence = 0.5
    trials: Count = 30

    def run(self, rng: Generator) -> Result:
        points, checks = [], []
        for horizon in sorted(set(self.horizons)):
            count = 2 ** (horizon - 1)
            leaves = rng.integers(count, size=self.trials).tolist()
            valued = list(map(bounds.value_based(horizon, self.delta, rng), leaves))
            policed = list(map(bounds.policy_based(horizon, rng), leaves))
            exact = [
                bounds.realizable(system, leaf) for (system, _), leaf in zip(policed, leaves, strict=True)
            ]
            for name, systems, predicted in (
                ("Qπ linear within δ", [each for each, _ in valued], (count + 1) / 2),
                ("Linear policy with a margin", [each for each, _ in policed], (count + 1) / 2),
                ("Exactly linear leaves", exact, horizon + 1),
            ):
                costs = [bounds.episodes_to_find(each.features[-1], each.rewards[-1]) for each in systems]
                points.append(Point(name, horizon, float(np.mean(costs)), predicted))
            gap = min(np.ptp(q, axis=1).min() for system, _ in policed for q in system.q_values())
            checks += [
                Check(f"H = {horizon}, 5.2.1: linear error of Q", max(map(_error, valued)), most=self.delta),
                Check(f"H = {horizon}, 5.2.2: gap", gap, least=1 / (2 * horizon)),
                Check(f"H = {horizon}, 5.2.2: margin", min(map(_margin, policed)), least=MARGIN),
            ]
        note = (
            f"{LEARNER} No learner averages fewer than (2^(H−1) + 1)/2 episodes over all of a "
            f"theorem's trees; a mean over {self.trials} random ones may fall on either side. With exactly "
            "linear leaves, d + 1 = H + 1 are enough. Theorem 5.2.2 asks only for a margin that stays above "
            f"some constant, which here is {MARGIN}."
        )
        return Result("Good features are not enough", note, "Horizon H", "Mean episodes", points, checks)


@dataclass(frozen=True)
class LinearQ(Section):
    horizons: Many[Depth] = (6, 8, 10, 12)
    coherence: Coherence = 0.5
    trials: Count = 20

    def run(self, rng: Generator) -> Result:
        points, checks = [], []
        for horizon in sorted(set(self.horizons)):
            family = bounds.reward_free(horizon, self.coherence, rng)
            leaves = rng.integers(2 ** (horizon - 1), size=self.trials).tolist()
            drawn = list(map(family, leaves))
            costs = [bounds.episodes_to_find(each.features[-3], each.successors[-3]) for each, _ in drawn]
            points.append(
                Point("Until s⁺ is seen", horizon, float(np.mean(costs)), (2 ** (horizon - 2) + 1) / 2)
            )
            told = max(
                np.abs(own - other).max()
                for (system, _), leaf in zip(drawn, leaves, strict=True)
                for own, other in zip(system.rewards, family(leaf ^ 1)[0].rewards, strict=True)
            )
            checks += [
                Check(f"H = {horizon}: linear error of Q*", max(map(_error, drawn)), most=0),
                Check(f"H = {horizon}: loss of any other path", min(map(_least_loss, drawn)), least=0.1),
                Check(f"H = {horizon}: change in R with the right action at s⁺", told, most=0),
            ]
        note = (
            f"{LEARNER} It sees no rewards. Until it has seen s⁺, no reward tells which action is right "
            "there, so a plan is wrong half the time. No learner averages fewer than (2^(H−2) + 1)/2 over "
            f"all the trees; these are {self.trials} random ones. The rewards are defined so that Q* is "
            "linear, as in the chapter."
        )
        return Result(
            "Linear Q* is not enough without rewards", note, "Horizon H", "Mean episodes", points, checks
        )


def _error(instance: Instance) -> float:
    system, thetas = instance
    levels = zip(system.features, thetas, system.q_values(), strict=True)
    return float(max(np.abs(phi @ theta - q).max() for phi, theta, q in levels))


def _least_loss(instance: Instance) -> float:
    """The best other path leaves the optimal one where that costs least."""
    system, state, gaps = instance[0], 0, []
    for q, successors in zip(system.q_values(), system.successors, strict=True):
        gaps.append(np.ptp(q[state]))
        state = successors[state, q[state].argmax()]
    return float(min(gaps))


def _margin(instance: Instance) -> float:
    system, thetas = instance
    levels = zip(system.features, thetas, system.q_values(), strict=True)
    return float(min((np.diff(phi @ theta) * np.sign(np.diff(q))).min() for phi, theta, q in levels))
