"""Any Gymnasium task, through its vector environment."""

from functools import partial

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.simulators.quiet import quiet_mujoco
from shiftlab.pipeline.simulators.task import Task, UnstableSimulationError


class VectorSimulator:
    def __init__(self, task: Task, lanes: int, seed: np.random.SeedSequence) -> None:
        self.envs = SyncVectorEnv(
            [partial(task.make, limited=False)] * lanes, copy=False, autoreset_mode=AutoresetMode.DISABLED
        )
        # One number would seed lane i with that number plus i, and neighbouring seeds would overlap.
        self.envs.reset(seed=[int(each) for each in seed.generate_state(lanes, np.uint64)])
        self.actions = np.zeros(self.envs.action_space.shape or (), self.envs.action_space.dtype)
        self.ended, self.stock = np.zeros(lanes, dtype=bool), task.stock

    def reset(self, lanes: Array) -> Array:
        mask = np.zeros_like(self.ended)
        mask[lanes] = True
        self.ended[lanes] = False
        observations, _ = self.envs.reset(options={"reset_mask": mask})
        return np.asarray(observations[lanes], dtype=np.float32)

    def step(self, lanes: Array, actions: Array) -> tuple[Array, Array, Array]:
        # A vector env steps every lane, and refuses one that has ended: idle lanes start over.
        if self.ended.any():
            self.reset(np.flatnonzero(self.ended))
        self.actions[lanes] = actions
        with quiet_mujoco(timers=not self.stock):
            observations, rewards, terminated, truncated, _ = self.envs.step(self.actions)
        if (truncated & ~terminated)[lanes].any():
            raise ValueError(
                "the task truncates its own episodes, so its infinite-horizon value is out of "
                "reach; register its time limit as max_episode_steps"
            )
        self.ended = terminated | truncated
        following = np.asarray(observations[lanes], dtype=np.float32)
        if not (np.isfinite(following).all() and np.isfinite(rewards[lanes]).all()):
            raise UnstableSimulationError("the task gave a NaN or infinite observation or reward")
        return following, rewards[lanes], terminated[lanes]

    def branch(self, lanes: Array, seed: np.random.SeedSequence) -> None:
        for lane, state in zip(lanes, seed.generate_state(len(lanes), np.uint64), strict=True):
            self.envs.envs[lane].unwrapped.np_random = np.random.default_rng(state)
