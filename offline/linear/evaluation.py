"""One policy's value from logs alone: a number only where the logs can support one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from shiftlab.offline.fits import UNUSABLE, Fit, Status, Verdict, predict, value_bounds
from shiftlab.offline.linear.accumulate import accumulate
from shiftlab.offline.linear.assessment import MAX_MISMATCH, Assessment, assess
from shiftlab.offline.linear.diagnostics import diagnose
from shiftlab.offline.linear.moments import CHUNK_ROWS, Moments, union
from shiftlab.offline.linear.reweighting import returns, weighted_folds
from shiftlab.offline.linear.solvers import fqi, lstd, occupancy_weights
from shiftlab.offline.linear.weights import Weighted, weigh
from shiftlab.offline.policies import mean_features
from shiftlab.offline.spaces import ActionSpace
from shiftlab.offline.transitions import Actor, Array, FeatureMap, Transitions

RIDGES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8)
ROUNDS = 1000
MIN_UNITS = 20
RESAMPLES, LEVEL = 1000, 0.95
MAX_LOST = 0.25
MAX_UNSEEN = 0.25
MAX_BEYOND, MIN_END_COVERAGE, END_CHECK_ROWS = 0.25, 0.8, 50_000
MIN_EFFECTIVE_ROWS = 5
LEAST_MARGIN = 0.01


@dataclass(frozen=True)
class Candidate:
    """The fit at one λ. `curve` is FQI's mean value at the start states by round; `value` is its limit."""

    ridge: float
    theta: Array
    value: float
    curve: Array
    status: Status
    assessment: Assessment


@dataclass(frozen=True)
class Estimate:
    """`chosen` is None where no value can be given, and `reason` then says why.

    `influences` has each episode's share of the sampling error. `bias` is a sign of the size of the
    systematic error, and no bound on it.
    """

    sweep: Sequence[Candidate]
    rows: int
    status: str
    verdict: Verdict
    reason: str
    chosen: Candidate | None = None
    influences: Array | None = None
    bias: float | None = None

    @property
    def value(self) -> float | None:
        return self.chosen.value if self.chosen else None

    @cached_property
    def noise(self) -> float | None:
        """Half the width of the interval that covers sampling alone."""
        return None if self.influences is None else bootstrap_margin(self.influences)


def estimate(
    data: Transitions, starts: Array, policy: Actor, actions: ActionSpace, features: FeatureMap, gamma: float
) -> Estimate:
    """The reweighted estimator's mean value at `starts`, at the λ chosen offline."""
    units = data.units(MIN_UNITS)
    weighted = weigh([replace(data, episodes=units)], policy, actions, gamma)
    folds = weighted_folds(weighted, policy, features, gamma)
    moments, rows = union(folds), len(weighted.data)
    chunks = np.array_split(starts, -(-len(starts) // CHUNK_ROWS))
    totals = [np.sum(mean_features(features, policy, chunk), axis=0, dtype=float) for chunk in chunks]
    start = np.sum(totals, axis=0) / len(starts)
    some = starts[:: len(chunks)]
    phi = np.asarray(features(some, policy(some)), float)
    assessments = zip(RIDGES, assess(folds, gamma, RIDGES, phi, weighted.mismatch), strict=True)
    sweep = [_candidate(moments, start, gamma, *pair) for pair in assessments]
    chosen = next((each for each in sweep if each.assessment.selected), sweep[0])
    if chosen.status != "ok":
        return Estimate(sweep, rows, chosen.status, "unusable", f"at every λ, {UNUSABLE[chosen.status]}")

    shares, errors = _by_row(weighted, policy, features, gamma, moments, chosen, start)
    if doubt := _unsupported(weighted, phi, policy, features, moments, shares, chosen):
        if sweep[-1].status == "unstable":
            doubt = f"FQI diverges at small λ, and at λ = {chosen.ridge:g} {doubt}"
        status = "unstable" if sweep[-1].status == "unstable" else "unsupported"
        return Estimate(sweep, rows, status, "unusable", doubt)
    influences = np.bincount(weighted.data.episodes, shares * errors, units[-1] + 1)
    bias = _bias(weighted, policy, features, gamma, chosen, start)
    verdict, reason = chosen.assessment.verdict("ok")
    if verdict == "reliable" and (doubt := _too_short(data, policy, features, gamma, chosen.ridge)):
        verdict, reason = "doubtful", doubt
    return Estimate(sweep, rows, "ok", verdict, reason, chosen, influences, bias)


def difference(first: Estimate, second: Estimate) -> tuple[float, float] | None:
    """first − second from the same logs, and the margin within which that tells nothing."""
    if not (first.chosen and second.chosen) or first.influences is None or second.influences is None:
        return None
    values = first.chosen.value, second.chosen.value
    margin = bootstrap_margin(first.influences - second.influences) + (first.bias or 0) + (second.bias or 0)
    # λ and rounding alone move a value by about this much.
    return values[0] - values[1], max(margin, LEAST_MARGIN * max(map(abs, values)))


def bootstrap_margin(influences: Array) -> float:
    """Half the width of the interval, from resampling whole episodes' residual vectors."""
    rng = np.random.default_rng(0)
    # Sorted, so that the episodes' order does not matter; and pooled, so that many cost no more than a few.
    used = rng.permutation(np.sort(influences[influences != 0]))
    if len(used) < 2:
        return float(np.abs(used).sum())
    pooled = np.bincount(np.arange(len(used)) % CHUNK_ROWS, used - used.mean())
    shifts = rng.choice(pooled, (RESAMPLES, len(pooled))).sum(axis=1)
    return float(np.quantile(np.abs(shifts), LEVEL) * np.sqrt(len(pooled) / (len(pooled) - 1)))


def _candidate(moments: Moments, start: Array, gamma: float, ridge: float, found: Assessment) -> Candidate:
    theta = lstd(moments, gamma, ridge)
    fit = Fit.assess(
        predict(theta, start[None]),
        value_bounds(moments.min_reward, moments.max_reward, gamma),
        found.spectral_radius,
    )
    curve = predict(fqi(moments, gamma, ridge, ROUNDS), start[None])[:, 0]
    return Candidate(ridge, theta, fit.predictions.item(), curve, fit.status, found)


def _by_row(
    weighted: Weighted,
    policy: Actor,
    features: FeatureMap,
    gamma: float,
    moments: Moments,
    chosen: Candidate,
    start: Array,
) -> tuple[Array, Array]:
    """How much the value moves with each row's target, and each row's TD error."""
    direction = occupancy_weights(moments, gamma, chosen.ridge, start)
    shares, errors = np.zeros((2, len(weighted.data)))
    every = np.ones(len(shares), bool)
    for rows, columns, phi, reward, phi_next in returns(weighted, every, policy, features, gamma):
        shares[rows] = weighted.weights[rows] * (phi @ direction[columns]) / moments.weight
        errors[rows] = reward + (gamma * phi_next - phi) @ chosen.theta[columns]
    return shares, errors


def _unsupported(
    weighted: Weighted,
    start_features: Array,
    policy: Actor,
    features: FeatureMap,
    moments: Moments,
    shares: Array,
    chosen: Candidate,
) -> str:
    """Why the logs cannot carry the estimate; or nothing."""
    mass = np.abs(shares)
    effective = mass.sum() ** 2 / np.square(shares).sum() if mass.any() else 0
    if effective < MIN_EFFECTIVE_ROWS:
        return f"the estimate rests on about {effective:.0f} of the rows"

    factor = linalg.cho_factor(moments.covariance + np.diag(1e-12 + 1e-11 * np.diag(moments.covariance)))
    # No row in the fit has a leverage above this.
    most = 1.01 * moments.weight / weighted.weights[weighted.weights > 0].clip(0.01).min()
    drawn = weighted.data[np.random.default_rng(0).choice(len(mass), CHUNK_ROWS, p=mass / mass.sum())]
    reached = drawn.next_observations[~drawn.terminated]
    for phi in [
        start_features,
        *([np.asarray(features(reached, policy(reached)), float)] if len(reached) else []),
    ]:
        if (unseen := np.mean(np.sum(phi.T * linalg.cho_solve(factor, phi.T), axis=0) > most)) > MAX_UNSEEN:
            return f"the logs hold nothing like the policy's action in {unseen:.0%} of the states that matter"
    if (lost := chosen.assessment.ridge_loss) > MAX_LOST:
        return f"λ takes about {min(lost, 1):.0%} of the value"
    return ""


def _too_short(data: Transitions, policy: Actor, features: FeatureMap, gamma: float, ridge: float) -> str:
    """Residuals cannot show what would happen after the logs end, if their states were still moving on."""
    beyond = gamma ** np.bincount(np.cumsum(data.starts)).max()
    ends = data.next_observations[np.roll(data.starts, -1) & ~data.terminated]
    if beyond <= MAX_BEYOND or len(ends) == 0:
        return ""
    ends = ends[:: -(-len(ends) // CHUNK_ROWS)]
    # Unweighted, as the weights pile up where the logs end.
    moments = accumulate(
        [data[np.random.default_rng(0).permutation(len(data))[:END_CHECK_ROWS]]], policy, features
    )
    if diagnose(moments, gamma, ridge, features(ends, policy(ends))).coverage >= MIN_END_COVERAGE:
        return ""
    return f"{beyond:.0%} of the horizon lies past the longest episode, and episodes stop in unusual states"


def _bias(
    weighted: Weighted, policy: Actor, features: FeatureMap, gamma: float, chosen: Candidate, start: Array
) -> float:
    """The Bellman errors that bootstrapping can pile up, and what λ takes."""
    found = chosen.assessment
    piled = found.spectral_radius * found.bellman_residual / np.sqrt(found.min_singular_value)
    if found.mismatch <= MAX_MISMATCH:
        # Random rewards fill the residual too. One-step returns give the same value unless there is bias.
        single = union(weighted_folds(replace(weighted, traces=0 * weighted.traces), policy, features, gamma))
        piled = np.fmin(
            piled, abs(predict(lstd(single, gamma, chosen.ridge), start[None]).item() - chosen.value)
        )
    return float(piled + found.ridge_loss * abs(chosen.value))
