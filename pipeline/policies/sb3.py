"""Stable-Baselines3 zips, read weights-only."""

import io
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from shiftlab.features.networks import ACTIVATIONS, Agent, Network
from shiftlab.offline.spaces import ActionSpace, Box, Discrete
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.policies.normalization import read_normalizer
from shiftlab.pipeline.readers.archives import MAX_POLICY_BYTES, open_zip, reading, sb3_data, sb3_member
from shiftlab.pipeline.simulators.task import Task

FAMILIES = ("dqn", "td3", "sac", "common")
"""The SB3 packages whose policies are read. DDPG's is TD3's; PPO's and A2C's is in `common`."""


def read_policy(path: Path, normalization: Path | Literal["none"] | None = None) -> Agent:
    with reading(path, "a Stable-Baselines3 zip"):
        data = sb3_data(path)
        family, size = _family(data), _observation_size(data["observation_space"])
        agent = _agent(family, data, _weights(sb3_member(path, "policy.pth")))
        _check_layers(agent, size)
    if isinstance(normalization, Path):
        return replace(agent, normalizer=read_normalizer(normalization, size))
    return agent


def check_policy_fits(agent: Agent, task: Task) -> None:
    facts = task.facts
    if agent.observation_size != facts.observation_size:
        raise InputError(
            f"the policy observes {agent.observation_size} numbers, and {task.id} "
            f"gives {facts.observation_size}"
        )
    ours, theirs = (np.ravel(list(vars(space).values())) for space in (agent.actions, facts.actions))
    if ours.shape != theirs.shape or not np.allclose(ours, theirs):
        raise InputError(
            f"the policy's actions are {agent.actions}, and those of {task.id} are {facts.actions}"
        )


def _class_name(text: str) -> str:
    return re.sub(r"<class '(.*)'>", r"\1", text)


def _family(data: Mapping[str, Any]) -> str:
    module = data["policy_class"].get("__module__")
    family = next((name for name in FAMILIES if module == f"stable_baselines3.{name}.policies"), None)
    if family is None:
        raise InputError(f"policies from {module} are not supported; DQN, TD3, DDPG, SAC, PPO and A2C are")
    extractor = _class_name(data["policy_kwargs"].get("features_extractor_class", ""))
    if extractor not in ("", "stable_baselines3.common.torch_layers.FlattenExtractor"):
        raise InputError(f"custom features extractors are not supported; it uses {extractor}")
    return family


def _kind(space: Mapping[str, Any]) -> str:
    return _class_name(space[":type:"]).rpartition(".")[2]


def _shape(space: Mapping[str, Any]) -> list[int]:
    return list(space.get("_shape", space.get("shape")))


def _observation_size(space: Mapping[str, Any]) -> int:
    if _kind(space) != "Box":
        raise InputError(f"{_kind(space)} observations are not supported; only vectors are")
    if len(shape := _shape(space)) != 1:
        raise InputError(
            f"images and other observations of shape {shape} are not supported; only vectors are"
        )
    return shape[0]


def _actions(space: Mapping[str, Any]) -> ActionSpace:
    if _kind(space) == "Discrete" and int(space.get("start", 0)) == 0:
        return Discrete(int(space["n"]))
    if _kind(space) != "Box" or len(_shape(space)) != 1:
        raise InputError(f"these {_kind(space)} actions are not supported; Discrete from 0 and vectors are")
    low, high = (np.array(space[side].strip("[]").split(), np.float32).tolist() for side in ("low", "high"))
    return Box(tuple(low), tuple(high))


def _weights(member: bytes) -> dict[str, torch.Tensor]:
    if member.startswith(b"PK"):
        open_zip(io.BytesIO(member), MAX_POLICY_BYTES).close()
    weights: dict[str, torch.Tensor] = torch.load(io.BytesIO(member), weights_only=True, map_location="cpu")
    if 4 * sum(tensor.numel() for tensor in weights.values()) > MAX_POLICY_BYTES:
        raise InputError(f"its weights are over the limit of {MAX_POLICY_BYTES / 2**30:g} GiB")
    if any("features_extractor" in name for name in weights):
        raise InputError("custom features extractors are not supported")
    return weights


def _activation(options: Mapping[str, Any], default: str) -> str:
    given = _class_name(options.get("activation_fn", f"torch.nn.{default}"))
    name = given.rpartition(".")[2]
    if not given.startswith("torch.nn.") or name not in ACTIVATIONS:
        raise InputError(f"the activation {given} is not supported; these are: {', '.join(ACTIVATIONS)}")
    return name


def _agent(family: str, data: Mapping[str, Any], weights: Mapping[str, torch.Tensor]) -> Agent:
    options, actions = data["policy_kwargs"], _actions(data["action_space"])
    activation = _activation(options, "Tanh" if family == "common" else "ReLU")

    def network(*prefixes: str) -> Network:
        return Network.from_weights(weights, *prefixes, activation=activation)

    if family == "dqn":
        return Agent(network("q_net.q_net"), actions, values_actions=True)
    if family == "common":
        actor = network("mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net")
        return Agent(actor, actions, squashed=bool(options.get("squash_output")))
    critics = tuple(
        network(f"critic.qf{index}") for index in range(2) if f"critic.qf{index}.0.weight" in weights
    )
    # With state-dependent exploration SAC cuts its mean before the tanh.
    limit = options.get("clip_mean", 2.0) if family == "sac" and data.get("use_sde") else None
    return Agent(network("actor.latent_pi", "actor.mu"), actions, critics, output_limit=limit)


def _check_layers(agent: Agent, size: int) -> None:
    outputs = agent.actions.count if isinstance(agent.actions, Discrete) else len(agent.actions.low)
    expected = [(agent.actor, size, outputs), *((critic, size + outputs, 1) for critic in agent.critics)]
    for network, first, last in expected:
        shapes = [(first, None), *(tuple(weight.shape) for weight, _ in network.layers), (None, last)]
        if any(len(shape) != 2 for shape in shapes) or any(
            out[0] != into[1] for out, into in pairwise(shapes)
        ):
            raise InputError("custom networks are not supported; its layers are not a plain stack")
        if not all(tensor.isfinite().all() for layer in network.layers for tensor in layer):
            raise InputError("its weights hold NaN or infinite values")
