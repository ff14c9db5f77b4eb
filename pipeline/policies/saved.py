"""Agents as safetensors files, whose bytes are keys in the store."""

from dataclasses import asdict
from pathlib import Path

import torch

from shiftlab.features.networks import Agent, Network, Normalizer
from shiftlab.offline.spaces import Box, Discrete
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
    save_arrays(path, {name: tensor.to(dtype).numpy() for name, tensor in weights.items()}, notes)


def load_agent(path: Path) -> Agent:
    weights = {name: torch.from_numpy(array) for name, array in load_arrays(path).items()}
    notes = load_notes(path)
    actor, *critics = (
        Network.from_weights(weights, prefix, activation=notes["activation"])
        for prefix in ["actor", *(f"critic_{index}" for index in range(notes["critics"]))]
    )
    space = notes["actions"]
    actions = Discrete(**space) if "count" in space else Box(tuple(space["low"]), tuple(space["high"]))
    normalizer = notes["normalizer"] and Normalizer(**notes["normalizer"])
    return Agent(actor, actions, tuple(critics), normalizer=normalizer, **notes["options"])
