"""The `model` estimator: each policy is rolled out in a simulator that is learned from the logs."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.cluster.vq import vq

from shiftlab.offline.estimators import Problem
from shiftlab.offline.fits import Fit, Trace
from shiftlab.offline.neural import calibration
from shiftlab.offline.neural.dynamics import RANGE_ROWS, Dynamics, learn
from shiftlab.offline.neural.rollouts import Rollouts, roll_out
from shiftlab.offline.own_play import corrected
from shiftlab.offline.policies import Policy
from shiftlab.offline.tables import Table, is_table
from shiftlab.offline.transitions import Array, keys
from shiftlab.offline.uncertainty import Uncertainty, escape_bias

LANES, LARGE_LANES = 512, 192
LEAST_ROWS = 30
"""Fewer cannot rule out an outcome that comes one time in ten. In a table, only repeated steps count."""
FEW = "the logs hold too few like steps to show what is left to chance; log more episodes"
ROUGH = "the model fits even the logged steps only roughly; more rows would help"

log = logging.getLogger(__name__)


@torch.no_grad()
def model(problem: Problem, effort: float = 1) -> list[Fit]:
    """`effort` multiplies the training steps."""
    if not 0 < effort < np.inf:
        raise ValueError(f"effort must be a number above 0; got {effort!r}")
    if is_table(problem):
        table = Table(problem)
        estimate, evidence = table.fit, table.repeats
    else:
        dynamics = learn(problem.data, problem.policies[0].actions, effort, problem.seed)
        estimate, evidence = partial(_fit, dynamics, problem), dynamics.rows
    fits = []
    for index, policy in enumerate(problem.policies, start=1):
        if len(problem.policies) > 1:
            log.info("valuing policy %s of %s", index, len(problem.policies))
        fits.append(corrected(partial(estimate, policy), problem, policy))
    return fits if evidence >= LEAST_ROWS else [_unproven(each, problem) for each in fits]


def _unproven(fit: Fit, problem: Problem) -> Fit:
    below, above = escape_bias(float(fit.values.mean()), 0, 1, problem.limits)
    found = Uncertainty({}, below, above, problem.limits, FEW)
    return replace(fit, verdict="unusable", reason=FEW, uncertainty=found)


def _fit(dynamics: Dynamics, problem: Problem, policy: Policy, states: Array) -> Fit:
    """A sample of the distinct states is rolled out, and each of the rest takes the nearest one's value."""
    lanes = LARGE_LANES if dynamics.model.large else LANES
    # In the order of their keys, which is as good as random.
    _, firsts, index = np.unique(keys(states), return_index=True, return_inverse=True)
    starts, scale = states[firsts[:lanes]], dynamics.sd[: dynamics.size].numpy()
    nearest = np.where(index < lanes, index, vq(states / scale, starts / scale)[0])
    random = policy.samples or bool(dynamics.drawn.any())
    repeats = lanes // len(starts) if random else 1
    played = roll_out(dynamics, problem, policy, np.repeat(starts, repeats, axis=0))

    weights = np.repeat(np.bincount(nearest, minlength=len(starts)) / len(states) / repeats, repeats)
    by_lane, by_member = played.returns.mean(axis=0), played.returns @ weights
    values, members = by_lane.reshape(-1, repeats).mean(axis=1), len(by_member)
    value = float(by_member.mean())
    unplayed = 1 - len(starts) / len(firsts)
    # Lanes line up only between policies that repeat each start as often.
    errors = {
        "members": calibration.spread(len(dynamics.errors)) * (by_member - value) / np.sqrt(members - 1),
        f"luck in {repeats} repeats": ((played.returns - by_lane) * weights).ravel()
        / np.sqrt(members * (members - 1)),
        "size of chance": np.array([value * float(dynamics.chance.mean()) / np.sqrt(len(dynamics.errors))]),
        f"starts in {repeats} repeats": (by_lane - value) * weights * np.sqrt(unplayed),
    }
    kept, escaped = (float(each.mean(axis=0) @ weights) for each in (played.kept, played.escaped))
    limits, least = _limits(problem, value), calibration.bias(dynamics.roughness) * abs(value)
    below, above = escape_bias(value, kept, escaped, limits)
    cause = _cause(played, dynamics.size) if max(below, above) > least else ROUGH
    found = Uncertainty(errors, below + least, above + least, limits, cause)
    fit = Fit.within(values[nearest], found, problem.bounds)
    return replace(fit, rows=dynamics.rows, trace=Trace(played.paths, played.covered))


def _limits(problem: Problem, value: float) -> tuple[float, float]:
    """A policy that outdoes nearly every logged step may go much further, unless rewards stop there."""
    rewards, steps = problem.data.rewards[:RANGE_ROWS], float(problem.discounts.sum())
    (low, high), (worst, best) = problem.limits, np.quantile(rewards, [0.01, 0.99]) * steps
    return (
        low * (calibration.OUTDOING if low < problem.bounds[0] and value < worst else 1),
        high * (calibration.OUTDOING if high > problem.bounds[1] and value > best else 1),
    )


def _cause(played: Rollouts, size: int) -> str:
    lost = 1 - played.covered
    if played.unfinished and lost[-1] < 0.5:
        return f"the rollouts stop at step {len(lost):,}, and what comes after is a guess; set a --horizon"
    step = int(np.argmax(lost >= lost[-1] / 2))
    side, column = np.unravel_index(played.excess.argmax(), played.excess.shape)
    if played.excess.sum() < lost[-1] / 2:
        where = "in states and actions unlike the logged ones"
    elif column < size:
        where = f"as observation {column} goes {('below', 'above')[side]} all that was logged"
    else:
        where = "by actions beyond those logged"
    share = f"{lost[-1]:.0%}" if lost[-1] >= 0.01 else "under 1%"
    return f"{share} of its episodes leave the logs, around step {step}, {where}; log some play there"
