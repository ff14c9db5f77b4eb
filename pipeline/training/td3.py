"""SB3's TD3 with a written-out update."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from stable_baselines3 import TD3
from torch import Tensor

from shiftlab.pipeline.training.backprop import Backprop, FlatAdam, flatten
from shiftlab.pipeline.training.trainer import Batch, Trainer


class FastTD3(Trainer, TD3):
    def __init__(self, *args: Any, saturation_penalty: float = 0, **kwargs: Any) -> None:
        self.saturation_penalty = saturation_penalty
        super().__init__(*args, **kwargs)

    def _setup_model(self) -> None:
        super()._setup_model()
        self.optimizers = {"actor": FlatAdam(self.actor), "critic": FlatAdam(self.critic)}
        self._lagged = {"actor": flatten(self.actor_target)[0], "critic": flatten(self.critic_target)[0]}
        self._acting = Backprop(self.actor.mu)
        self._actor = Backprop(self.actor.mu, self.bfloat16)
        self._actor_target = Backprop(self.actor_target.mu, self.bfloat16)
        self._critics = [Backprop(q, self.bfloat16) for q in self.critic.q_networks]
        self._critic_targets = [Backprop(q, self.bfloat16) for q in self.critic_target.q_networks]

    def predict(self, observation: Any, *args: Any, **kwargs: Any) -> tuple[NDArray[Any], Any]:
        if observation is not self._last_obs:
            return super().predict(observation, *args, **kwargs)
        return self.policy.unscale_action(np.tanh(self.outputs(self._acting).cpu().numpy())), None

    def update(self, steps: int, batch_size: int, learning_rate: float) -> None:
        last = self._n_updates + steps
        while self._n_updates < last:
            # The target networks stand still until the next actor step, so one pass serves all.
            group = min(self.policy_delay - self._n_updates % self.policy_delay, last - self._n_updates)
            batch = self.sample(group * batch_size)
            inputs = torch.cat([batch.observations, batch.actions]).split(batch_size, 1)
            for rows, targets in zip(inputs, self._targets(batch).split(batch_size, 1), strict=True):
                self._critic_step(rows, targets, learning_rate)
            self._n_updates += group
            if self._n_updates % self.policy_delay == 0:
                self._actor_step(batch.observations[:, -batch_size:], learning_rate)
                for name, lagged in self._lagged.items():
                    lagged.lerp_(self.optimizers[name].values, self.tau)

    def _targets(self, batch: Batch) -> Tensor:
        """r + γ minᵢ Qᵢ′(s′, μ′(s′) + clipped noise)."""
        noise = torch.empty_like(batch.actions.T).normal_(0, self.target_policy_noise).T
        noise.clamp_(-self.target_noise_clip, self.target_noise_clip)
        for network in (self._actor_target, *self._critic_targets):
            network.refresh()
        actions = self._actor_target.forward(batch.next_observations)[-1].tanh_()
        inputs = torch.cat([batch.next_observations, actions.add_(noise).clamp_(-1, 1)])
        values = torch.cat([critic.forward(inputs)[-1] for critic in self._critic_targets])
        return torch.addcmul(batch.rewards, batch.discounts, values.amin(0, keepdim=True))

    def _critic_step(self, inputs: Tensor, targets: Tensor, learning_rate: float) -> None:
        """Descend Σᵢ mean (Qᵢ − target)²."""
        for critic in self._critics:
            critic.refresh()
            trace = critic.forward(inputs)
            critic.backward(trace, trace[-1].sub_(targets).mul_(2 / inputs.shape[1]))
        self.optimizers["critic"].step(learning_rate)

    def _actor_step(self, observations: Tensor, learning_rate: float) -> None:
        """Descend mean (penalty·|u|² − Q₁(s, tanh u)), with u the actor's output before its tanh."""
        size, rows = observations.shape
        critic = self._critics[0]
        self._actor.refresh()
        critic.refresh()
        actor_trace = self._actor.forward(observations)
        actions = actor_trace[-1].tanh()
        trace = critic.forward(torch.cat([observations, actions]))
        gradient = critic.backward(trace, trace[-1].fill_(-1 / rows), learn=False)[size:]
        gradient.mul_(1 - actions.square()).add_(actor_trace[-1], alpha=2 * self.saturation_penalty / rows)
        self._actor.backward(actor_trace, gradient)
        self.optimizers["actor"].step(learning_rate)
