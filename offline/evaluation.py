"""One policy's value from logs alone: a number only where the logs can support one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from shiftlab.offline.accumulate import accumulate
from shiftlab.offline.estimators import fqi, lstd, occupancy_weights, spectral_radius
from shiftlab.offline.fits import Fit, predict, value_bounds
from shiftlab.offline.moments import CHUNK_ROWS, Moments
from shiftlab.offline.selection import project
from shiftlab.offline.transitions import Array, FeatureMap, Policy, Transitions

RIDGES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8)
ROUNDS = 1000
MIN_UNITS = 20
MAX_LOST = 0.1
MAX_UNSEEN = 0.25
MIN_EFFECTIVE_ROWS = 10


@dataclass(frozen=True)
class Candidate:
    """The fit at one λ. `curve` is FQI's mean value at the start states by round; `value` is LSTD's."""

    ridge: float
    theta: Array
    value: float
    curve: Array
    status: str
    spectral_radius: float


@dataclass(frozen=True)
class Estimate:
    """`chosen` is None where no value can be given, and `reason` then says why.

    `influences` has each episode's share of the sampling error. `drift` is how far the value moves
    when only the episodes most like the policy are used: a sign of bias, and no bound on it.
    """

    sweep: Sequence[Candidate]
    status: str
    reason: str = ""
    chosen: Candidate | None = None
    influences: Array | None = None
    drift: float | None = None

    @property
    def value(self) -> float | None:
        return self.chosen.value if self.chosen else None

    @property
    def standard_error(self) -> float | None:
        return None if self.influences is None else _standard_error(self.influences)


def estimate(
    data: Transitions, starts: Array, policy: Policy, features: FeatureMap, gamma: float
) -> Estimate:
    """LSTD at the smallest λ at which FQI converges to values that the rewards allow."""
    units = _units(data)
    near = _most_alike(data, units, policy)
    halves = [accumulate(_selected(data, rows), policy, features) for rows in (near, ~near) if rows.any()]
    moments = sum(halves[1:], halves[0])
    chunks = np.array_split(starts, -(-len(starts) // CHUNK_ROWS))
    totals = [np.sum(features(chunk, policy(chunk)), axis=0, dtype=float) for chunk in chunks]
    start = np.sum(totals, axis=0) / len(starts)
    sweep = [_candidate(moments, start, gamma, ridge) for ridge in RIDGES]
    usable = [candidate for candidate in sweep if candidate.status == "ok"]
    if not usable:
        worst = (
            "diverges"
            if any(each.status == "unstable" for each in sweep)
            else "leaves the values that the rewards allow"
        )
        return Estimate(sweep, sweep[-1].status, f"no λ gives a usable fit: FQI {worst}")
    chosen = usable[-1]

    thetas = np.stack([chosen.theta, occupancy_weights(moments, gamma, chosen.ridge, start)])
    (values, weights), (next_values, _) = project(data, policy, features, thetas)
    if doubt := _unsupported(data, starts, policy, features, moments, weights, gamma):
        diverged = sweep[-1].status == "unstable"
        cause = f"FQI diverges below λ = {chosen.ridge:g}, and at that λ " if diverged else ""
        return Estimate(sweep, "unstable" if diverged else "unsupported", cause + doubt)
    errors = data.rewards + gamma * next_values - values
    alone = predict(lstd(halves[0], gamma, chosen.ridge), start[None]).item()
    drift = abs(float(np.clip(np.nan_to_num(alone), *value_bounds(moments, gamma))) - chosen.value)
    return Estimate(sweep, "ok", "", chosen, np.bincount(units, weights * errors) / len(data), drift)


def difference(first: Estimate, second: Estimate) -> tuple[float, float] | None:
    """first − second from the same logs, and the margin within which that tells nothing."""
    if not (first.chosen and second.chosen):
        return None
    assert first.influences is not None
    assert second.influences is not None
    noise = _standard_error(first.influences - second.influences)
    values = first.chosen.value, second.chosen.value
    # λ and rounding alone move a value by about this much.
    floor = 0.01 * max(map(abs, values))
    return values[0] - values[1], max(2 * noise + (first.drift or 0) + (second.drift or 0), floor)


def _standard_error(influences: Array) -> float:
    return float(np.sqrt(len(influences)) * influences.std(ddof=len(influences) > 1))


def _units(data: Transitions) -> Array:
    """Each row's episode; or, with too few to show a spread, its stretch of the log."""
    episodes = np.cumsum(data.starts) - 1
    if episodes[-1] + 1 >= MIN_UNITS:
        return np.asarray(episodes)
    return np.arange(len(data)) * min(MIN_UNITS, len(data)) // len(data)


def _most_alike(data: Transitions, units: Array, policy: Policy) -> Array:
    """The rows of the episodes whose actions are nearest to the policy's, up to a third of all rows."""
    distances = []
    for chunk in data.chunks(CHUNK_ROWS):
        wanted = policy(chunk.observations)
        distances.append(
            wanted != chunk.actions if wanted.ndim == 1 else np.linalg.norm(wanted - chunk.actions, axis=1)
        )
    sizes = np.bincount(units)
    scores = np.bincount(units, np.concatenate(distances)) / sizes
    order = np.argsort(scores, kind="stable")
    threshold = scores[order][np.searchsorted(np.cumsum(sizes[order]), len(data) / 3)]
    return scores[units] <= threshold + 1e-5  # type: ignore[no-any-return]


def _selected(data: Transitions, rows: Array) -> Iterator[Transitions]:
    indices = np.flatnonzero(rows)
    return (data[indices[first : first + CHUNK_ROWS]] for first in range(0, len(indices), CHUNK_ROWS))


def _candidate(moments: Moments, start: Array, gamma: float, ridge: float) -> Candidate:
    theta, radius = lstd(moments, gamma, ridge), spectral_radius(moments, gamma, ridge)
    fit = Fit.assess(predict(theta, start[None]), value_bounds(moments, gamma), radius)
    curve = predict(fqi(moments, gamma, ridge, ROUNDS), start[None])[:, 0]
    return Candidate(ridge, theta, fit.predictions.item(), curve, fit.status, radius)


def _unsupported(
    data: Transitions,
    starts: Array,
    policy: Policy,
    features: FeatureMap,
    moments: Moments,
    weights: Array,
    gamma: float,
) -> str:
    """Why the logs cannot carry the estimate, which is mean(weights · rewards); or nothing."""
    mass = np.abs(weights)
    effective = mass.sum() ** 2 / np.square(weights).sum() if mass.any() else 0
    if effective < MIN_EFFECTIVE_ROWS:
        return f"the estimate rests on about {effective:.0f} of the rows"

    factor = linalg.cho_factor(moments.covariance + np.diag(1e-8 + 1e-11 * np.diag(moments.covariance)))
    drawn = data[np.random.default_rng(0).choice(len(data), CHUNK_ROWS, p=mass / mass.sum())]
    for states in (starts[:: -(-len(starts) // CHUNK_ROWS)], drawn.next_observations[~drawn.terminated]):
        if len(states):
            phi = np.asarray(features(states, policy(states)), float)
            # No logged row has a leverage above the number of rows.
            unseen = np.mean(np.sum(phi.T * linalg.cho_solve(factor, phi.T), axis=0) > 1.01 * len(data))
            if unseen > MAX_UNSEEN:
                return (
                    f"the logs hold nothing like the policy's action in {unseen:.0%} "
                    "of the states that matter"
                )

    # A reward of 1 − γ a step, and 1 on terminating, is worth exactly 1 under every policy.
    lost = 1 - np.mean(weights * np.where(data.terminated, 1, 1 - gamma))
    sample = data[:: -(-len(data) // CHUNK_ROWS)]
    phi = np.asarray(features(sample.observations, sample.actions), float)
    holds_constant = np.mean(phi @ linalg.lstsq(phi, np.ones(len(phi)), cond=1e-6)[0]) > 0.99
    if holds_constant and abs(lost) > MAX_LOST:
        return f"the fit is {abs(lost):.0%} off on a test reward whose value is known"
    return ""
