"""What the DQN and TD3 trainers share: acting and sampling."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from torch import Tensor

from shiftlab.pipeline.training.backprop import Backprop, FlatAdam


class Batch(NamedTuple):
    """Replayed rows, one a column."""

    observations: Tensor
    actions: Tensor
    next_observations: Tensor
    rewards: Tensor
    discounts: Tensor


class Trainer(OffPolicyAlgorithm):
    """Base of an SB3 algorithm on one environment whose update is written out by hand."""

    optimizers: dict[str, FlatAdam]
    replay_buffer: ReplayBuffer

    def __init__(self, *args: Any, bfloat16: bool = False, **kwargs: Any) -> None:
        self.bfloat16 = bfloat16
        super().__init__(*args, **kwargs)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        with _denormals_flushed(), torch.inference_mode():
            self.update(gradient_steps, batch_size, self.lr_schedule(self._current_progress_remaining))

    def update(self, steps: int, batch_size: int, learning_rate: float) -> None:
        raise NotImplementedError

    def sample(self, rows: int) -> Batch:
        data = self.replay_buffer.sample(rows)
        discounts = (self.gamma if data.discounts is None else data.discounts.T) * (1 - data.dones.T)
        observations, following = data.observations.float(), data.next_observations.float()
        return Batch(observations.T, data.actions.T, following.T, data.rewards.T, discounts)

    @torch.inference_mode()
    def outputs(self, network: Backprop) -> Tensor:
        """The network's outputs at the current observation, without `predict`'s checks."""
        observation = torch.from_numpy(np.asarray(self._last_obs, dtype=np.float32).T)
        return network.forward(observation.to(self.device))[-1].T


@contextmanager
def _denormals_flushed() -> Iterator[None]:
    # Adam's averages for silent units decay into denormals, which many CPUs handle very slowly.
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
