"""How much each logged row should count for a policy: by what it would do, and where it would go."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.spatial import KDTree

from shiftlab.offline.linear.acting import actions_at
from shiftlab.offline.spaces import ActionSpace
from shiftlab.offline.transitions import Actor, Array, Transitions

MAX_ROWS = 200_000
EFFECTIVE_SHARE, ENOUGH_ROWS = 0.2, 20_000
MEMORY = 0.9
SAMPLING_FLOOR = 0.05
TRACE_DECAY = 0.3
WALKERS, NEIGHBOURS, COMPONENTS = 400, 5, 10
HORIZONS, MAX_WALK = 3, 1000
UNVISITED_WEIGHT, LATE_WEIGHT = 0.01, 0.1
NEGLIGIBLE = 1e-4


@dataclass(frozen=True)
class Weighted:
    """Rows in order of time. A row's trace is how far a return from the row before goes on through it."""

    data: Transitions
    weights: Array
    traces: Array
    deviations: Array

    @property
    def mismatch(self) -> float:
        """The weighted mean of the deviations."""
        return float(self.weights @ self.deviations / self.weights.sum())


def weigh(
    rows: Iterable[Transitions],
    policy: Actor,
    actions: ActionSpace,
    gamma: float,
    seed: int = 0,
    max_rows: int = MAX_ROWS,
) -> Weighted:
    """The rows that matter to `policy`, of a sample of `max_rows` that favours play like its own."""
    rng = np.random.default_rng(seed)
    data, deviations = _sample(rows, policy, actions, max_rows, rng)
    joined = continues(data)
    if actions.discrete:
        traces = (deviations == 0).astype(float)
        # With no action of the policy's in the logs, the coverage diagnostic has the last word.
        weights = _visits(data, np.flatnonzero(traces), gamma, rng) if traces.any() else np.ones(len(data))
    else:
        traces = np.exp(-TRACE_DECAY * deviations)
        weights = _tempered(
            accumulate_forward(MEMORY * joined, deviations), min(EFFECTIVE_SHARE * len(data), ENOUGH_ROWS)
        )
        # A value rests most on an episode's early steps, which in a long one are few and unlike the rest.
        weights *= accumulate_forward(gamma * ~data.starts, data.starts.astype(float)) + LATE_WEIGHT
    traces = traces * joined
    # A row of no weight still matters while an earlier row's return runs through it.
    kept = accumulate_forward(gamma * traces, weights) > NEGLIGIBLE * np.average(weights, weights=weights)
    traces[1:] *= kept[:-1]
    return Weighted(data[kept], weights[kept], traces[kept], deviations[kept])


def accumulate_forward(factors: Array, values: Array) -> Array:
    """yₜ = valuesₜ + factorsₜ·yₜ₋₁, for values (n,)."""
    return accumulate_backward(factors[::-1], values[::-1])[::-1]


def accumulate_backward(factors: Array, values: Array) -> Array:
    """yₜ = valuesₜ + factorsₜ·yₜ₊₁, for values (n,) or (n, d): a bidiagonal system."""
    bands = np.ones((2, len(factors)))
    bands[0, 1:] = -factors[:-1]
    if values.size == 0:
        return values
    solved: Array = lapack.dtbtrs(bands, values.reshape(len(factors), -1), diag="U")[0]
    return solved.reshape(values.shape)


def _deviations(data: Transitions, policy: Actor, actions: ActionSpace) -> Array:
    """0 for the policy's own action. 1 for another discrete one, or a typical random vector."""
    return actions.distance(actions_at(data.observations, policy), data.actions)


def _sample(
    rows: Iterable[Transitions], policy: Actor, actions: ActionSpace, max_rows: int, rng: np.random.Generator
) -> tuple[Transitions, Array]:
    """A row's chance depends only on earlier rows: a whole episode's closeness would select on outcomes."""
    held: list[Array] = []
    for part in rows:
        deviations, episodes = _deviations(part, policy, actions), np.cumsum(part.starts) - 1
        first, before = np.flatnonzero(part.starts)[episodes], np.cumsum(deviations) - deviations
        so_far = (before - before[first]) / np.maximum(np.arange(len(part)) - first, 1)
        scores = rng.random(episodes[-1] + 1)[episodes] * (SAMPLING_FLOOR + so_far) ** 2
        columns = [*vars(part).values(), deviations, scores]
        if held and len(held[-1]) == max_rows:
            # Only a row that beats the worst one held can enter.
            enters = np.flatnonzero(scores < held[-1].max())
            columns = [column[enters] for column in columns]
        held = [np.concatenate(pair) for pair in zip(held, columns, strict=True)] if held else columns
        if len(held[-1]) > max_rows:
            kept = np.sort(np.argsort(held[-1], kind="stable")[:max_rows])
            held = [column[kept] for column in held]
    if not held:
        raise ValueError("there are no transitions")
    return Transitions(*held[:-2]), held[-2]


def continues(data: Transitions) -> Array:
    """Whether each row goes on from the one before."""
    same_state = np.isclose(data.next_observations[:-1], data.observations[1:], rtol=1e-4, atol=1e-6)
    return np.append(False, same_state.all(axis=1) & ~data.terminated[:-1] & ~data.starts[1:])


def _tempered(costs: Array, rows: float) -> Array:
    """exp(−cost/τ), at the least τ that leaves `rows` effective rows."""
    for temperature in np.geomspace(1e-3, 1e4, 71):
        weights: Array = np.exp((costs.min() - costs) / temperature)
        if weights.sum() ** 2 >= rows * (weights @ weights):
            break
    return weights


def _visits(data: Transitions, own: Array, gamma: float, rng: np.random.Generator) -> Array:
    """Discounted visits to the rows `own` by walkers that copy the step of a nearby one, with mean 1."""
    states = data.observations[own].astype(float)
    scale = states.std(axis=0)
    scale[scale <= 1e-6 * np.abs(states.mean(axis=0))] = np.inf
    # Trees are slow in many dimensions.
    axes = np.linalg.eigh(np.atleast_2d(np.cov((states / scale).T, bias=True)))[1][:, -COMPONENTS:]
    projection = axes / scale[:, None]
    # Each distinct state once, or the walkers would use only a few of its copies.
    places, place_of, copies = np.unique(states @ projection, axis=0, return_inverse=True, return_counts=True)
    by_place, first_copy = own[np.argsort(place_of, kind="stable")], np.cumsum(copies) - copies
    tree, visits = KDTree(places), np.zeros(len(places))
    walkers = rng.choice(data.observations[data.starts], WALKERS) @ projection
    for step in range(min(int(HORIZONS / (1 - gamma)), MAX_WALK)):
        near = tree.query(walkers, range(1, min(NEIGHBOURS, len(places)) + 1), eps=1)[1]
        # A place that holds all the neighbours' rows by itself is the only neighbour.
        near = np.where(copies[near[:, :1]] >= NEIGHBOURS, near[:, :1], near)
        np.add.at(visits, near, gamma**step)
        place = near[np.arange(len(near)), rng.integers(near.shape[1], size=len(near))]
        row = by_place[first_copy[place] + rng.integers(copies[place])]
        moves = (data.next_observations[row] - data.observations[row]) @ projection
        if len(walkers := (walkers + moves)[~data.terminated[row]]) == 0:
            break
    weights = np.zeros(len(data))
    weights[own] = (visits / copies)[place_of] * (len(own) / visits.sum()) + UNVISITED_WEIGHT
    return weights
