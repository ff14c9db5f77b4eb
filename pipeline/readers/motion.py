"""How a log's state usually moves, so that a reset can be told from a step."""

import numpy as np

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.readers.rows import Rows, any_across, sample

COLUMNS, ACTIONS = 32, 8
LEAST_ROWS = 30
NOISE_FLOOR = 0.02
"""Errors under this share of a column's spread are never surprising."""


def stands_out(values: Array, reference: float, count: int | None = None) -> bool:
    """Whether `values` are typically above `reference`, by a wider margin the fewer they are."""
    return len(values) > 0 and bool(np.median(values) > (1.5 + 10 / (count or len(values))) * reference)


def keys(vectors: Array) -> Array:
    """A hash of each row."""
    mixed = np.zeros(len(vectors), np.uint64)
    for column in vectors.T:
        # Adding zero makes one number of 0 and −0.
        mixed = (mixed ^ (column.astype(float) + 0.0).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return mixed


def distinct(observations: Array, among: Array) -> bool:
    """Whether states seldom repeat, so that two equal ones are the same moment."""
    some = observations[sample(among)]
    return len(np.unique(keys(some))) > 0.7 * len(some)


def whole(numbers: Array) -> bool:
    return bool((numbers == np.round(numbers)).all())


def tabular(observations: Array) -> bool:
    """Whether states are few and discrete, so that their numbers are names, and no measure of distance."""
    every = np.ones(len(observations), bool)
    return whole(observations[sample(every)]) and not distinct(observations, every)


def scale(observations: Array) -> Array:
    some = observations[:: -(-len(observations) // 4999)].astype(float)
    return np.asarray(np.ma.masked_invalid(some).std(axis=0).filled(0))


def breaks(rows: Rows) -> Array:
    """Where a stated next observation is not the next row's, beyond rounding. The last row is one."""
    stated, following = rows["next_obs"][:-1], rows["obs"][1:]
    found = np.append(any_across(stated != following), True)
    slack = 1e-3 * scale(following) if len(following) else 0
    for at in np.array_split(np.flatnonzero(found[:-1]), 1 + stated.size // 2**22):
        apart = np.abs(stated[at] - following[at])
        found[at] = any_across(apart > slack + np.spacing(np.abs(following[at])))
    return found


class Motion:
    """A linear guess at the next observation, fitted on the `ordinary` steps from row t to row t + `lag`.

    A step's surprise is its worst column's error, in units of that column's usual error.
    """

    def __init__(self, rows: Rows, ordinary: Array, lag: int = 1) -> None:
        self.observations, self.actions, self.lag = rows["obs"], rows["action"], lag
        spread, at = scale(self.observations), sample(ordinary)
        self.columns = np.flatnonzero(spread > 0)[: min(COLUMNS, len(at) // 10)]
        self.known = len(at) >= LEAST_ROWS and len(self.columns) > 0
        if not self.known:
            return
        self.centre, self.spread = self.observations[at[0], self.columns].astype(float), spread[self.columns]
        self.enough = 5 if whole(self.observations[at]) else 1
        """How many odd steps are evidence. Discrete states jump to where they began by mere chance."""
        choices = np.unique(self.actions[at])
        # A few actions get a model each, as one of them may well move the state as a reset would.
        self.choices = choices if self.actions.shape[1] == 1 and len(choices) <= ACTIONS else choices[:0]
        inputs, groups, moves = self._inputs(at), self._groups(at), self.states(at + lag) - self.states(at)
        self.weights = {group: _fit(inputs[groups == group], moves[groups == group]) for group in set(groups)}
        errors = np.abs(self._errors(at, at + lag))
        self.unit = np.maximum(np.quantile(errors, 0.75, axis=0), NOISE_FLOOR)
        self.usual = max(float(np.quantile((errors / self.unit).max(axis=1), 0.75)), 1.0)
        variation = np.abs(self.states(at) - np.median(self.states(at), axis=0)).mean(axis=0)
        self.left = (errors.mean(axis=0) + 1e-9) / (variation + 1e-9)
        """For each column, the share of its variation that the row before leaves unexplained."""

    def states(self, rows: Array) -> Array:
        """Standardised."""
        return np.asarray((self.observations[np.ix_(rows, self.columns)] - self.centre) / self.spread)

    def surprise(self, rows: Array, following: Array | None = None) -> Array:
        errors = self._errors(rows, rows + self.lag if following is None else following)
        return np.asarray((np.abs(errors) / self.unit).max(axis=1, initial=0))

    def distance(self, rows: Array, others: Array) -> Array:
        return np.asarray(np.linalg.norm(self.states(rows) - self.states(others), axis=1))

    def carries_on(self, rows: Array, starts: Array) -> bool:
        """Whether some column passes through these steps, as it would not through a reset to `starts`."""
        here, there = self.states(rows), self.states(rows + 1)
        others = self.states(np.resize(starts, len(rows))), np.roll(there, 1, axis=0)
        chance = np.max([np.abs(each - here).mean(axis=0) for each in others], axis=0)
        return bool(((np.abs(there - here).mean(axis=0) < 0.25 * chance) & (chance > 0.5)).any())

    def _inputs(self, rows: Array) -> Array:
        actions = self.actions[rows, : 0 if len(self.choices) else COLUMNS]
        return np.column_stack([self.states(rows), actions, np.ones(len(rows))])

    def _groups(self, rows: Array) -> Array:
        return np.asarray(np.searchsorted(self.choices, self.actions[rows, 0]))

    def _errors(self, rows: Array, following: Array) -> Array:
        errors = self.states(following) - self.states(rows)
        inputs, groups = self._inputs(rows), self._groups(rows)
        for group, weights in self.weights.items():
            errors[groups == group] -= inputs[groups == group] @ weights
        return np.asarray(errors)


def _fit(inputs: Array, moves: Array) -> Array:
    """Least squares on the rows that fit best, as some of the others may be resets."""
    weights = np.zeros((inputs.shape[1], moves.shape[1]))
    if len(inputs) < 5 * inputs.shape[1]:
        return weights
    kept = np.ones(len(inputs), bool)
    for _ in range(4):
        weights = np.linalg.lstsq(inputs[kept], moves[kept], rcond=1e-6)[0]
        misses = np.linalg.norm(moves - inputs @ weights, axis=1)
        kept = misses <= np.quantile(misses, 0.85)
    return weights
