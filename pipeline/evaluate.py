"""The user's own policies on their own logs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any, Literal

import numpy as np

from shiftlab.features.fourier import fourier
from shiftlab.features.last_layer import last_layer
from shiftlab.features.learned import OBJECTIVES, learned
from shiftlab.features.networks import Agent
from shiftlab.offline import Box, Discrete, FeatureMap, Policy, Transitions
from shiftlab.offline.evaluation import difference, estimate
from shiftlab.offline.fits import predict
from shiftlab.offline.spaces import ActionSpace
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError, about
from shiftlab.pipeline.readers.columns import ReadOptions, check_size
from shiftlab.pipeline.readers.episodes import Log
from shiftlab.pipeline.readers.logs import Source, fitted, read_log, source_name
from shiftlab.pipeline.readers.normalization import check_unnormalized
from shiftlab.pipeline.readers.policies import check_policy_fits, read_policy
from shiftlab.pipeline.seeds import stream
from shiftlab.pipeline.simulators.task import Task
from shiftlab.pipeline.simulators.values import Rollouts, check_cost
from shiftlab.pipeline.threads import one_thread
from shiftlab.reports.evaluation import Comparison, Evaluation, PolicyResult, Truth
from shiftlab.reports.evaluation_page import MARKER, OUTPUTS, write_evaluation

FilePath = str | os.PathLike[str]
PolicySource = FilePath | Policy

FEATURES = ("last_layer", "fourier", *OBJECTIVES)
FEATURE_ROWS, LEARNING_ROWS = 20_000, 200_000
TRUTH_EPISODES, TRUTH_TOLERANCE = 100, 1e-4


@dataclass(frozen=True)
class _Subject:
    """A policy under evaluation. `unchecked` is its zip, if nothing was said of VecNormalize."""

    name: str
    policy: Policy
    size: int
    actions: ActionSpace
    unchecked: Path | None = None


def evaluate(
    policy: PolicySource | Sequence[PolicySource],
    data: Source | Sequence[Source],
    *,
    gamma: float = 0.99,
    features: str | FeatureMap | None = None,
    env: str | None = None,
    out: FilePath | None = None,
    columns: Mapping[str, str] | None = None,
    episode_ends: Literal["terminated", "truncated"] | None = None,
    time_limit: int | None = None,
    normalization: FilePath | Sequence[FilePath] | None = None,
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
    options = ReadOptions(columns or {}, episode_ends, time_limit)
    policies, sources = _listed(policy, "--policy"), _listed(data, "--data")
    statistics = (
        [None] * len(policies) if normalization is None else _listed(normalization, "--normalization")
    )
    if len(statistics) != len(policies):
        raise InputError("--normalization: give it once for each policy, in order, as FILE or none")
    if out is not None:
        _check_folder(Path(out))
    task = _task(env, gamma) if env else None
    loaded = [_load(each, given, features, task) for each, given in zip(policies, statistics, strict=True)]

    logs = [(source_name(source), read_log(source, options)) for source in sources]
    check_size(sum(len(log.transitions) for _, log in logs))
    subjects = [
        each if isinstance(each, _Subject) else _callable(each, index, logs, task)
        for index, each in enumerate(loaded)
    ]
    for subject in subjects:
        rows = _rows_for(subject, logs)
        if subject.unchecked:
            check_unnormalized(subject.unchecked, rows, "--normalization ")
    starts = np.concatenate([log.starts for _, log in logs])
    if len(starts) == 0:
        raise InputError("--data: no episode has its first step")

    with one_thread():
        results = [_judge(subject, rows, starts, features, gamma, task) for subject in subjects]
    evaluation = Evaluation(
        gamma=gamma,
        transitions=len(rows),
        episodes=int(rows.starts.sum()),
        dropped_rows=sum(log.dropped for _, log in logs),
        start_states=len(starts),
        episodes_cut_short=sum(log.cut_short for _, log in logs),
        logged_return=sum(float(gamma**log.ages @ log.rewards) for _, log in logs) / len(starts),
        policies=results,
        comparisons=_comparisons(results),
    )
    if out is not None:
        write_evaluation(evaluation, Path(out))
    return evaluation


def _listed(given: Any, option: str) -> list[Any]:
    listed = list(given) if isinstance(given, list | tuple) else [given]
    if not listed:
        raise InputError(f"{option}: needs at least one")
    return listed


def _check_folder(out: Path) -> None:
    if out.is_file() or (any((out / name).exists() for name in OUTPUTS) and not (out / MARKER).exists()):
        raise InputError(f"--out: {out} holds something other than an evaluation; choose another folder")


def _task(env: str, gamma: float) -> Task:
    task = Task(env)
    with about("--env"):
        _ = task.facts
    with about("--gamma"):
        check_cost(TRUTH_EPISODES, gamma, TRUTH_TOLERANCE)
    return task


def _load(source: Any, statistics: Any, features: Any, task: Task | None) -> _Subject | Policy:
    """Everything about a policy that can be checked before its logs are read."""
    if not isinstance(source, str | os.PathLike):
        if not callable(source) or statistics not in (None, "none") or features == "last_layer":
            raise InputError(
                "a policy is an SB3 zip's path or a function of observations; "
                "a function has no last_layer features, and does its own normalising"
            )
        return source  # type: ignore[no-any-return]
    path = Path(source)
    agent = read_policy(path, None if statistics in (None, "none") else Path(statistics))
    with about(os.fspath(source)):
        if task:
            check_policy_fits(agent, task)
        if features == "last_layer":
            last_layer(agent)
    return _Subject(
        os.fspath(source), agent, agent.observation_size, agent.actions, None if statistics else path
    )


def _callable(function: Policy, index: int, logs: Sequence[tuple[str, Log]], task: Task | None) -> _Subject:
    """A function has no stated action space. It is discrete if it answers with integers."""
    name = f"{getattr(function, '__name__', 'policy')} (policy {index + 1})"
    observations = logs[0][1].transitions.observations
    sample = observations[:: -(-len(observations) // FEATURE_ROWS)]
    answer = np.asarray(function(sample))
    if answer.ndim not in (1, 2) or len(answer) != len(sample):
        raise InputError(f"{name}: given observations {sample.shape}, it returned actions {answer.shape}")
    width = answer.size // len(sample)
    logged = [log.transitions.actions for _, log in logs]
    actions: ActionSpace = Box((-np.inf,) * width, (np.inf,) * width)
    if task:
        actions = task.facts.actions
    elif answer.dtype.kind in "biu" and width == 1 and answer.min() >= 0:
        actions = Discrete(int(max(answer.max(), *(each.max() for each in logged))) + 1)

    def policy(states: Array) -> Array:
        taken = np.asarray(function(states))
        if not isinstance(actions, Discrete):
            taken = taken.astype(np.float32).reshape(len(states), -1)
            if not (np.abs(taken - taken.clip(actions.low, actions.high)) <= 1e-5).all():
                raise InputError(f"{name}: it takes actions that are NaN or outside the task's bounds")
            return taken
        if not np.isin(taken, np.arange(actions.count)).all():
            raise InputError(f"{name}: it takes actions outside 0 to {actions.count - 1}")
        return taken.astype(np.int64).reshape(len(states))

    return _Subject(name, policy, task.facts.observation_size if task else sample.shape[1], actions)


def _rows_for(subject: _Subject, logs: Sequence[tuple[str, Log]]) -> Transitions:
    parts = []
    for name, log in logs:
        with about(f"{name} does not fit {subject.name}"):
            parts.append(fitted(log, subject.size, subject.actions))
    return parts[0] if len(parts) == 1 else Transitions.concatenate(parts)


def _feature_map(subject: _Subject, rows: Transitions, features: Any, gamma: float) -> tuple[str, FeatureMap]:
    policy = subject.policy
    if callable(features):
        return getattr(features, "__name__", "custom"), features
    if features in (None, "last_layer") and isinstance(policy, Agent) and policy.has_q_network:
        return "last_layer", last_layer(policy)
    # Whole episodes in random order, as a log is often sorted by where it came from.
    episodes = np.cumsum(rows.starts) - 1
    turns = np.random.default_rng(0).permutation(episodes[-1] + 1)[episodes]
    order, actions = np.argsort(turns, kind="stable"), subject.actions
    if features in OBJECTIVES:
        return features, learned(
            rows[order[:LEARNING_ROWS]], policy, actions, gamma, 0, features
        ).feature_map(actions)
    return "fourier", fourier(rows[order[:FEATURE_ROWS]], policy, actions, gamma, seed=0).feature_map(actions)


def _bounded(actions: ActionSpace, rows: Transitions) -> ActionSpace:
    """Where a function states no bounds, the logs' range stands in for them."""
    if isinstance(actions, Discrete) or np.isfinite(actions.low).all():
        return actions
    return Box(tuple(rows.actions.min(axis=0).tolist()), tuple(rows.actions.max(axis=0).tolist()))


def _judge(
    subject: _Subject, rows: Transitions, starts: Array, features: Any, gamma: float, task: Task | None
) -> PolicyResult:
    subject = replace(subject, actions=_bounded(subject.actions, rows))
    with about(subject.name):
        name, feature_map = _feature_map(subject, rows, features, gamma)
        found = estimate(rows, starts, subject.policy, subject.actions, feature_map, gamma)
        truth = None
        if task:
            fresh = Rollouts(task, TRUTH_EPISODES, stream(0, "evaluate"), gamma, TRUTH_TOLERANCE).starts(
                subject.policy
            )
            phi = feature_map(fresh.observations, subject.policy(fresh.observations))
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
