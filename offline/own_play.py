"""Where the logs hold a policy's own episodes, their returns correct a model's value."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import kolmogorov, stdtrit

from shiftlab.offline.estimators import Problem
from shiftlab.offline.fits import Fit
from shiftlab.offline.pairs import chunked
from shiftlab.offline.policies import Policy
from shiftlab.offline.transitions import Array, Transitions, keys
from shiftlab.offline.uncertainty import Uncertainty, Z

MAX_ROWS, MIN_EPISODES = 500_000, 5
SAME, TIES, LUCK, UNFAIR = 1e-6, 1e-3, 0.1, 1e-4


def corrected(estimate: Callable[[Array], Fit], problem: Problem, policy: Policy) -> Fit:
    """The regression estimator: mean G + β·(mean V̂ at all starts − mean V̂ at its own episodes' starts).

    G is an own episode's return, and V̂ of its last state if it was cut off. The model's fit stands if its
    interval is narrower and agrees with that.
    """
    fit = replace(estimate(problem.states), at=lambda states: estimate(states).values)
    if policy.samples or (own := _own_episodes(problem, policy)) is None:
        return fit
    assert fit.uncertainty
    weights, episodes = (
        problem.gamma**own.ages * (own.ages < (problem.horizon or np.inf)),
        own.starts.cumsum() - 1,
    )
    returns, last = np.bincount(episodes, weights * own.rewards), np.roll(own.starts, -1)
    left = problem.gamma * weights[last] * ~own.terminated[last]
    tail = Uncertainty()
    if problem.horizon:
        if (left * (own.ages[last] + 1 < problem.horizon)).any():
            return fit
    elif (cut := left > problem.discounts[-1]).any():
        after = estimate(own.next_observations[last][cut])
        returns[cut] += left[cut] * after.values
        tail = after.uncertainty or tail

    order = np.argsort(known := keys(problem.states))
    modelled = fit.values[order[np.searchsorted(known, keys(own.observations[own.starts]), sorter=order)]]
    count, gap = len(returns), fit.values.mean() - modelled.mean()
    typical = modelled.var() > 0 and abs(gap) <= 3 * modelled.std() / np.sqrt(count)
    slope = np.clip(np.cov(returns, modelled)[0, 1] / modelled.var(ddof=1), 0, 1) if typical else 1
    value, share = returns.mean() + slope * gap, left.mean()
    spread = (returns - slope * modelled).std(ddof=2) / np.sqrt(count) * stdtrit(count - 2, 0.975) / Z
    errors = np.array([spread, share * tail.noise / Z])
    cause = f"its own episodes stop early, and after them {tail.cause}"
    found = Uncertainty(
        {f"own play {id(policy)}": errors}, share * tail.below, share * tail.above, problem.limits, cause
    )

    (low, high), (least, most) = fit.uncertainty.interval(fit.values.mean()), found.interval(value)
    if high - low <= most - least and least <= fit.values.mean() <= most:
        return fit
    # Episodes that never met a reward that other rows did say nothing of its chance.
    alike = problem.data.rewards[np.isin(problem.data.terminated, np.unique(own.terminated))]
    if np.ptp(own.rewards) == 0 < np.ptp(alike) and low <= value <= high:
        return fit
    shift = value - fit.values.mean()
    moved = Fit.within(fit.values + shift, found, problem.bounds)
    return replace(moved, at=lambda states: estimate(states).values + shift, rows=fit.rows, trace=fit.trace)


def _own_episodes(problem: Problem, policy: Policy) -> Transitions | None:
    """Those from the states to value, unless other policies' episodes could pass for them by luck.

    Lucky ones would be the short ones, and so no fair sample. Nor are those from only some kinds of start.
    """

    def agrees(rows: Transitions) -> Array:
        return policy.actions.distance(chunked(policy, rows.observations), rows.actions) <= SAME

    data = problem.data
    firsts, episodes = data[data.starts], data.starts.cumsum() - 1
    valued = np.isin(keys(firsts.observations), keys(problem.states))
    possible = agrees(firsts) & valued
    possible &= (np.bincount(episodes) * possible).cumsum() <= MAX_ROWS
    if possible.sum() < MIN_EPISODES:
        return None
    rows = replace(data, episodes=episodes)[possible[episodes]]
    episodes, same = rows.starts.cumsum() - 1, agrees(rows)
    # Rounding can break a tie between two actions either way.
    own = (np.bincount(episodes, ~same) == 0) | (np.mean(~same) < TIES)
    others = same[~own[episodes] & ~rows.starts]
    lucky = np.sum(others.mean() ** (np.bincount(episodes) - 1)) if len(others) else 0
    if own.sum() < max(MIN_EPISODES, lucky / LUCK):
        return None
    possible[possible] = own
    unfair = _differ(firsts.observations[possible], firsts.observations[valued & ~possible])
    return None if unfair else rows[own[episodes]]


def _differ(some: Array, rest: Array) -> bool:
    """Whether any coordinate is distributed differently, by the Kolmogorov–Smirnov test."""
    if not len(rest):
        return False
    gaps = []
    for first, second in zip(np.sort(some.T), np.sort(rest.T), strict=True):
        shares = (
            np.searchsorted(each, np.append(first, second), "right") / len(each) for each in (first, second)
        )
        gaps.append(np.abs(np.subtract(*shares)).max())
    return bool(kolmogorov(max(gaps) / np.sqrt(1 / len(some) + 1 / len(rest))) * len(gaps) < UNFAIR)
