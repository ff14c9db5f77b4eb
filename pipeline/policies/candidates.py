"""Policies as they are given, and the action space of those that state none."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from shiftlab.features.networks import Agent, Encoding, Normalizer
from shiftlab.offline.policies import Policy
from shiftlab.offline.spaces import ActionSpace, Box, Discrete
from shiftlab.offline.transitions import Array, Transitions
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.policies.functions import Function
from shiftlab.pipeline.policies.spaces import MAX_ACTIONS, MultiDiscrete

NO_BOUND = 1e9
"""A bound this large stands for none, as the largest float32 often does."""


@dataclass(frozen=True)
class Candidate:
    """A policy or a function, with what it states of itself.

    `unchecked` refuses it if it seems to need VecNormalize statistics, of which nothing was said.
    """

    act: Policy | Callable[..., Any]
    size: int | None = None
    actions: ActionSpace | None = None
    network: bool = False
    encoding: Encoding | None = None
    unchecked: Callable[[Transitions], None] | None = None
    notes: Sequence[str] = ()

    def normalized(self, normalizer: Normalizer | None) -> Candidate:
        if normalizer is None:
            return self
        if isinstance(act := self.act, Agent):
            return replace(self, act=replace(act, normalizer=normalizer))
        if not (self.network or self.size) or isinstance(act, Policy):
            raise InputError("--normalization is for models and networks; a function does its own")
        return replace(self, act=lambda observations: act(normalizer(observations).astype(np.float32)))

    def check(self, rows: Transitions) -> None:
        if self.unchecked:
            self.unchecked(rows)
        if not self.encoding:
            return
        for column, count in zip(self.encoding.columns, self.encoding.classes, strict=True):
            numbers = rows.observations[:, column]
            if count and (wrong := (numbers < 0) | (numbers >= count) | (numbers % 1 != 0)).any():
                raise InputError(
                    f"it takes a whole number from 0 to {count - 1} in column {column} of an "
                    f"observation, and the logs have {numbers[wrong][0]:g}"
                )


@dataclass(frozen=True)
class Rebounded(Policy):
    """The same policy, under bounds that only give a scale."""

    policy: Policy
    actions: ActionSpace

    @property
    def samples(self) -> bool:
        return self.policy.samples

    def __call__(self, observations: Array, rng: Generator | None = None) -> Array:
        return self.policy(observations, rng)

    def log_probabilities(self, observations: Array, actions: Array) -> Array | None:
        return self.policy.log_probabilities(observations, actions)


def is_bounded(actions: ActionSpace) -> bool:
    return not isinstance(actions, Box) or bool(np.abs([actions.low, actions.high]).max() < NO_BOUND)


def implied_actions(functions: Sequence[Function], logged: Sequence[Array]) -> ActionSpace:
    """Discrete if a function gives integers or probabilities and none says otherwise; else unbounded."""
    logged = [actions.reshape(len(actions), -1) for actions in logged]
    answers = [function.answers for function in functions]
    width = max(each.shape[1] for each in answers)
    for_each_action = _are_counts(logged[0]) or any(function.gives_probabilities for function in functions)
    if width > logged[0].shape[1] == 1 and for_each_action:
        return Discrete(width)
    unbounded = Box((-np.inf,) * width, (np.inf,) * width)
    if all(each.dtype.kind == "f" for each in answers) or not all(map(_are_counts, answers)):
        return unbounded
    tops = np.max([each.max(axis=0) for each in (*answers, *logged) if each.shape[1] == width], axis=0)
    nvec = tuple(int(top) + 1 for top in tops)
    if width > 1:
        choices = math.prod(nvec) <= MAX_ACTIONS and all(map(_are_counts, logged))
        return MultiDiscrete(nvec) if choices else unbounded
    if nvec[0] > MAX_ACTIONS:
        raise InputError(
            f"the action {nvec[0] - 1:,} is past the limit of {MAX_ACTIONS:,} discrete actions, counted "
            "from 0; if actions are continuous, have the policy return floats"
        )
    return Discrete(nvec[0])


def _are_counts(numbers: Array) -> bool:
    return bool(((numbers >= 0) & (numbers % 1 == 0)).all())
