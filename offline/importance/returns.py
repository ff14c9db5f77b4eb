"""Self-normalised per-decision sums along logged episodes, from the starts or from any state."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from shiftlab.offline.estimators import Problem
from shiftlab.offline.linear.weights import continues
from shiftlab.offline.scaling import standardisation
from shiftlab.offline.transitions import Array

NEIGHBOURS, MOST_TIES = 32, 512
LEAST_PATHS = 2
NEARLY_ALL = 0.9
LARGEST_LOG = 300

type Signal = Callable[[Array, int], Array]
"""What logged rows add to the sum, when they are met after so many steps."""


@dataclass(frozen=True)
class Sums:
    """For each group of paths. `rest` guesses the steps past the last, `thin` is the share ill supported."""

    total: Array
    rest: Array
    thin: Array


class Paths:
    """Stretches of the log, each from some row until its episode ends or its record breaks off."""

    def __init__(self, problem: Problem) -> None:
        data, joined = problem.data, continues(problem.data)
        self.problem, self.goes_on = problem, np.append(joined[1:], False)
        self.sd = standardisation(data.observations)[1]
        self.tree = KDTree(data.observations / self.sd)
        # Pieces that begin elsewhere than at the states to value have no part in the textbook estimate.
        firsts = np.flatnonzero(~joined)
        both = np.concatenate([problem.states, data.observations[firsts]], dtype=np.float32)
        labels = np.unique(both, axis=0, return_inverse=True)[1]
        asked, logged = (np.bincount(each, minlength=len(both)) for each in np.split(labels, [-len(firsts)]))
        shares = (asked / np.maximum(logged, 1))[labels[-len(firsts) :]]
        at_starts = asked[logged > 0].sum() >= NEARLY_ALL * len(problem.states)
        self.starts = (firsts[shares > 0], shares[shares > 0]) if at_starts else None

    def estimate(
        self, ratios: Array, signal: Signal, finish: Callable[[Sums, Array], Array]
    ) -> tuple[Callable[[Array], Array], float]:
        """A function from states to values, and the thin share at the problem's states.

        A state's paths begin at the logged rows nearest it. If the problem's states are episodes' starts,
        values are then drawn towards one of the bounds until their mean there is that of those episodes.
        """
        states, (low, high) = self.problem.states, self.problem.bounds

        def local(observations: Array) -> tuple[Array, float]:
            distinct, index = np.unique(observations, axis=0, return_inverse=True)
            distances, rows = self.tree.query(distinct / self.sd, range(1, MOST_TIES + 1))
            near = (distances <= distances[:, NEIGHBOURS - 1, None]) & np.isfinite(distances)
            sums = self.sums(rows[near], np.nonzero(near)[0], np.ones(near.sum()), ratios, signal)
            return finish(sums, distinct)[index].clip(low, high), float(sums.thin[index].mean())

        values, thin = local(states)
        edge, factor = 0.0, 1.0
        if self.starts:
            rows, shares = self.starts
            sums = self.sums(rows, np.zeros_like(rows), shares, ratios, signal)
            wanted, thin = np.clip(finish(sums, states).mean(), low, high), float(sums.thin[0])
            edge = low if wanted < values.mean() else high
            factor = (wanted - edge) / (values.mean() - edge) if values.mean() != edge else 1
        return lambda at: edge + factor * ((values if at is states else local(at)[0]) - edge), thin

    def sums(self, rows: Array, groups: Array, weights: Array, ratios: Array, signal: Signal) -> Sums:
        """Σₜ γᵗ·Σᵢ wᵢₜ·signalᵢₜ, where wᵢₜ is path i's product of ratios, normalised within its group.

        A path that terminates keeps its weight and adds nothing more. One that is cut off leaves its weight
        to those that go on, as in Kaplan and Meier's estimator. `ratios` are logarithms.
        """
        problem, count = self.problem, groups.max() + 1
        total, thin, seen, ended, owed, lengths, paid, lived, died = np.zeros((9, count))
        alive, guessed = np.ones(count), np.ones(count, bool)
        weights = weights / np.bincount(groups, weights)[groups]
        for time, discount in enumerate(steps := problem.discounts):
            add = partial(np.bincount, groups, minlength=count)
            weights = weights * np.exp(np.minimum(ratios[rows], LARGEST_LOG))
            running = add(weights) > 0
            # Where the ratios rule out the last live path, those that ended take all the weight.
            guessed &= running | (add() == 0) | (ended == 0)
            owed += alive * ~running
            if not running.any():
                break
            whole = np.where(running, add(weights) + ended, 1)
            weights, ended, lengths = weights / whole[groups], ended / whole, lengths + running
            gains, mass = add(weights * signal(rows, time)), add(weights)
            dying = add(weights * (problem.data.terminated[rows] != 0))
            total, seen = total + discount * gains, seen + discount * mass
            thin += discount * mass * (mass**2 < LEAST_PATHS * add(weights**2))
            late = (time + 1) ** 2
            paid, lived, died = paid + late * gains, lived + late * mass, died + late * dying
            ended, alive, kept = ended + dying, mass - dying, self.goes_on[rows] & (weights > 0)
            carried = add(weights * kept)
            rows, groups = rows[kept] + 1, groups[kept]
            weights = weights[kept] / carried[groups] * alive[groups]
        # The steps that no path reaches are taken to pay, and to end, as the later ones that were seen.
        lived[lived == 0] = 1
        decay = np.minimum(problem.gamma * (1 - died / lived), 1 - 1e-10)
        unseen = owed * problem.gamma**lengths * (1 - decay ** (len(steps) - lengths)) / (1 - decay)
        return Sums(total, guessed * unseen * paid / lived, (thin + unseen) / (seen + unseen))
