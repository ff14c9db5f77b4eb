"""From what the user gave to checked policies and rows."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from shiftlab.offline import Actor, Box, Discrete, Transitions
from shiftlab.offline.policies import Deterministic, Policy
from shiftlab.offline.spaces import ActionSpace
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError, about
from shiftlab.pipeline.policies.normalization import check_unnormalized
from shiftlab.pipeline.policies.sb3 import check_policy_fits, read_policy
from shiftlab.pipeline.readers.columns import ReadOptions
from shiftlab.pipeline.readers.episodes import Log
from shiftlab.pipeline.readers.logs import Source, fitted, read_logs
from shiftlab.pipeline.simulators.task import Task

FilePath = str | os.PathLike[str]
PolicySource = FilePath | Actor

PROBE_ROWS = 20_000


@dataclass(frozen=True)
class Subject:
    """A policy under evaluation. `unchecked` is its zip, if nothing was said of VecNormalize."""

    name: str
    policy: Policy
    size: int
    unchecked: Path | None = None


@dataclass(frozen=True)
class Inputs:
    """All the policies share one kind of action space, with finite bounds, in which `rows` hold actions."""

    subjects: Sequence[Subject]
    logs: Sequence[Log]
    rows: Transitions
    starts: Array


def gather(
    policy: PolicySource | Sequence[PolicySource],
    data: Source | Sequence[Source],
    options: ReadOptions,
    normalization: FilePath | Sequence[FilePath] | None,
    stochastic: bool,
    task: Task | None,
) -> Inputs:
    policies, sources = _listed(policy, "--policy"), _listed(data, "--data")
    statistics = (
        [None] * len(policies) if normalization is None else _listed(normalization, "--normalization")
    )
    if len(statistics) != len(policies):
        raise InputError("--normalization: give it once for each policy, in order, as FILE or none")
    loaded = [_load(each, given, task) for each, given in zip(policies, statistics, strict=True)]
    logs = read_logs(sources, options)
    subjects = [
        each if isinstance(each, Subject) else _callable(each, index, logs, task)
        for index, each in enumerate(loaded)
    ]
    for subject in subjects:
        rows = _rows_for(subject, logs)
        if subject.unchecked:
            check_unnormalized(subject.unchecked, rows, "--normalization ")
    starts = np.concatenate([log.starts for _, log in logs])
    if len(starts) == 0:
        raise InputError("--data: no episode has its first step")

    subjects = [_bounded(subject, rows) for subject in subjects]
    return Inputs(subjects, [log for _, log in logs], rows, starts)


def _bounded(subject: Subject, rows: Transitions) -> Subject:
    if not isinstance(stated := subject.policy, Deterministic):
        return subject
    wanted = stated(rows.observations[:: -(-len(rows) // PROBE_ROWS)])
    actions = stated.actions.bounded(np.concatenate([rows.actions, wanted]))
    return replace(subject, policy=_Unchecked(stated, actions))


@dataclass(frozen=True)
class _Unchecked(Policy):
    """Its bounds only give a scale, so it may act outside them."""

    policy: Policy
    actions: ActionSpace

    def __call__(self, observations: Array, rng: np.random.Generator | None = None) -> Array:
        return self.policy(observations, rng)


def _listed(given: Any, option: str) -> list[Any]:
    listed = list(given) if isinstance(given, list | tuple) else [given]
    if not listed:
        raise InputError(f"{option}: needs at least one")
    return listed


def _load(source: Any, statistics: Any, task: Task | None) -> Subject | Actor:
    """Everything about a policy that can be checked before its logs are read."""
    if not isinstance(source, str | os.PathLike):
        if not callable(source) or statistics not in (None, "none"):
            raise InputError(
                "a policy is an SB3 zip's path or a function of observations; "
                "a function does its own normalising"
            )
        return source  # type: ignore[no-any-return]
    path = Path(source)
    agent = read_policy(path, None if statistics in (None, "none") else Path(statistics))
    with about(os.fspath(source)):
        if task:
            check_policy_fits(agent, task)
    return Subject(os.fspath(source), agent, agent.observation_size, None if statistics else path)


def _callable(function: Actor, index: int, logs: Sequence[tuple[str, Log]], task: Task | None) -> Subject:
    """A function has no stated action space. It is discrete if it answers with integers."""
    name = f"{getattr(function, '__name__', 'policy')} (policy {index + 1})"
    observations = logs[0][1].transitions.observations
    sample = observations[:: -(-len(observations) // PROBE_ROWS)]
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

    size = task.facts.observation_size if task else sample.shape[1]
    return Subject(name, Deterministic(function, actions), size)


def _rows_for(subject: Subject, logs: Sequence[tuple[str, Log]]) -> Transitions:
    parts = []
    for name, log in logs:
        with about(f"{name} does not fit {subject.name}"):
            parts.append(fitted(log, subject.size, subject.policy.actions))
    return parts[0] if len(parts) == 1 else Transitions.concatenate(parts)
