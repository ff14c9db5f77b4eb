"""The user's own policies on their own logs."""

from collections.abc import Sequence
from itertools import combinations
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from shiftlab.offline import FeatureMap, Policy, Problem
from shiftlab.offline.estimates import Estimate, estimate
from shiftlab.offline.neural.rollouts import MAX_STEPS
from shiftlab.offline.transitions import Array
from shiftlab.offline.uncertainty import margin
from shiftlab.pipeline.errors import InputError, about
from shiftlab.pipeline.evaluate.inputs import FilePath, PolicySource, gather
from shiftlab.pipeline.evaluate.methods import DEFAULT, LINEAR, Given, Methods
from shiftlab.pipeline.folders import EVALUATION, claim
from shiftlab.pipeline.progress import when_slow
from shiftlab.pipeline.readers.columns import ReadOptions
from shiftlab.pipeline.readers.logs import Source
from shiftlab.pipeline.seeds import stream
from shiftlab.pipeline.threads import one_thread
from shiftlab.reports.evaluation.result import Comparison, Evaluation, PolicyResult, Truth

if TYPE_CHECKING:
    from shiftlab.pipeline.simulators.values import Rollouts

MAX_STARTS, MAX_GAMMA = 50_000, 0.999999
TRUTH_EPISODES, TRUTH_TOLERANCE = 100, 1e-4


def evaluate(
    policy: PolicySource | Sequence[PolicySource],
    data: Source | Sequence[Source],
    *,
    gamma: float = 0.99,
    horizon: int | None = None,
    estimator: Given | Sequence[Given] | None = None,
    features: str | FeatureMap | None = None,
    config_dir: FilePath | None = None,
    seed: int = 0,
    env: str | None = None,
    out: FilePath | None = None,
    normalization: FilePath | Sequence[FilePath] | None = None,
    stochastic: bool = False,
    **reading: Any,
) -> Evaluation:
    """Each policy's discounted value at the start states of `data`, with a 95% interval.

    A policy is an SB3 zip or a function from observations (n, k) to actions. Data is a file, a
    Minari id, a dict of arrays, a DataFrame or `Transitions`. Bad input raises `InputError`, a
    `ValueError`. docs/evaluate.md describes the other arguments and the result.
    """
    _check(gamma, horizon, seed)
    others = [estimator] if isinstance(estimator, str) or callable(estimator) else estimator or ()
    methods = Methods.asked(others, features, [Path(config_dir).expanduser()] if config_dir else [])
    for name, each in methods.estimators.items():
        if horizon and "problem" not in each.takes:
            asked = "--features" if features and name == LINEAR else name
            raise InputError(f"--horizon: {asked} values an infinite horizon only")
    folder = None if out is None else claim(Path(out).expanduser(), EVALUATION, "--out")
    simulator = _simulator(env, gamma, horizon, seed) if env else None
    options = ReadOptions(**{name: given for name, given in reading.items() if given is not None})

    with one_thread(), when_slow():
        inputs = gather(
            policy, data, options, normalization, stochastic, simulator.task if simulator else None
        )
        logs, rows, starts = inputs.logs, inputs.rows, inputs.starts
        policies = [subject.policy for subject in inputs.subjects]
        problem = Problem([rows], policies, gamma, _sample(starts, seed), seed, horizon)
        fits, results = methods.fit(problem), []
        for index, subject in enumerate(inputs.subjects):
            (reference,) = fits[DEFAULT][index]
            if not reference.uncertainty:
                raise InputError(f"--config-dir: {DEFAULT} gives all the intervals, so rename your own")
            found = {name: estimate(each[index], reference, problem.bounds) for name, each in fits.items()}
            name = next(iter(found))
            answer = found.pop(name)
            with about(subject.name):
                truth = _truth(simulator, subject.policy, answer) if simulator else None
            label, raw = methods.label(name, policies), subject.unchecked is not None
            results.append(
                PolicyResult(
                    subject.name, name, label, answer, found, truth, raw, subject.notes, reference.trace
                )
            )
    counted = [gamma**log.ages * (log.ages < (horizon or np.inf)) @ log.rewards for log in logs]
    evaluation = Evaluation(
        gamma=gamma,
        horizon=horizon,
        transitions=len(rows),
        episodes=int(rows.starts.sum()),
        dropped_rows=sum(log.dropped for log in logs),
        start_states=len(starts),
        episodes_cut_short=sum(log.cut_short for log in logs),
        logged_return=float(sum(counted)) / len(starts),
        repairs=[note for log in logs for note in log.notes],
        policies=results,
        comparisons=_comparisons(results),
    )
    if folder:
        from shiftlab.reports.evaluation.page import write_evaluation

        with folder.drafting() as draft:
            write_evaluation(evaluation, rows, draft)
    return evaluation


def _check(gamma: float, horizon: int | None, seed: int) -> None:
    if horizon is not None and not (isinstance(horizon, Integral) and 1 <= horizon <= MAX_STEPS):
        raise InputError(f"--horizon: must be a whole number from 1 to {MAX_STEPS:,}; got {horizon!r}")
    if not (0 <= gamma < 1 or (horizon and gamma == 1)):
        raise InputError(f"--gamma: must be a number in [0, 1), or 1 with --horizon; got {gamma}")
    if gamma > MAX_GAMMA and not horizon:
        raise InputError(f"--gamma: above {MAX_GAMMA} it needs --horizon; got {gamma}")
    if not (isinstance(seed, Integral) and 0 <= seed < 2**32):
        raise InputError(f"--seed: must be a whole number from 0 to {2**32 - 1}; got {seed!r}")


def _sample(starts: Array, seed: int) -> Array:
    return (
        starts if len(starts) <= MAX_STARTS else np.random.default_rng(seed).permutation(starts)[:MAX_STARTS]
    )


def _simulator(env: str, gamma: float, horizon: int | None, seed: int) -> Rollouts:
    from shiftlab.pipeline.simulators.task import Task
    from shiftlab.pipeline.simulators.values import Rollouts, check_cost

    task = Task(env)
    with about("--env"):
        _ = task.facts
    if not horizon:
        with about("--gamma"):
            check_cost(TRUTH_EPISODES, gamma, TRUTH_TOLERANCE)
    return Rollouts(task, TRUTH_EPISODES, stream(seed, "evaluate"), gamma, TRUTH_TOLERANCE, steps=horizon)


def _truth(simulator: Rollouts, policy: Policy, answer: Estimate) -> Truth:
    fresh = simulator.starts(policy.drawing(simulator.seed))
    there = float(answer.chosen.at(fresh.observations).mean()) if answer.chosen and answer.chosen.at else None
    noise = float((fresh.values - fresh.values[0]).std(ddof=1) / np.sqrt(len(fresh.values)))
    return Truth(float(fresh.values.mean()), noise, there)


def _comparisons(results: Sequence[PolicyResult]) -> list[Comparison]:
    def compare(first: PolicyResult, second: PolicyResult) -> Comparison:
        higher, lower = first.estimate.uncertainty, second.estimate.uncertainty
        if first.value is None or second.value is None or not (higher and lower):
            return Comparison(first.policy, second.policy)
        return Comparison(first.policy, second.policy, first.value - second.value, margin(higher, lower))

    return [compare(*pair) for pair in combinations(sorted(results, key=PolicyResult.rank), 2)]
