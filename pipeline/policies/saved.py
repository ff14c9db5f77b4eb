"""Agents as safetensors files, whose bytes are keys in the store."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from shiftlab.features.networks import Agent, Encoding, Network, Normalizer
from shiftlab.offline.spaces import ActionSpace, Box, Discrete
from shiftlab.pipeline.policies.spaces import MultiDiscrete
from shiftlab.pipeline.store.formats import load_arrays, load_notes, save_arrays


def save_agent(path: Path, agent: Agent, dtype: torch.dtype = torch.float32) -> None:
    weights = agent.actor.weights("actor")
    for index, critic in enumerate(agent.critics):
        weights |= critic.weights(f"critic_{index}")
    notes = {
        "activation": agent.actor.activation,
        "actions": asdict(agent.actions),
        "critics": len(agent.critics),
        "options": {name: getattr(agent, name) for name in ("values_actions", "squashed", "output_limit")},
        "normalizer": agent.normalizer and asdict(agent.normalizer),
    }
    if agent.encoding:
        notes["encoding"] = asdict(agent.encoding)
    save_arrays(path, {name: tensor.to(dtype).numpy() for name, tensor in weights.items()}, notes)


def load_agent(path: Path) -> Agent:
    weights = {name: torch.from_numpy(array) for name, array in load_arrays(path).items()}
    notes = load_notes(path)
    actor, *critics = (
        Network.from_weights(weights, prefix, activation=notes["activation"])
        for prefix in ["actor", *(f"critic_{index}" for index in range(notes["critics"]))]
    )
    normalizer = notes["normalizer"] and Normalizer(**_frozen(notes["normalizer"]))
    encoding = Encoding(**_frozen(notes["encoding"])) if "encoding" in notes else None
    actions = _actions(_frozen(notes["actions"]))
    return Agent(actor, actions, tuple(critics), normalizer=normalizer, encoding=encoding, **notes["options"])


def _frozen(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}


def _actions(fields: dict[str, Any]) -> ActionSpace:
    if "nvec" in fields:
        return MultiDiscrete(fields["nvec"])
    return Discrete(**fields) if "count" in fields else Box(**fields)
