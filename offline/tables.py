"""Logs with few distinct states, as a table that is solved exactly."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from shiftlab.offline.estimators import Problem
from shiftlab.offline.fits import Fit
from shiftlab.offline.pairs import chunked
from shiftlab.offline.policies import Policy
from shiftlab.offline.transitions import Array, keys
from shiftlab.offline.uncertainty import ROUNDING, Uncertainty, escape_bias

MAX_PAIRS, PROBE_ROWS = 2_000_000, 1_000_000
LEAST_DRAWS, ALL_DRAWS = 64, 400_000
UNMET = "by chance, its logged steps may have missed a reward; log more of its own play"


def is_table(problem: Problem) -> bool:
    """A lone whole number is a label. Other states must come again and again."""
    seen, actions = problem.data.observations[:PROBE_ROWS], problem.policies[0].actions
    count, whole = len(np.unique(keys(seen))), bool((seen % 1 == 0).all())
    few = (whole and seen.shape[1] == 1) or count <= len(seen) / (2 if whole else 5)
    return actions.discrete and few and count * actions.size <= MAX_PAIRS


class Table:
    """An outcome is a state, an action, and where they led. The state after the last one is the end."""

    def __init__(self, problem: Problem) -> None:
        data, self.problem, self.width = problem.data, problem, problem.policies[0].actions.size
        every = np.concatenate([data.observations, data.next_observations[~data.terminated], problem.states])
        self.keys, firsts, index = np.unique(keys(every), return_index=True, return_inverse=True)
        self.states, size = every[firsts], len(firsts)
        following = np.full(len(data), size)
        following[~data.terminated] = index[len(data) : len(every) - len(problem.states)]
        pairs = index[: len(data)] * self.width + data.actions
        outcomes, outcome, self.counts = np.unique(
            pairs * (size + 1) + following, return_inverse=True, return_counts=True
        )
        self.pairs, self.following = np.divmod(outcomes, size + 1)
        self.rewards = np.bincount(outcome, data.rewards) / self.counts
        self.scatter = np.bincount(outcome, np.square(data.rewards - self.rewards[outcome]))
        self.visits = np.bincount(pairs, minlength=size * self.width)
        self.repeats = len(data) - int(np.count_nonzero(self.visits))

    def fit(self, policy: Policy, states: Array) -> Fit:
        problem, size = self.problem, len(self.states)
        chances, logged = self._chances(policy), self.visits.reshape(size, -1)
        exits = (chances * (logged == 0)).sum(axis=1)
        # For the value, an action that was never logged does as the logged ones did; else the state stays.
        guessed = chances + exits[:, None] * logged / np.maximum(logged.sum(axis=1, keepdims=True), 1)
        stays = ~logged.any(axis=1)
        moves, paid = self._process(guessed)
        values = self._sum(
            moves + sparse.diags_array(1.0 * stays), paid + stays * problem.data.rewards.mean()
        )

        places = np.searchsorted(self.keys, keys(states)).clip(0, size - 1)
        known = self.keys[places] == keys(states)
        start = np.bincount(places[known], minlength=size) / len(states)
        predictions = np.where(known, values[places], values.mean())
        moves, paid = self._process(chances)
        occupancy = self._sum(moves.T, start)
        escapes = occupancy * exits
        escaped, kept = float(escapes.sum() + np.mean(~known)), float(occupancy @ paid)
        cause = (
            "it takes actions that were never logged in its states, "
            f"above all at {self.states[escapes.argmax()][:8].tolist()}; log some of its own play"
        )
        errors = self._errors(taken := (occupancy[:, None] * chances).ravel(), np.append(values, 0))
        bias = np.array(escape_bias(value := predictions.mean(), kept, escaped, problem.limits))
        if (unseen := self._unseen(taken)) > 0:
            bias += escape_bias(value, (1 - unseen) * value, unseen, problem.limits)
            cause = cause if escaped > unseen else UNMET
        found = Uncertainty({"rows": errors}, float(bias[0]), float(bias[1]), problem.limits, cause)
        return replace(Fit.within(predictions, found, problem.bounds), rows=len(problem.data))

    def _chances(self, policy: Policy) -> Array:
        """(states, actions)."""
        size, rng = len(self.states), np.random.default_rng(self.problem.seed)
        if policy.samples and policy.log_probabilities(self.states[:1], np.zeros(1, int)) is not None:
            logs = [policy.log_probabilities(self.states, np.full(size, each)) for each in range(self.width)]
            return np.asarray(np.exp(np.array(logs, float).T))
        draws = max(LEAST_DRAWS, ALL_DRAWS // size) if policy.samples else 1
        places = np.tile(np.arange(size), draws)
        taken = chunked(lambda some: policy(self.states[some], rng), places)
        return np.bincount(places * self.width + taken, minlength=size * self.width).reshape(size, -1) / draws

    def _process(self, chances: Array) -> tuple[sparse.csr_array, Array]:
        """The chances of moving from state to state by logged actions, and each state's mean reward."""
        size, sources = len(self.states), self.pairs // self.width
        shares = chances.ravel()[self.pairs] * self.counts / self.visits[self.pairs]
        moves = sparse.csr_array((shares, (sources, self.following)), shape=(size, size + 1))
        return moves[:, :size], np.bincount(sources, shares * self.rewards, size)

    def _sum(self, moves: sparse.csr_array, term: Array) -> Array:
        """Σ γᵗ·movesᵗ·term, by whichever way is shorter."""
        total, problem = np.zeros(len(term)), self.problem
        if not problem.horizon and len(term) * (1 - problem.gamma) < 10:
            return np.asarray(spsolve((sparse.eye_array(len(term)) - problem.gamma * moves).tocsc(), term))
        for discount in problem.discounts:
            total, term = total + discount * term, moves @ term
        return total

    def _unseen(self, occupancy: Array) -> float:
        """The chance of an outcome that was never logged, if all the policy's logged ones pay the same.

        TD errors are then blind to it. A pair that is left to chance has one about once in n + 1 times.
        """
        met = self.rewards[occupancy[self.pairs] > ROUNDING**2]
        if not len(met) or np.ptp(met) or (self.rewards.any() and not np.ptp(self.rewards)):
            return 0
        chancy = np.sum(np.bincount(self.pairs) > 1) / max(int(np.sum(self.visits > 1)), 1)
        return min(float(chancy * occupancy @ ((self.visits > 0) / (self.visits + 1))), 1)

    def _errors(self, occupancy: Array, values: Array) -> Array:
        """By the delta method: a row moves the value by its TD error, times its pair's occupancy a row."""
        targets, visits = self.rewards + self.problem.gamma * values[self.following], self.visits[self.pairs]
        surprises = targets - np.bincount(self.pairs, targets * self.counts / visits)[self.pairs]
        shares = occupancy[self.pairs] / visits
        # A pair seen once looks certain, so each gets one more row with the variance of the rest.
        pooled = (self.counts @ np.square(surprises) + self.scatter.sum()) / max(self.repeats, 1)
        rest = np.sqrt(self.scatter + pooled * self.counts / visits)
        return np.concatenate([shares * surprises * np.sqrt(self.counts), shares * rest])
