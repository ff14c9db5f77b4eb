"""A trainer's whole state in one file, from which it carries on as if never stopped."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
import torch
from safetensors import SafetensorError

from shiftlab.offline.transitions import Array, share_states
from shiftlab.pipeline.folders import drafted
from shiftlab.pipeline.seeds import stream
from shiftlab.pipeline.simulators.locomotion import BLOW_UPS
from shiftlab.pipeline.simulators.task import UnstableSimulationError
from shiftlab.pipeline.store.artifacts import Content, digest
from shiftlab.pipeline.store.formats import load_arrays, load_notes, save_arrays
from shiftlab.pipeline.training.trainer import Trainer

CHECKPOINTS = "[0-9]*.safetensors"
COUNTERS = ("num_timesteps", "_n_updates", "_n_calls", "_episode_num", "exploration_rate")
COLUMNS = ("actions", "rewards", "dones", "timeouts")


class Replayable(gym.Wrapper[Any, Any, Any, Any]):
    """Seeds each episode by its number, so that the number and the actions since are the state."""

    def __init__(self, env: gym.Env[Any, Any], seed: int) -> None:
        super().__init__(env)
        space: Any = env.observation_space
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, space.shape, np.float32)
        self.root_seed, self.episode = seed, -1
        self.actions: list[Array] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        physics = getattr(self.unwrapped, "data", None)
        if physics is not None and hasattr(physics, "warning") and physics.warning.number[BLOW_UPS].any():
            raise UnstableSimulationError("the MuJoCo simulation became unstable in training")
        self.episode, self.actions = self.episode + 1, []
        episode_seed = stream(self.root_seed, self.episode).generate_state(1, np.uint64)
        return self.env.reset(seed=int(episode_seed[0]), options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        self.actions.append(np.array(action))
        observation, reward, terminated, truncated, _ = self.env.step(action)
        # SB3 would deep-copy the task's notes at every step.
        return observation, reward, terminated, truncated, {}


def save_state(path: Path, model: Trainer, env: Replayable) -> None:
    buffer, rows = model.replay_buffer, model.replay_buffer.size()
    states, following = share_states(buffer.observations[:rows, 0], buffer.next_observations[:rows, 0])
    # SB3 draws batches and exploration from NumPy's global generator.
    kind, keys, *position = np.random.get_state()  # noqa: NPY002
    arrays = {
        **{name: tensor.cpu().numpy() for name, tensor in _tensors(model).items()},
        **{name: getattr(buffer, name)[:rows] for name in COLUMNS},
        "states": states,
        "following": following,
        "episode_actions": np.array(env.actions),
        "numpy_generator": keys,
        "torch_generator": torch.get_rng_state().numpy(),
    }
    if model.device.type == "cuda":
        arrays["cuda_generator"] = torch.cuda.get_rng_state().numpy()
    notes = {
        "counters": {name: getattr(model, name) for name in COUNTERS if hasattr(model, name)},
        "buffer": [buffer.pos, buffer.full],
        "episode": env.episode,
        "checkpoints": {file.name: Content.of_file(file).digest for file in path.parent.glob(CHECKPOINTS)},
        "numpy_generator": [kind, *position],
        "action_generator": model.action_space.np_random.bit_generator.state,
    }
    with drafted(path) as draft:
        save_arrays(draft, arrays, notes | {"digest": _digest(arrays, notes)})


def saved_steps(path: Path) -> int:
    """0 unless the state and the checkpoints that it vouches for are whole."""
    try:
        notes = load_notes(path)
        whole = notes.pop("digest") == _digest(load_arrays(path), notes) and all(
            Content.of_file(path.with_name(name)).digest == each
            for name, each in notes["checkpoints"].items()
        )
    except FileNotFoundError, SafetensorError, ValueError, KeyError, TypeError:
        return 0
    return int(notes["counters"]["num_timesteps"]) if whole else 0


def _digest(arrays: Mapping[str, Array], notes: Mapping[str, Any]) -> str:
    return digest(
        [notes, {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in arrays.items()}]
    )


def load_state(path: Path, model: Trainer, env: Replayable) -> None:
    arrays, notes = load_arrays(path), load_notes(path)
    for name, tensor in _tensors(model).items():
        tensor.copy_(torch.from_numpy(arrays[name]))
    for name, value in notes["counters"].items():
        setattr(model, name, value)

    buffer, rows = model.replay_buffer, len(arrays["following"])
    buffer.pos, buffer.full = notes["buffer"]
    buffer.observations[:rows, 0] = arrays["states"][:rows]
    buffer.next_observations[:rows, 0] = arrays["states"][arrays["following"]]
    for name in COLUMNS:
        getattr(buffer, name)[:rows] = arrays[name]

    assert model.env is not None
    env.episode = notes["episode"] - 1
    observation: Any = model.env.reset()
    for action in arrays["episode_actions"]:
        observation = model.env.step(action[None])[0]
    model._last_obs = observation

    kind, position, has_spare, spare = notes["numpy_generator"]
    np.random.set_state((kind, arrays["numpy_generator"], position, has_spare, spare))  # noqa: NPY002
    torch.set_rng_state(torch.from_numpy(arrays["torch_generator"]))
    if model.device.type == "cuda":
        torch.cuda.set_rng_state(torch.from_numpy(arrays["cuda_generator"]))
    model.action_space.np_random.bit_generator.state = notes["action_generator"]


def _tensors(model: Trainer) -> dict[str, torch.Tensor]:
    tensors = {f"policy.{name}": tensor for name, tensor in model.policy.state_dict().items()}
    for owner, optimizer in model.optimizers.items():
        tensors |= {f"adam.{owner}.{name}": tensor for name, tensor in optimizer.state.items()}
    return tensors
