import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist, squareform
from stable_baselines3 import DQN, TD3

from shiftlab.features.fourier import Fourier, fourier
from shiftlab.features.last_layer import last_layer
from shiftlab.offline import Box, Discrete, Transitions
from shiftlab.offline.linear.selection import held_out_td_error
from shiftlab.pipeline.policies.sb3 import read_policy


def test_a_dqns_q_is_linear_in_its_last_layer(tmp_path):
    model = DQN("MlpPolicy", "MountainCar-v0", buffer_size=1, seed=0)
    model.save(tmp_path / "model.zip")
    rng = np.random.default_rng(0)
    states, actions = rng.normal(size=(50, 2)).astype(np.float32), rng.integers(3, size=50)
    head = model.q_net.q_net[-1]
    theta = torch.cat([head.weight, head.bias[:, None]], dim=1).detach().numpy().ravel()
    expected = model.q_net(torch.tensor(states)).detach().numpy()[np.arange(50), actions]
    phi = last_layer(read_policy(tmp_path / "model.zip"))(states, actions)
    np.testing.assert_allclose(phi @ theta, expected, atol=1e-6)


def test_a_critics_q_is_linear_in_its_last_layer_at_scaled_actions(tmp_path):
    model = TD3("MlpPolicy", "Pendulum-v1", buffer_size=1, seed=0)
    model.save(tmp_path / "model.zip")
    rng = np.random.default_rng(0)
    states, actions = np.float32(rng.normal(size=(50, 3))), np.float32(rng.uniform(-2, 2, (50, 1)))
    head = model.critic.qf0[-1]
    theta = torch.cat([head.weight[0], head.bias]).detach().numpy()
    expected = model.critic.q1_forward(torch.tensor(states), torch.tensor(actions / 2))
    phi = last_layer(read_policy(tmp_path / "model.zip"))(states, actions)
    np.testing.assert_allclose(phi @ theta, expected.detach()[:, 0], atol=1e-6)


@pytest.mark.parametrize("bandwidth", [0.5, 2])
def test_fourier_products_approach_the_gaussian_kernel(bandwidth):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(30, 4)) * [1e-3, 1, 50, 0] + [5, 0, -100, 7]
    draw = Fourier.draw(inputs, 40_000, bandwidth, seed=1)
    phi = draw.feature_map(Box((0, 0), (1, 1)))(inputs[:, :2], inputs[:, 2:])
    distances = pdist(inputs[:, :3] / inputs[:, :3].std(axis=0))
    kernel = np.exp(-0.5 * squareform(distances / (bandwidth * np.median(distances))) ** 2)
    np.testing.assert_allclose(phi @ phi.T, kernel, atol=0.03)


def one_step_episodes(reward):
    states = np.random.default_rng(0).uniform(-1, 1, (1500, 1))
    return Transitions(
        states, np.zeros(1500, int), reward(states[:, 0]), states, np.ones(1500, bool), np.arange(1500)
    )


def first_action(observations):
    return np.zeros(len(observations), int)


def test_the_bandwidth_follows_the_rewards_detail():
    def chosen(reward):
        return fourier(one_step_episodes(reward), first_action, Discrete(2), 0.9, 0, 64, (0.05, 2))

    assert chosen(lambda x: np.sin(30 * x)).bandwidth == 0.05
    smooth = chosen(lambda x: x)
    assert smooth.bandwidth == 2
    assert smooth.feature_map(Discrete(2))(np.zeros((1, 1)), np.array([1])).shape == (1, 64)


def test_td_error_is_measured_on_episodes_that_the_fit_never_saw():
    data = one_step_episodes(lambda x: np.where(np.arange(1500) < 1200, 1.0, 4.0))
    error = held_out_td_error(data, first_action, lambda states, _: np.ones((len(states), 1)), 0.9, 0)
    assert error[1] == pytest.approx(3)


def test_a_map_that_gives_no_value_does_not_win_by_its_small_td_error():
    """Reward 1, and a fall after 20 steps that no feature foresees."""
    steps, states = np.arange(2000), np.zeros((2000, 1))
    data = Transitions(states, first_action(states), np.ones(2000), states, steps % 20 == 19, steps // 20)
    nothing, constant = (
        held_out_td_error(data, first_action, features, 0.99, 1e-8)
        for features in (lambda states, _: states, lambda states, _: states + 1)
    )
    assert nothing[1] == 1 < constant[1]
    assert constant < nothing


def test_a_held_pose_does_not_shrink_the_kernel():
    inputs = (
        np.random.default_rng(0).normal(size=(1000, 1)) * np.where(np.arange(1000) < 900, 1e-4, 1)[:, None]
    )
    # Two standardised rows are √2 apart in the mean square.
    spread = Fourier.draw(inputs, 4000, 1, 0).frequencies.std() * inputs.std()
    assert spread == pytest.approx(2 / np.sqrt(2), rel=0.05)


def test_more_actions_than_fourier_features_are_refused():
    states, actions = np.float32([[0], [1]]), np.array([0, 4000])
    data = Transitions(states, actions, np.ones(2), states, np.ones(2, bool), np.arange(2))
    with pytest.raises(ValueError, match=r"512 features .* 4,001"):
        fourier(data, lambda _: actions, Discrete(4001), 0.9, 0)
