"""The log as a table: each state-action pair belongs to the cell of the nearest of some logged ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.cluster.vq import vq

from shiftlab.offline.estimators import Problem
from shiftlab.offline.fits import Fit
from shiftlab.offline.pairs import Pairs, choices, chunked, expected
from shiftlab.offline.policies import Policy
from shiftlab.offline.transitions import Array

CELLS, ROWS_A_CELL = 1024, 4
DISCRETE_GAP, ROUNDING = 1e3, 1e-3
MOST_UNSEEN = 0.25


class Cells:
    def __init__(self, problem: Problem, count: int = CELLS) -> None:
        data, actions = problem.data, problem.policies[0].actions
        self.problem, self.pairs = problem, Pairs(data, actions, DISCRETE_GAP if actions.discrete else 1)
        order = np.random.default_rng(problem.seed).permutation(len(data))
        points = self.pairs(data.observations[order], data.actions[order])
        distinct = np.sort(np.unique(points, axis=0, return_index=True)[1])
        chosen = distinct[: min(count, len(data) // ROWS_A_CELL + 1)]
        if actions.discrete:
            chosen = np.union1d(chosen, np.unique(data.actions[order], return_index=True)[1])
        self.centres = points[chosen].astype(float)
        self.of_rows, distances = self.nearest(data.observations, data.actions)
        self.reach = 2 * distances.max() + ROUNDING

    def nearest(self, observations: Array, actions: Array) -> tuple[Array, Array]:
        """Each pair's cell, and its distance from the centre."""

        def search(*pairs: Array) -> Array:
            return np.column_stack(vq(self.pairs(*pairs).astype(float), self.centres))

        cells, distances = chunked(search, observations, actions).T
        return cells.astype(int), distances

    def mean(self, of_rows: Array) -> Array:
        """In each cell."""
        total = partial(np.bincount, self.of_rows, minlength=len(self.centres))
        return total(of_rows) / np.maximum(total(), 1)

    def chain(self, policy: Policy) -> Chain:
        data, rng = self.problem.data, np.random.default_rng([self.problem.seed, 1])
        following, distances = self.nearest(
            data.next_observations, choices(policy, data.next_observations, 1, rng)[0]
        )
        return Chain(self, policy, following, distances > self.reach)


@dataclass(frozen=True)
class Chain:
    """The cell into which a policy goes on from each row, and whether it then `leaves` the log's reach."""

    cells: Cells
    policy: Policy
    following: Array
    leaves: Array

    def moves(self, rows: Array) -> sparse.csr_array:
        """The chance of going from cell to cell by one of these rows."""
        sources, count = self.cells.of_rows, len(self.cells.centres)
        chances = (rows & (self.cells.problem.data.terminated == 0)) / np.bincount(sources)[sources]
        return sparse.csr_array((chances, (sources, self.following)), shape=(count, count))

    def unseen(self) -> float:
        """The share of the discounted steps that come after the policy has left the log's reach."""
        cells, problem = self.cells, self.cells.problem
        moves, exits = self.moves(~self.leaves), self.moves(self.leaves).sum(axis=1)
        alive, left = np.ones(len(exits)), np.zeros(len(exits))
        seen, unseen, weights = np.zeros(len(exits)), np.zeros(len(exits)), problem.discounts
        for weight in weights:
            seen, unseen = seen + weight * alive, unseen + weight * left
            alive, left = moves @ alive, exits + moves @ left

        def share(*pairs: Array) -> Array:
            cell, distances = cells.nearest(*pairs)
            return np.where(distances > cells.reach, 1, (unseen / (seen + unseen))[cell])

        return float(expected(share, self.policy, problem.states, problem.seed).mean())

    def fit(self, at: Callable[[Array], Array], objection: str = "") -> Fit:
        """Values within the rewards' bounds; unusable without overlap, or given an `objection`."""
        problem = self.cells.problem

        def bounded(states: Array) -> Array:
            return at(states).clip(*problem.bounds)

        fit = replace(Fit.assess(bounded(problem.states)[None], problem.bounds), at=bounded)
        if (unseen := self.unseen()) > MOST_UNSEEN:
            objection = f"no overlap: {unseen:.0%} of the policy's steps follow one unlike any in the logs"
        return replace(fit, verdict="unusable", reason=objection) if objection else fit
