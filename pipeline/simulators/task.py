"""A Gymnasium task, and the interface that its simulators share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from shiftlab.offline.spaces import ActionSpace, Box, Discrete
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.config.plugins import allow_local_imports
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.simulators.identity import customisation, is_stock
from shiftlab.pipeline.simulators.quiet import quiet_mujoco


class UnstableSimulationError(RuntimeError):
    """The physics blew up. MuJoCo would reset the state and carry on."""


class Simulator(Protocol):
    """Lanes of one task with no time limit. `lanes` are ascending indices; observations float32."""

    def reset(self, lanes: Array) -> Array:
        """Start an episode in each of `lanes`, and return their observations."""

    def step(self, lanes: Array, actions: Array) -> tuple[Array, Array, Array]:
        """The next observations, the rewards, and whether each of `lanes` terminated."""

    def branch(self, lanes: Array, seed: np.random.SeedSequence) -> None:
        """Keep the states of `lanes`, but draw their future noise from `seed`."""


@dataclass(frozen=True)
class Task:
    id: str
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    max_steps: int | None = None

    def make(self, limited: bool = True) -> gym.Env[Any, Any]:
        allow_local_imports()
        steps = self.max_steps if limited else -1
        with quiet_mujoco():
            return gym.make(self.id, max_episode_steps=steps, disable_env_checker=True, **self.kwargs)

    @cached_property
    def stock(self) -> bool:
        """Whether none of the user's code takes part."""
        return is_stock(self.id)

    @cached_property
    def facts(self) -> TaskFacts:
        try:
            env = self.make()
        except (gym.error.Error, ImportError, TypeError, OSError) as error:
            raise InputError(f"Gymnasium cannot make {self.id!r}: {error}") from error
        space = env.observation_space
        if not isinstance(space, gym.spaces.Box) or len(space.shape) != 1:
            raise InputError(f"{self.id} observes {space}; only vectors are supported")
        assert env.spec is not None
        actions = action_space(env.action_space)
        return TaskFacts(space.shape[0], actions, env.spec.max_episode_steps)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What a simulated result depends on."""
        versions = {name: version(name) for name in ("gymnasium", "mujoco")}
        own = customisation(self.id, dict(self.kwargs), self.make())
        return {"id": self.id, "kwargs": self.kwargs, **own, **versions}


@dataclass(frozen=True)
class TaskFacts:
    observation_size: int
    actions: ActionSpace
    time_limit: int | None


def action_space(space: gym.Space[Any]) -> ActionSpace:
    if isinstance(space, gym.spaces.Discrete) and space.start == 0:
        return Discrete(int(space.n))
    if isinstance(space, gym.spaces.Box) and len(space.shape) == 1 and space.is_bounded():
        return Box(tuple(space.low.tolist()), tuple(space.high.tolist()))
    raise InputError(f"actions must be Discrete from 0, or a bounded vector; got {space}")
