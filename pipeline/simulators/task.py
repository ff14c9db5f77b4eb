"""A Gymnasium task, and the interface that its simulators share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from shiftlab.offline.spaces import ActionSpace
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.config.plugins import allow_local_imports
from shiftlab.pipeline.errors import InputError, about
from shiftlab.pipeline.policies.observations import Layout
from shiftlab.pipeline.policies.spaces import read_actions
from shiftlab.pipeline.simulators.flat import flat_actions, flat_observations, layout_of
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
        """With flat observations and actions."""
        return flat_actions(flat_observations(self.original(limited)))

    def original(self, limited: bool = True) -> gym.Env[Any, Any]:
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
            env = self.original()
        except (gym.error.Error, ImportError, TypeError, OSError) as error:
            raise InputError(f"Gymnasium cannot make {self.id!r}: {error}") from error
        with about(self.id):
            observations, actions = layout_of(env.observation_space), read_actions(space := env.action_space)
            if isinstance(space, gym.spaces.Box) and not (len(space.shape) == 1 and space.is_bounded()):
                raise InputError(f"continuous actions must be a bounded vector; got {space}")
        assert env.spec is not None
        return TaskFacts(observations, actions, env.spec.max_episode_steps)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What a simulated result depends on."""
        versions = {name: version(name) for name in ("gymnasium", "mujoco")}
        own = customisation(self.id, dict(self.kwargs), self.original())
        return {"id": self.id, "kwargs": self.kwargs, **own, **versions}


@dataclass(frozen=True)
class TaskFacts:
    observations: Layout
    actions: ActionSpace
    time_limit: int | None

    @property
    def observation_size(self) -> int:
        return self.observations.size
