"""SB3's DQN with a written-out update."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from stable_baselines3 import DQN

from shiftlab.pipeline.training.backprop import Backprop, FlatAdam, flatten
from shiftlab.pipeline.training.trainer import Trainer


class FastDQN(Trainer, DQN):
    def _setup_model(self) -> None:
        super()._setup_model()
        self.optimizers = {"q_net": FlatAdam(self.q_net)}
        flatten(self.q_net_target)
        self._acting = Backprop(self.q_net.q_net)
        self._q = Backprop(self.q_net.q_net, self.bfloat16)
        self._q_target = Backprop(self.q_net_target.q_net, self.bfloat16)

    def predict(self, observation: Any, *args: Any, **kwargs: Any) -> tuple[NDArray[Any], Any]:
        if observation is not self._last_obs:
            return super().predict(observation, *args, **kwargs)
        if np.random.rand() < self.exploration_rate:  # noqa: NPY002 (the generator that SB3 seeds)
            return np.array([self.action_space.sample()]), None
        return self.outputs(self._acting).cpu().numpy().argmax(1), None

    def update(self, steps: int, batch_size: int, learning_rate: float) -> None:
        """Descend the Huber loss of Q(s, a) against r + γ max Q′(s′, ·), with a clipped gradient."""
        optimizer = self.optimizers["q_net"]
        batches = zip(*(field.split(batch_size, 1) for field in self.sample(steps * batch_size)), strict=True)
        self._q_target.refresh()
        for observations, actions, next_observations, rewards, discounts in batches:
            self._q.refresh()
            best = self._q_target.forward(next_observations)[-1].amax(0, keepdim=True)
            trace = self._q.forward(observations)
            errors = trace[-1].gather(0, actions).sub_(torch.addcmul(rewards, discounts, best))
            self._q.backward(
                trace, trace[-1].zero_().scatter_(0, actions, errors.clamp_(-1, 1).div_(batch_size))
            )
            norm = float(optimizer.gradients.dot(optimizer.gradients)) ** 0.5 + 1e-6
            if norm > self.max_grad_norm:
                optimizer.gradients.mul_(self.max_grad_norm / norm)
            optimizer.step(learning_rate)
        self._n_updates += steps
