"""Agents that sample, against SB3's own distributions."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from models import LOPSIDED, ZIP, Spaces, build, saved, states
from scipy import stats

from shiftlab.pipeline.evaluate import evaluate
from shiftlab.pipeline.policies.sb3 import read_policy

CONTINUOUS = [
    ("PPO", False, {}),
    ("PPO", True, {"full_std": False}),
    ("A2C", True, {"squash_output": True, "use_expln": True}),
    ("SAC", False, {}),
    ("SAC", True, {"clip_mean": 0.1}),
    ("TQC", False, {}),
    ("CrossQ", False, {}),
    ("CrossQ", True, {}),
]
DISCRETE = [spaces.Discrete(4), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]


def sampler(algorithm, actions, explores=False, **network):
    model = build(algorithm, Spaces(actions=actions), settings={"use_sde": explores}, **network)
    return saved(model, spread=0.3), read_policy(ZIP, stochastic=True)


def distribution(model, observations):
    model.policy.set_training_mode(False)
    model.policy.requires_grad_(False)
    if not hasattr(model, "actor"):
        return model.policy.get_distribution(torch.tensor(observations))
    mean, log_sd, rest = model.actor.get_action_dist_params(torch.tensor(observations))
    return model.actor.action_dist.proba_distribution(mean, log_sd, **rest)


@pytest.mark.parametrize(("algorithm", "explores", "network"), CONTINUOUS)
def test_continuous_draws_follow_sb3s(algorithm, explores, network):
    model, agent = sampler(algorithm, LOPSIDED, explores, **network)
    same = states(model)[:1].repeat(4000, axis=0)
    if explores:
        model.policy.reset_noise(len(same))
    ours, theirs = agent(same, np.random.default_rng(0)), model.predict(same)[0]
    assert ours.std(axis=0).max() > 0.1
    assert stats.ks_2samp(ours, theirs).statistic.max() < 0.045


@pytest.mark.parametrize(("algorithm", "explores", "network"), CONTINUOUS)
def test_densities_equal_sb3s_in_the_actions_own_units(algorithm, explores, network):
    model, agent = sampler(algorithm, LOPSIDED, explores, **network)
    unit = np.random.default_rng(0).uniform(-0.95, 0.95, (300, 3))
    actions, squashed = model.policy.unscale_action(unit), model.policy.squash_output
    expected = distribution(model, states(model)).log_prob(torch.tensor(unit if squashed else actions))
    expected = expected.numpy() - squashed * np.log((LOPSIDED.high - LOPSIDED.low) / 2).sum()
    np.testing.assert_allclose(agent.log_probabilities(states(model), actions), expected, 1e-3, 1e-3)


def test_a_clipped_action_has_the_probability_of_its_tail():
    model, agent = sampler("PPO", spaces.Box(-1, 0.5, (1,)))
    same = states(model)[:1].repeat(8000, axis=0)
    drawn = model.predict(same)[0]
    found = np.exp(agent.log_probabilities(same[:2], np.array([[-1], [0.5]])))
    assert found == pytest.approx([np.mean(drawn == -1), np.mean(drawn == 0.5)], abs=0.02)


@pytest.mark.parametrize("space", DISCRETE, ids=str)
def test_discrete_draws_and_probabilities_follow_sb3s(space):
    model, agent = sampler("PPO", space)
    every = np.arange(agent.actions.size)
    same = states(model)[:1].repeat(len(every), axis=0)
    theirs = every if isinstance(space, spaces.Discrete) else agent.actions.choices(every)
    expected = distribution(model, same).log_prob(torch.tensor(theirs).float()).numpy()
    np.testing.assert_allclose(agent.log_probabilities(same, every), expected, atol=1e-5)
    drawn = agent(same[:1].repeat(20_000, axis=0), np.random.default_rng(0))
    assert np.bincount(drawn) / len(drawn) == pytest.approx(np.exp(expected), abs=0.012)


@pytest.mark.parametrize("space", [LOPSIDED, DISCRETE[1]], ids=["box", "choices"])
def test_only_the_given_generator_decides(space):
    model, agent = sampler("PPO", space)
    first, again, other = (agent(states(model), np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_evaluate_values_the_draws_of_a_zip_and_of_a_function():
    """The reward is the action, so taking 1 with probability p is worth p / (1 − γ)."""
    model = build("PPO", Spaces(actions=spaces.Discrete(2)))
    model.policy.action_net.bias.data = torch.tensor([0.7, 0.3]).log()
    model.save(ZIP)
    rng, seen = np.random.default_rng(0), np.zeros((200, 3))
    actions = rng.integers(2, size=len(seen))
    log = {"episode": np.arange(len(seen)) // 10, "obs": seen, "next_obs": seen}
    log |= {"action": actions, "reward": actions, "terminated": np.zeros(len(seen), bool)}
    given = [ZIP, lambda seen: rng.random(len(seen)) < 0.8]
    for stochastic, expected in [(True, [3, 8]), (False, [0, 8])]:
        found = evaluate(given, log, gamma=0.9, stochastic=stochastic, features=lambda _, a: np.eye(2)[a])
        assert [each.value for each in found.policies] == pytest.approx(expected, abs=0.1)
