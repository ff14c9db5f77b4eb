"""Any task as one that observes a flat vector and takes a vector or one integer."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TransformAction, TransformObservation

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.policies.observations import IMAGES, Layout
from shiftlab.pipeline.policies.spaces import MultiDiscrete, read_actions

type Env = gym.Env[Any, Any]


def layout_of(space: gym.Space[Any]) -> Layout:
    layout = Layout.of(space)
    for each in space.values() if isinstance(space, gym.spaces.Dict) else [space]:
        if isinstance(each, gym.spaces.Box) and len(each.shape) == 2 and each.high.min() == 255:
            raise InputError(f"it observes {each.shape}, and {IMAGES}")
        if np.any(getattr(each, "start", 0)):
            raise InputError("discrete observations that do not count from 0 are not supported")
    return layout


def flat_observations(env: Env) -> Env:
    if isinstance(space := env.observation_space, gym.spaces.Box) and len(space.shape) == 1:
        return env
    layout = layout_of(space)

    def flatten(observation: Any) -> Array:
        parts = [np.ravel(observation[key] if key else observation) for key in layout.places]
        return np.concatenate(parts, dtype=np.float32)

    flat: Env = TransformObservation(env, flatten, vectors(layout.size))
    return flat


def flat_actions(env: Env) -> Env:
    space = env.action_space
    if not isinstance(actions := read_actions(space), MultiDiscrete):
        return env

    def choices(index: Any) -> Array:
        return actions.choices(index).reshape(space.shape or ()).astype(space.dtype)

    flat: Env = TransformAction(env, choices, gym.spaces.Discrete(actions.count))
    return flat


def vectors(size: int) -> gym.spaces.Box:
    return gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)
