"""What decides a task's behaviour, beyond its id and Gymnasium's version."""

import hashlib
import importlib
import logging
import sys
import uuid
from functools import cache
from types import ModuleType
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from shiftlab.pipeline.config.provenance import UnknowableError, describe, fingerprint

log = logging.getLogger(__name__)


def is_stock(id: str) -> bool:
    """Whether `id` still means what Gymnasium registered under it."""
    return id in _stock() and repr(gym.registry.get(id)) == _stock()[id]


def customisation(id: str, kwargs: dict[str, Any], env: gym.Env[Any, Any]) -> dict[str, Any]:
    """The user's `code`, and an entry for each other thing that they changed. `env` was just made."""
    assert env.unwrapped.spec is not None
    spec = gym.spec(env.unwrapped.spec.id)
    modules = {sys.modules[name] for name in id.split(":")[:-1]}
    found: dict[str, Any] = {}
    try:
        if (described := describe(kwargs, modules)) != kwargs:
            found["files"] = described
        if not is_stock(spec.id):
            found |= _registration(spec, env, modules, named=bool(modules))
        model = getattr(env.unwrapped, "model", None)
        if isinstance(model, mujoco.MjModel) and ("xml_file" in kwargs or not is_stock(id)):
            # Compiled, it has whatever the XML includes.
            mujoco.mj_saveModel(model, None, compiled := np.zeros(mujoco.mj_sizeModel(model), np.uint8))
            found["model"] = hashlib.sha256(compiled.tobytes()).hexdigest()
        return {"code": fingerprint(modules), **found}
    except (UnknowableError, RecursionError) as error:
        return {"code": _never_again(f"{id} depends on {error}")}


def _registration(
    spec: EnvSpec, env: gym.Env[Any, Any], modules: set[ModuleType], named: bool
) -> dict[str, Any]:
    def loaded(entry: Any) -> Any:
        return load_env_creator(entry) if isinstance(entry, str) else entry

    layers = [env]
    while isinstance(layers[-1], gym.Wrapper):
        layers.append(layers[-1].env)
    describe([type(layer) for layer in layers], modules)
    parts = {
        "entry_point": loaded(spec.entry_point),
        "registered": spec.kwargs,
        "wrappers": [(loaded(each.entry_point), each.kwargs) for each in spec.additional_wrappers],
    }
    described = {name: describe(part, modules) for name, part in parts.items() if part}
    if isinstance(entry := parts["entry_point"], type):
        # A class of the module that the id names is in its code already.
        described["entry_point"] = None if named else [entry.__module__, entry.__qualname__]
    return {name: part for name, part in described.items() if part}


@cache
def _never_again(reason: str) -> str:
    log.warning("%s, whose content cannot be known; no other run will reuse its results", reason)
    return uuid.uuid4().hex


@cache
def _stock() -> dict[str, str]:
    """Registered afresh, as the user's code may have run first."""
    present = dict(gym.registry)
    gym.registry.clear()
    try:
        importlib.reload(gym.envs)
        return {id: repr(spec) for id, spec in gym.registry.items()}
    finally:
        gym.registry.clear()
        gym.registry.update(present)
