"""The written-out updates against stock SB3's autograd."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import DQN, TD3
from stable_baselines3.common.utils import set_random_seed

from shiftlab.pipeline.training.dqn import FastDQN
from shiftlab.pipeline.training.td3 import FastTD3


def warmed_up(algorithm, task, hidden, **settings):
    """A model with a replay buffer of random play, and a third of its last hidden layer silent."""
    model = algorithm(
        "MlpPolicy",
        gym.make(task),
        learning_starts=400,
        learning_rate=1e-3,
        buffer_size=1000,
        policy_kwargs={"net_arch": hidden},
        seed=3,
        device="cpu",
        **settings,
    ).learn(400)
    for name, parameter in model.policy.named_parameters():
        if name.endswith(f".{2 * len(hidden) - 2}.bias"):
            parameter.data[::3] = -100
    return model


def updated(model, updates):
    before = torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach()
    set_random_seed(5)
    for _ in range(updates):
        model.train(gradient_steps=1, batch_size=64)
    return torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach() - before


CASES = [
    (TD3, FastTD3, "Pendulum-v1", [256, 256], {}),
    (TD3, FastTD3, "Hopper-v5", [48, 32, 40], {"policy_delay": 1, "tau": 0.3}),
    (TD3, FastTD3, "Pendulum-v1", [32], {"policy_delay": 3}),
    (TD3, FastTD3, "Hopper-v5", [32, 32], {"n_steps": 5}),
    (DQN, FastDQN, "CartPole-v1", [256, 256], {}),
    (DQN, FastDQN, "MountainCar-v0", [32, 24], {"max_grad_norm": 0.01}),
]


@pytest.mark.parametrize("updates", [1, 6])
@pytest.mark.parametrize(("stock", "fast", "task", "hidden", "settings"), CASES)
def test_updates_give_stock_parameters(stock, fast, task, hidden, settings, updates):
    expected = updated(warmed_up(stock, task, hidden, **settings), updates)
    actual = updated(warmed_up(fast, task, hidden, **settings), updates)
    assert expected.abs().max() > 9e-4
    # Adam divides by the gradient's size, which magnifies rounding where that is near 1e-8.
    torch.testing.assert_close(actual, expected, atol=5e-5, rtol=0)
    assert (actual - expected).abs().mean() < 1e-8


@pytest.mark.parametrize(
    ("fast", "task", "settings"),
    [(FastTD3, "Pendulum-v1", {"target_policy_noise": 0.0}), (FastDQN, "CartPole-v1", {})],
)
def test_grouped_updates_equal_single_ones(fast, task, settings):
    single, grouped = (warmed_up(fast, task, [32, 32], **settings) for _ in range(2))
    updated(single, 7)
    set_random_seed(5)
    grouped.train(gradient_steps=3, batch_size=64)
    grouped.train(gradient_steps=4, batch_size=64)
    torch.testing.assert_close(grouped.policy.state_dict(), single.policy.state_dict())


@pytest.mark.parametrize(("fast", "task"), [(FastTD3, "Pendulum-v1"), (FastDQN, "CartPole-v1")])
def test_acting_equals_stock_predict(fast, task):
    model = warmed_up(fast, task, [32, 32])
    model.exploration_rate = 0.0
    for observation in np.random.default_rng(0).normal(size=(20, *model._last_obs.shape)):
        model._last_obs = observation
        expected = model.policy.predict(observation, deterministic=True)[0]
        np.testing.assert_allclose(model.predict(observation)[0], expected, atol=1e-6)


def test_bfloat16_follows_the_float32_gradient():
    gradients = []
    for bfloat16 in (False, True):
        model = warmed_up(FastTD3, "Pendulum-v1", [64, 64], bfloat16=bfloat16, policy_delay=1)
        updated(model, 1)
        gradients.append([optimizer.gradients for optimizer in model.optimizers.values()])
    for exact, narrow in zip(*gradients, strict=True):
        assert 0 < (narrow - exact).norm() < 0.05 * exact.norm()


def test_the_saturation_penalty_adds_autograds_gradient():
    gradients = []
    for penalty in (0.5, 0):
        model = warmed_up(FastTD3, "Hopper-v5", [32, 32], saturation_penalty=penalty)
        observations = model.replay_buffer.sample(64).observations.float()
        loss = 0.5 * model.actor.mu[:-1](observations).square().sum(1).mean()
        expected = torch.nn.utils.parameters_to_vector(torch.autograd.grad(loss, model.actor.parameters()))
        with torch.inference_mode():
            model._actor_step(observations.T, 0.0)
        gradients.append(model.optimizers["actor"].gradients)
    torch.testing.assert_close(gradients[0] - gradients[1], expected)
