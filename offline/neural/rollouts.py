"""A policy's episodes in a learned simulator, and how much of them the logs vouch for."""

import logging
import time
from dataclasses import dataclass

import numpy as np
import torch

from shiftlab.offline.estimators import Problem
from shiftlab.offline.neural import calibration
from shiftlab.offline.neural.dynamics import Dynamics
from shiftlab.offline.neural.ensemble import PROGRESS_SECONDS
from shiftlab.offline.neural.steps import MEMBERS
from shiftlab.offline.policies import Policy
from shiftlab.offline.transitions import Array

TAIL, MAX_STEPS = 0.02, 10_000
ENDED = 1e-4
PATHS, PATH_STEPS = 4, 1000
BRIEF, BRIEF_RANGE_HAZARD = 4, 3
"""The calibrated hazards add up over many steps. Where fewer than `BRIEF` count, each must weigh more."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rollouts:
    """The first three are (members, starts); `escape_bias` explains `kept` and `escaped`.

    `excess` is the share of the episodes that are lost below and above each input's logged range.
    `unfinished` says that much of the value lies past the last step.
    """

    returns: Array
    kept: Array
    escaped: Array
    covered: Array
    excess: Array
    paths: list[Array]
    unfinished: bool


def roll_out(dynamics: Dynamics, problem: Problem, policy: Policy, starts: Array) -> Rollouts:
    """Each member plays from each start. Every policy meets the same luck, so that differences are sharp."""
    acting, lucky = np.random.default_rng([problem.seed, 2]).spawn(2)
    discounts = (
        problem.discounts if problem.horizon else problem.discounts[problem.discounts >= TAIL][:MAX_STEPS]
    )
    steps, lanes = len(discounts), torch.arange(len(starts))
    states = torch.tensor(starts, dtype=torch.float32).repeat(MEMBERS, 1, 1)
    past = torch.zeros(MEMBERS, len(starts), dynamics.past_size)
    alive, trusted = torch.ones(2, MEMBERS, len(starts))
    totals, excess = (
        torch.zeros(3, MEMBERS, len(starts), dtype=torch.float64),
        torch.zeros_like(dynamics.span),
    )
    lost, paths = np.zeros(steps), np.full((min(steps, PATH_STEPS), PATHS, dynamics.size), np.nan)
    # The last tenth's mean reward stands for all the later steps.
    window = 0 if problem.horizon else steps // 10 + 1
    after = window and problem.gamma**steps
    length = min(discounts.sum(), len(problem.data) / max(int(problem.data.terminated.sum()), 1))
    brevity = max(BRIEF / float(length) - 1, 0) / (BRIEF - 1)
    urgency = torch.where(dynamics.unwatched, calibration.UNWATCHED, 1)
    stand_in, paid, reported = torch.zeros_like(totals[1]), np.zeros(steps), time.monotonic()
    for step, discount in enumerate(discounts.tolist()):
        if time.monotonic() > reported + PROGRESS_SECONDS:
            log.info("rolling out: step %s of %s", f"{step:,}", f"{steps:,}")
            reported = time.monotonic()
        if step < PATH_STEPS:
            shown = (lanes[:PATHS] < PATHS) & (alive[0, :PATHS] > 0.5)
            paths[step, lanes[:PATHS][shown].numpy()] = states[0, :PATHS][shown].numpy()
        luck = torch.from_numpy(lucky.random((MEMBERS, len(starts)), np.float32))[:, lanes]
        made = dynamics.step(states, policy(states.flatten(0, 1).numpy(), acting), past, luck)
        furthest, side = (made.beyond * urgency).flatten(2).max(dim=2)
        novelty = (made.novelty / calibration.FAMILIAR).clamp(min=1).log()
        hazards = calibration.hazard(dynamics.roughness) * novelty, calibration.RANGE_HAZARD * furthest
        if brevity:
            hazards = (
                hazards[0] + brevity * made.novelty.clamp(min=1).log(),
                hazards[1] + brevity * BRIEF_RANGE_HAZARD * furthest,
            )
        leaving = -trusted * torch.expm1(-hazards[0] - hazards[1])
        excess.view(-1).index_add_(0, side.flatten(), (leaving * (hazards[1] > hazards[0])).flatten())
        trusted, lost[step] = trusted - leaving, leaving.sum()
        weight = discount + (after / (1 - problem.gamma) / window if step >= steps - window else 0)
        totals[:, :, lanes] += torch.stack(
            [alive * weight * made.rewards, trusted * weight * made.rewards, discount * leaving]
        )
        paid[step] = weight * (alive * made.rewards).abs().sum(dtype=torch.float64)
        if weight > discount:
            stand_in[:, lanes] += trusted * (weight - discount) * made.rewards
        states, past, alive, trusted = (
            made.states,
            made.past,
            alive * (1 - made.ending),
            trusted * (1 - made.ending),
        )
        if not (going := alive.amax(dim=0) > ENDED).all():
            lanes, states, past = lanes[going], states[:, going], past[:, going]
            alive, trusted = alive[:, going], trusted[:, going]
            if len(lanes) == 0:
                break
    # The rest is a guess if the rewards come late or not at all, or if γ is so near 1 that the steps ran out.
    if late := bool(after and paid[:-window].sum() <= paid[-window:].sum() and any(problem.bounds)):
        totals[1] -= stand_in
        totals[2][:, lanes] += after * trusted
    elif after > TAIL:
        guessed = (after - TAIL) * trusted
        totals[2][:, lanes] += guessed
        totals[1][:, lanes] -= guessed * made.rewards[:, going] / (1 - problem.gamma)
    returns, kept, escaped = totals.numpy()
    every = MEMBERS * len(starts)
    shown_paths = [path[~np.isnan(path[:, 0])] for path in paths.swapaxes(0, 1)[: len(starts)]]
    covered, unfinished = 1 - lost.cumsum() / every, late or after > TAIL
    return Rollouts(returns, kept, escaped, covered, excess.numpy() / every, shown_paths, unfinished)
