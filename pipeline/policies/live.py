"""Objects from other libraries, recognised by their classes' names so that none need be imported."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from shiftlab.features.networks import Agent
from shiftlab.offline.policies import Policy
from shiftlab.offline.spaces import Discrete
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.policies.architectures import build_agent, check_kind
from shiftlab.pipeline.policies.candidates import Candidate
from shiftlab.pipeline.policies.normalization import check_signs, normalizer_of
from shiftlab.pipeline.policies.observations import IMAGES, RECURRENT, Entry, Layout
from shiftlab.pipeline.policies.spaces import read_actions

COMPARED_ROWS = 1000
AS_DETERMINISTIC = "it is called with deterministic=True; give stochastic=True to value what it samples"


def from_object(given: Any, probe: Array, stochastic: bool, normalized: bool) -> Candidate:
    """`normalized` says that the user has settled the matter of VecNormalize."""
    if isinstance(given, Policy):
        return Candidate(given, getattr(given, "observation_size", None), given.actions)
    model, stochastic = owner(given, stochastic)
    if _is(model, "BaseAlgorithm", "stable_baselines3") or _is(model, "BasePolicy", "stable_baselines3"):
        found = _sb3(model, probe, stochastic, normalized)
        # Called bare, `predict` would sample.
        return (
            replace(found, notes=[AS_DETERMINISTIC]) if inspect.ismethod(given) and not stochastic else found
        )
    if _is(model, "LearnableBase", "d3rlpy"):
        return _d3rlpy(model, stochastic)
    if isinstance(given, torch.nn.Module):
        return Candidate(_module(given), network=True)
    if not callable(given):
        raise InputError(
            "a policy is a file's path, a function of observations, an SB3 model, a torch module "
            f"or a d3rlpy algorithm; got {type(given).__name__}"
        )
    return Candidate(given)


def owner(given: Any, stochastic: bool = False) -> tuple[Any, bool]:
    """A model's `predict` stands for the model. A `partial` of it may say whether it samples."""
    if isinstance(given, partial) and not given.args and set(given.keywords) == {"deterministic"}:
        given, stochastic = given.func, not given.keywords["deterministic"]
    if getattr(given, "__name__", None) == "predict":
        return getattr(given, "__self__", given), stochastic
    return given, stochastic


def _is(model: Any, name: str, package: str) -> bool:
    return any(each.__name__ == name and each.__module__.startswith(package) for each in type(model).__mro__)


def _sb3(model: Any, probe: Array, stochastic: bool, normalized: bool) -> Candidate:
    policy = getattr(model, "policy", model)
    for each in type(policy).__mro__:
        check_kind(each.__module__)
    layout, actions = Layout.of(model.observation_space), read_actions(model.action_space)
    # DQN's ε is for exploring, and no part of what it has learnt.
    stochastic = stochastic and not hasattr(model, "exploration_rate")

    def predict(observations: Array, sampling: bool = stochastic) -> Array:
        if sampling and getattr(getattr(policy, "actor", policy), "use_sde", False):
            policy.reset_noise(len(observations))
        entries = layout.split(observations)
        return np.asarray(model.predict(entries.get("", entries), deterministic=not sampling)[0])

    found = Candidate(predict, layout.size, actions, encoding=layout.encoding)
    if policy is model:
        return found
    # As an agent it is faster, and has log-probabilities and a Q-network. But it may have been altered.
    with suppress(InputError, KeyError, IndexError):
        module, weights = type(policy).__module__, policy.state_dict()
        build = partial(build_agent, module, model.policy_kwargs, weights, layout, actions)
        if probe.shape[1] == layout.size and _agrees(build(False), predict, probe):
            found = replace(found, act=build(stochastic))
    if normalized:
        return found
    if wrapper := model.get_vec_normalize_env():
        return found.normalized(normalizer_of(wrapper, layout.size))
    if model.env is not None and model._last_obs is not None:
        return found
    last = model._last_obs, model._last_original_obs, hasattr(model, "buffer_size")
    return replace(found, unchecked=lambda rows: check_signs(*last, None, rows, "normalization="))


def _agrees(agent: Agent, predict: Callable[[Array, bool], Array], probe: Array) -> bool:
    some = probe[:: -(-len(probe) // COMPARED_ROWS)]
    ours, theirs = agent(some), predict(some, False)
    if agent.actions.discrete:
        theirs = agent.actions.conform(theirs)
    return np.allclose(ours, theirs.reshape(ours.shape), rtol=1e-4, atol=1e-4)


def _d3rlpy(algorithm: Any, stochastic: bool) -> Candidate:
    if not hasattr(algorithm, "sample_action"):
        raise InputError(RECURRENT)
    if (shape := algorithm.observation_shape) is None:
        raise InputError("the algorithm has no weights yet; fit, build or load it first")
    several = not np.isscalar(shape[0])
    shapes = [tuple(each) for each in (shape if several else [shape])]
    if any(len(each) > 2 for each in shapes):
        raise InputError(IMAGES)
    layout = Layout({f"{index:09}": Entry(each) for index, each in enumerate(shapes)})
    method = algorithm.sample_action if stochastic else algorithm.predict

    def predict(observations: Array) -> Any:
        entries = list(layout.split(observations.astype(np.float32)).values())
        return method(entries if several else entries[0])

    discrete = algorithm.get_action_type().name == "DISCRETE"
    return Candidate(predict, layout.size, Discrete(algorithm.action_size) if discrete else None)


def _module(module: torch.nn.Module) -> Callable[[Array], Any]:
    members = list(module.modules())
    if any(isinstance(each, torch.nn.RNNBase | torch.nn.RNNCellBase) for each in members):
        raise InputError(RECURRENT)
    weight = next((each for each in module.parameters() if each.is_floating_point()), torch.zeros(0))

    def forward(observations: Array) -> Any:
        modes = [each.training for each in members]
        try:
            with torch.no_grad():
                return module.eval()(torch.from_numpy(observations).to(weight))
        finally:
            for each, mode in zip(members, modes, strict=True):
                each.training = mode

    return forward
