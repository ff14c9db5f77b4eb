"""From what the user gave to checked policies and rows."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from shiftlab.offline.policies import Policy
from shiftlab.offline.spaces import ActionSpace, Box
from shiftlab.offline.transitions import Array, Transitions
from shiftlab.pipeline.errors import InputError, about
from shiftlab.pipeline.policies import sources
from shiftlab.pipeline.policies.answers import as_policy
from shiftlab.pipeline.policies.candidates import Candidate, Rebounded, implied_actions, is_bounded
from shiftlab.pipeline.policies.functions import Function
from shiftlab.pipeline.policies.spaces import alike, check_action_count
from shiftlab.pipeline.readers.columns import ReadOptions
from shiftlab.pipeline.readers.episodes import Log
from shiftlab.pipeline.readers.logs import Source, fitted, read_logs

if TYPE_CHECKING:
    from shiftlab.pipeline.simulators.task import Task

FilePath = str | os.PathLike[str]
PolicySource = FilePath | Policy | object
"""docs/policies.md lists what an object may be."""

MAX_POLICIES = 256
PROBE_ROWS = 20_000


@dataclass(frozen=True)
class Subject:
    """A policy under evaluation, with `notes` on how it was read.

    `unchecked` is its name if it is SB3's and nothing is known of VecNormalize.
    """

    name: str
    policy: Policy
    unchecked: str | None = None
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Inputs:
    """The subjects have distinct names and equal, bounded action spaces, in which `rows` hold actions."""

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
    given, files = _listed(policy, "--policy"), _listed(data, "--data")
    if len(given) > MAX_POLICIES:
        raise InputError(f"--policy: {len(given):,} policies are past the limit of {MAX_POLICIES}")
    statistics = [None] * len(given) if normalization is None else _listed(normalization, "--normalization")
    if len(statistics) != len(given):
        raise InputError("--normalization: give it once for each policy, in order, as FILE or none")
    loaded = [sources.load(*each, stochastic) for each in zip(given, statistics, strict=True)]
    logs = read_logs(files, options)
    starts = [log.starts for _, log in logs]
    if not any(map(len, starts)):
        raise InputError("--data: no episode has its first step")

    probe, candidates = _probe([log for _, log in logs]), {}
    for name, source, file in zip(sources.names_of(given), loaded, statistics, strict=True):
        with about(name):
            candidates[name] = sources.candidate(source, file, stochastic, probe)
    _check_sizes(candidates, logs, task)
    acts: dict[str, Policy | Function] = {}
    for name, each in candidates.items():
        with about(name):
            acts[name] = each.act if isinstance(each.act, Policy) else Function(each.act, probe)

    owner, stated = _actions(candidates, acts, logs, task)
    parts = []
    for name, log in logs:
        with about(f"{name} does not fit {owner}"):
            parts.append(fitted(log, probe.shape[1], stated))
    rows = parts[0] if len(parts) == 1 else Transitions.concatenate(parts)
    bounded = is_bounded(stated)
    actions = stated if bounded else _range(rows, list(acts.values()), probe)

    subjects = []
    for name, each in candidates.items():
        with about(name):
            each.check(rows)
            if isinstance(act := acts[name], Function):
                made, notes = as_policy(act, actions, bounded, each.network, stochastic)
            else:
                made, notes = act if act.actions == actions else Rebounded(act, actions), []
        if stochastic and not made.samples:
            notes.append("it does not sample, so --stochastic changes nothing")
        subjects.append(Subject(name, made, name if each.unchecked else None, [*each.notes, *notes]))
    return Inputs(subjects, [log for _, log in logs], rows, np.concatenate(starts))


def _listed(given: Any, option: str) -> list[Any]:
    listed = list(given) if isinstance(given, list | tuple) else [given]
    if not listed:
        raise InputError(f"{option}: needs at least one")
    return listed


def _probe(logs: Sequence[Log]) -> Array:
    """Observations from all over the logs, of those that are as wide as the first."""
    seen = [log.transitions.observations for log in logs]
    stride = -(-sum(map(len, seen)) // PROBE_ROWS)
    return np.concatenate([each[::stride] for each in seen if each.shape[1] == seen[0].shape[1]])


def _check_sizes(
    candidates: dict[str, Candidate], logs: Sequence[tuple[str, Log]], task: Task | None
) -> None:
    takers = {name: each.size for name, each in candidates.items() if each.size}
    if task:
        for name, size in takers.items():
            if size != (gives := task.facts.observation_size):
                raise InputError(f"{name}: the policy observes {size} numbers, and {task.id} gives {gives}")
        takers[task.id] = task.facts.observation_size
    for owner, size in takers.items():
        for name, log in logs:
            if (logged := log.transitions.observations.shape[1]) != size:
                raise InputError(
                    f"{name} does not fit {owner}: it has {logged} numbers in an observation, "
                    f"and the policy takes {size}"
                )


def _actions(
    candidates: dict[str, Candidate],
    acts: dict[str, Policy | Function],
    logs: Sequence[tuple[str, Log]],
    task: Task | None,
) -> tuple[str, ActionSpace]:
    """The space that the policies or the task state, or else that their answers imply; and whose it is."""
    stated = [(name, each.actions) for name, each in candidates.items() if each.actions]
    if task:
        stated.append((task.id, task.facts.actions))
    if not stated:
        functions = [act for act in acts.values() if isinstance(act, Function)]
        with about(first := next(iter(acts))):
            stated = [(first, implied_actions(functions, [log.transitions.actions for _, log in logs]))]
    owner, actions = next((each for each in stated if is_bounded(each[1])), stated[0])
    for name, other in stated:
        open_ended = not is_bounded(other) and not actions.discrete and other.size == actions.size
        if not (open_ended or alike(other, actions)):
            raise InputError(f"{owner}: its actions are {actions}, and those of {name} are {other}")
    with about(owner):
        check_action_count(actions)
    return owner, actions


def _range(rows: Transitions, acts: Sequence[Policy | Function], probe: Array) -> Box:
    """Where no bounds are stated, the range of the logs' and the policies' actions stands in for them."""
    rng = np.random.default_rng(0)
    taken = [each.answers if isinstance(each, Function) else each(probe, rng) for each in acts]
    fitting = [each for each in (rows.actions, *taken) if each.shape[1:] == rows.actions.shape[1:]]
    low = np.min([each.min(axis=0) for each in fitting], axis=0)
    high = np.max([each.max(axis=0) for each in fitting], axis=0)
    return Box(tuple(low.astype(float).tolist()), tuple(high.astype(float).tolist()))
