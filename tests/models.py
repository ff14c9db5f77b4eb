"""Small SB3 models with random weights, on any spaces."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces

from shiftlab.pipeline.evaluate.inputs import gather
from shiftlab.pipeline.readers.columns import ReadOptions

ZIP, STATISTICS = Path("model.zip"), Path("statistics.pkl")
VECTOR = spaces.Box(-np.inf, np.inf, (3,))
LOPSIDED = spaces.Box(np.float32([-0.3, 2, -1e-3]), np.float32([1.7, 50, 0]))
IMAGE = spaces.Box(0, 255, (1, 36, 36), np.uint8)


class Spaces(gym.Env):
    def __init__(self, observations=VECTOR, actions=None):
        self.observation_space, self.action_space = observations, actions or spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(0)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def build(algorithm, env, policy="MlpPolicy", settings=None, **network):
    """`algorithm` is a class, or the name of one in SB3 or sb3-contrib."""
    if isinstance(algorithm, str):
        owner = (
            stable_baselines3 if hasattr(stable_baselines3, algorithm) else pytest.importorskip("sb3_contrib")
        )
        algorithm = getattr(owner, algorithm)
    name, sizes = algorithm.__name__, {"buffer_size": 10, "learning_starts": 1000}
    if name.endswith(("PPO", "TRPO", "A2C", "ARS")):
        sizes = {} if name == "ARS" else {"n_steps": 128}
    network = network if policy == "LinearPolicy" else {"net_arch": [8, 8], **network}
    return algorithm(policy, env, policy_kwargs=network, seed=0, device="cpu", **sizes, **settings or {})


def saved(model, spread=0.5):
    """Fresh weights give nearly constant actions, which would hide a wrong layer."""
    for name, tensor in model.policy.state_dict().items():
        if name.endswith("ra_var"):
            tensor.uniform_(0.5, 2)
        elif tensor.is_floating_point():
            torch.nn.init.normal_(tensor, std=spread)
    model.save(ZIP)
    return model


def states(model):
    return np.float32(2 * np.random.default_rng(0).normal(size=(300, *model.observation_space.shape)))


def subjects(policy, observations, actions, normalization=None, stochastic=False, task=None):
    """What `evaluate` makes of `policy`, on one-step episodes that repeat `actions`."""
    rows = len(observations)
    data = {
        "episode": np.arange(rows),
        "obs": observations,
        "action": np.resize(actions, (rows, *np.shape(actions)[1:])),
        "reward": np.ones(rows),
        "terminated": np.ones(rows, bool),
    }
    return gather(policy, data, ReadOptions(), normalization, stochastic, task).subjects


def policy_of(*arguments, **options):
    return subjects(*arguments, **options)[0].policy
