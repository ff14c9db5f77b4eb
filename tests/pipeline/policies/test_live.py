"""Live SB3 models, torch modules and d3rlpy algorithms act as their own libraries have them."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from models import IMAGE, LOPSIDED, STATISTICS, ZIP, Spaces, build, policy_of, saved, states, subjects
from numpy.random import default_rng
from scipy import special, stats
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

from shiftlab.offline import Discrete
from shiftlab.pipeline.errors import InputError

SEEN = np.float32(default_rng(0).normal(size=(200, 3)))


class Cubed(FlattenExtractor):
    def forward(self, observations):
        return observations**3


@pytest.mark.parametrize("algorithm", ["DQN", "PPO"])
def test_a_model_its_predict_and_its_zip_are_one_policy(algorithm):
    model = saved(build(algorithm, Spaces()))
    model.exploration_rate = 0.5
    given = [ZIP, model, model.predict, model.policy, partial(model.predict, deterministic=True)]
    found = subjects(given, states(model), [0])
    for each in found:
        assert np.array_equal(each.policy(SEEN), model.predict(SEEN, deterministic=True)[0])
    assert [each.name for each in found[1:3]] == [f"{algorithm} (policy 2)", f"{algorithm} (policy 3)"]
    assert [bool(each.notes) for each in found] == [False, False, True, False, False]
    assert found[1].policy.has_q_network == (algorithm == "DQN")


def test_a_model_that_no_zip_could_give_runs_its_own_code():
    custom = saved(build("TD3", Spaces(actions=LOPSIDED), features_extractor_class=Cubed))
    altered = saved(build("TD3", Spaces(actions=LOPSIDED)))
    altered.actor.mu[1] = nn.Tanh()
    for model in (custom, altered):
        policy = policy_of(model, SEEN, [LOPSIDED.low])
        np.testing.assert_allclose(policy(SEEN), model.predict(SEEN)[0], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("network", [{}, {"features_extractor_class": Cubed}], ids=["stock", "custom"])
@pytest.mark.parametrize("explores", [False, True])
def test_a_live_model_samples_when_asked(network, explores):
    model = saved(build("SAC", Spaces(actions=LOPSIDED), settings={"use_sde": explores}, **network), 0.3)
    same = SEEN[:1].repeat(4000, axis=0)
    ours = policy_of(model, SEEN, [LOPSIDED.low], stochastic=True)(same, default_rng(0))
    if explores:
        model.policy.reset_noise(len(same))
    assert stats.ks_2samp(ours, model.predict(same)[0]).statistic.max() < 0.045


def test_a_live_policy_takes_a_dict_and_gives_several_choices():
    space = spaces.Dict({"at": spaces.Discrete(9), "wind": spaces.Box(-9, 9, (2,))})
    model = saved(build("PPO", Spaces(space, spaces.MultiDiscrete([2, 3])), "MultiInputPolicy"))
    flat = np.column_stack([np.arange(200) % 9, SEEN[:, :2]]).astype(np.float32)
    expected = model.predict({"at": np.arange(200) % 9, "wind": SEEN[:, :2]}, deterministic=True)[0]
    for each in subjects([model, model.policy], flat, expected):
        assert np.array_equal(each.policy(flat), expected @ [3, 1])


def test_a_live_model_brings_its_statistics_and_a_loaded_one_needs_them():
    env = VecNormalize(DummyVecEnv([lambda: gym.make("Pendulum-v1")]))
    model = saved(build("PPO", env, settings={"n_epochs": 1}).learn(1))
    env.save(STATISTICS)
    expected = model.predict(env.normalize_obs(SEEN), deterministic=True)[0]
    for given, statistics in [(model, None), (PPO.load(ZIP), STATISTICS), (model.policy, STATISTICS)]:
        np.testing.assert_allclose(policy_of(given, SEEN, [0.5], statistics)(SEEN), expected, atol=1e-5)
    with pytest.raises(InputError, match="VecNormalize"):
        policy_of(PPO.load(ZIP), SEEN, [0.5])


def test_a_module_acts_in_eval_mode_and_is_left_as_it_was():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(3, 8), nn.Dropout(), nn.BatchNorm1d(8), nn.Linear(8, 3)).double()
    greedy, logits = (policy_of(module, SEEN, [0, 1], stochastic=flag) for flag in (False, True))
    continuous = policy_of(module, SEEN, SEEN)
    actions, logs = greedy(SEEN), logits.log_probabilities(SEEN, np.zeros(200, int))
    assert all(each.training for each in module.modules())
    outputs = module.eval()(torch.tensor(SEEN).double()).detach().numpy()
    assert (greedy.actions, greedy.samples) == (Discrete(3), False)
    assert np.array_equal(actions, outputs.argmax(axis=1))
    np.testing.assert_allclose(logs, special.log_softmax(outputs, axis=1)[:, 0])
    np.testing.assert_allclose(continuous(SEEN), outputs, atol=1e-6)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: nn.Sequential(nn.GRU(3, 2)), "recurrent"),
        (lambda: build("RecurrentPPO", Spaces(), "MlpLstmPolicy").predict, "recurrent"),
        (lambda: build("DQN", Spaces(IMAGE), "CnnPolicy"), "images"),
        (lambda: nn.Linear(3, 2).state_dict(), "got OrderedDict"),
    ],
)
def test_refusals(make, words):
    with pytest.raises(InputError, match=words):
        policy_of(make(), SEEN, [0, 1])


def test_d3rlpy_algorithms():
    d3rlpy = pytest.importorskip("d3rlpy")
    scaler = d3rlpy.preprocessing.MinMaxActionScaler(np.array([-2.0]), np.array([6.0]))
    discrete = d3rlpy.algos.DiscreteCQLConfig().create()
    continuous = d3rlpy.algos.SACConfig(action_scaler=scaler).create()
    with pytest.raises(InputError, match="no weights yet"):
        policy_of(discrete, SEEN, [0, 1])
    discrete.create_impl((3,), 4)
    continuous.create_impl((3,), 1)
    assert np.array_equal(policy_of(discrete, SEEN, [0, 3])(SEEN), discrete.predict(SEEN))
    assert policy_of(discrete, 0 * SEEN, [0]).actions == Discrete(4)
    np.testing.assert_allclose(policy_of(continuous.predict, SEEN, [0.5])(SEEN), continuous.predict(SEEN))
    same = SEEN[:1].repeat(4000, axis=0)
    ours = policy_of(continuous, SEEN, [0.5], stochastic=True)(same, default_rng(0))
    assert stats.ks_2samp(ours, continuous.sample_action(same)).statistic.max() < 0.06
    with pytest.raises(InputError, match="recurrent"):
        policy_of(d3rlpy.algos.DecisionTransformerConfig().create(), SEEN, [0.5])
