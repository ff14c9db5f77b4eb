"""The user's own policies on their own logs."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from shiftlab.features.fourier import fourier
from shiftlab.features.last_layer import last_layer
from shiftlab.features.learned import OBJECTIVES, learned
from shiftlab.offline import FeatureMap, Transitions
from shiftlab.offline.fits import predict
from shiftlab.offline.linear.evaluation import difference, estimate
from shiftlab.offline.policies import mean_features
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError, about
from shiftlab.pipeline.evaluate.inputs import FilePath, PolicySource, Subject, gather
from shiftlab.pipeline.folders import EVALUATION, claim
from shiftlab.pipeline.readers.columns import ReadOptions
from shiftlab.pipeline.readers.logs import Source
from shiftlab.pipeline.seeds import stream
from shiftlab.pipeline.simulators.task import Task
from shiftlab.pipeline.simulators.values import Rollouts, check_cost
from shiftlab.pipeline.threads import one_thread
from shiftlab.reports.evaluation.page import write_evaluation
from shiftlab.reports.evaluation.result import Comparison, Evaluation, PolicyResult, Truth

FEATURES = ("last_layer", "fourier", *OBJECTIVES)
FEATURE_ROWS, LEARNING_ROWS = 20_000, 200_000
TRUTH_EPISODES, TRUTH_TOLERANCE = 100, 1e-4


def evaluate(
    policy: PolicySource | Sequence[PolicySource],
    data: Source | Sequence[Source],
    *,
    gamma: float = 0.99,
    features: str | FeatureMap | None = None,
    env: str | None = None,
    out: FilePath | None = None,
    normalization: FilePath | Sequence[FilePath] | None = None,
    stochastic: bool = False,
    **reading: Any,
) -> Evaluation:
    """Each policy's discounted value, over an infinite horizon, at the start states of `data`.

    A policy is an SB3 zip or a function from observations (n, k) to actions. Data is a file, a
    Minari id, a dict of arrays, a DataFrame or `Transitions`. Bad input raises `InputError`, a
    `ValueError`. docs/evaluate.md describes the other arguments and the result.
    """
    if not 0 <= gamma < 1:
        raise InputError(f"--gamma: must be a number in [0, 1); got {gamma}")
    if not (callable(features) or features in (None, *FEATURES)):
        raise InputError(f"--features: must be a function or one of {', '.join(FEATURES)}; got {features!r}")
    folder = None if out is None else claim(Path(out), EVALUATION, "--out")
    task = _task(env, gamma) if env else None
    options = ReadOptions(**{name: given for name, given in reading.items() if given is not None})
    inputs = gather(policy, data, options, normalization, stochastic, task)
    subjects, logs, rows, starts = inputs.subjects, inputs.logs, inputs.rows, inputs.starts

    with one_thread():
        results = [_judge(subject, rows, starts, features, gamma, task) for subject in subjects]
    evaluation = Evaluation(
        gamma=gamma,
        transitions=len(rows),
        episodes=int(rows.starts.sum()),
        dropped_rows=sum(log.dropped for log in logs),
        start_states=len(starts),
        episodes_cut_short=sum(log.cut_short for log in logs),
        logged_return=sum(float(gamma**log.ages @ log.rewards) for log in logs) / len(starts),
        policies=results,
        comparisons=_comparisons(results),
    )
    if folder:
        with folder.drafting() as draft:
            write_evaluation(evaluation, draft)
    return evaluation


def _task(env: str, gamma: float) -> Task:
    task = Task(env)
    with about("--env"):
        _ = task.facts
    with about("--gamma"):
        check_cost(TRUTH_EPISODES, gamma, TRUTH_TOLERANCE)
    return task


def _feature_map(subject: Subject, rows: Transitions, features: Any, gamma: float) -> tuple[str, FeatureMap]:
    policy = subject.policy
    if callable(features):
        return getattr(features, "__name__", "custom"), features
    if features == "last_layer" or (features is None and getattr(policy, "has_q_network", False)):
        return "last_layer", last_layer(policy)
    # Whole episodes in random order, as a log is often sorted by where it came from.
    episodes = np.cumsum(rows.starts) - 1
    turns = np.random.default_rng(0).permutation(episodes[-1] + 1)[episodes]
    order, actions, act = np.argsort(turns, kind="stable"), policy.actions, policy.drawing(0)
    if features in OBJECTIVES:
        return features, learned(rows[order[:LEARNING_ROWS]], act, actions, gamma, 0, features).feature_map(
            actions
        )
    return "fourier", fourier(rows[order[:FEATURE_ROWS]], act, actions, gamma, seed=0).feature_map(actions)


def _judge(
    subject: Subject, rows: Transitions, starts: Array, features: Any, gamma: float, task: Task | None
) -> PolicyResult:
    with about(subject.name):
        name, feature_map = _feature_map(subject, rows, features, gamma)
        act = subject.policy.drawing(1)
        found = estimate(rows, starts, act, subject.policy.actions, feature_map, gamma)
        truth = None
        if task:
            fresh = Rollouts(task, TRUTH_EPISODES, stream(0, "evaluate"), gamma, TRUTH_TOLERANCE).starts(act)
            phi = mean_features(feature_map, act, fresh.observations)
            there = float(predict(found.chosen.theta, phi).mean()) if found.chosen else None
            noise = float((fresh.values - fresh.values[0]).std(ddof=1) / np.sqrt(len(fresh.values)))
            truth = Truth(float(fresh.values.mean()), noise, there)
    return PolicyResult(subject.name, name, found, truth, assumed_raw=subject.unchecked is not None)


def _comparisons(results: Sequence[PolicyResult]) -> list[Comparison]:
    ranked = sorted(results, key=lambda result: np.inf if result.value is None else -result.value)
    return [
        Comparison(first.policy, second.policy, *(difference(first.estimate, second.estimate) or ()))
        for first, second in combinations(ranked, 2)
    ]
