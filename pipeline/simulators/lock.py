"""The combination lock as a Gymnasium task."""

from typing import Any

import gymnasium as gym
import numpy as np

from shiftlab.offline.exploration.blocks import lock
from shiftlab.offline.transitions import Array


class Lock(gym.Env[Array, Any]):
    """`combination` seeds the right actions, and how the states look."""

    def __init__(
        self, depth: int = 10, actions: int = 3, noise: float = 0.05, trail: float = 0, combination: int = 0
    ) -> None:
        if depth < 1 or actions < 2 or noise < 0:
            raise ValueError("a lock needs a depth of 1 or more, 2 or more actions, and noise of 0 or more")
        self.block = lock(depth, actions, noise, np.random.default_rng(combination), trail)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, self.block.means.shape[1:])
        self.action_space = gym.spaces.Discrete(actions)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        start = self.block.hidden.start
        self.state, self.steps = self.np_random.choice(len(start), 1, p=start), 0
        return self.block.observe(self.state, self.np_random)[0], {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        hidden = self.block.hidden
        reward = hidden.rewards[self.state, action].item()
        self.state, self.steps = hidden.step(self.state, action, self.np_random), self.steps + 1
        return (
            self.block.observe(self.state, self.np_random)[0],
            reward,
            self.steps == hidden.horizon,
            False,
            {},
        )


gym.register("shiftlab/Lock-v0", f"{__name__}:Lock")
