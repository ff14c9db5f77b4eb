"""Every shipped implementation keeps its contract, and the contracts catch those that do not."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from models import build, policy_of, saved
from stable_baselines3 import DQN, PPO, SAC, TD3

from shiftlab.offline import Box, Discrete, Problem, Transitions
from shiftlab.offline.policies import Deterministic, Noisy, Uniform
from shiftlab.pipeline.config.methods import files_of
from shiftlab.pipeline.contracts import check_collector, check_estimator, check_features, check_policy

SEEN = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
QUICK = {"steps": 150, "effort": 0.3, "rounds": 3}


def quickened(group, name):
    """The shipped file with less training, as a user's own."""
    method = yaml.safe_load(files_of(group)[name].read_text())[name]
    Path(group).mkdir()
    method |= {key: value for key, value in QUICK.items() if key in method}
    method |= {"steps": 20} if "learned" in method["function"] else {}
    method |= {"epsilon": 0.3, "sd": 0.3} if name == "noisy" else {}
    Path(group, f"{name}.yaml").write_text(yaml.safe_dump({name: method}))
    return name


@pytest.mark.parametrize("name", files_of("estimators"))
def test_estimators(name):
    check_estimator(quickened("estimators", name))


@pytest.mark.parametrize("name", sorted(set(files_of("features")) - {"last_layer"}))
def test_feature_maps(name):
    check_features(quickened("features", name))


@pytest.mark.parametrize("name", files_of("collectors"))
def test_collectors(name):
    check_collector(quickened("collectors", name))


@pytest.mark.parametrize("actions", [Discrete(3), Box((-1.0, 0.0), (1.0, 2.0))])
def test_plain_policies(actions):
    fixed = Deterministic(lambda seen: np.ones((len(seen), 1 if actions.discrete else 2)), actions)
    for policy in (fixed, Uniform(actions), Noisy(fixed, 0.3, 0.3)):
        check_policy(policy, SEEN)


@pytest.mark.parametrize(
    ("algorithm", "task", "stochastic"),
    [
        (DQN, "CartPole-v1", False),
        (TD3, "Pendulum-v1", False),
        (PPO, "CartPole-v1", True),
        (SAC, "Pendulum-v1", True),
    ],
)
def test_zips_and_their_last_layers(algorithm, task, stochastic):
    model = build(algorithm, task)
    seen = np.random.default_rng(0).normal(size=(50, *model.observation_space.shape)).astype(np.float32)
    taken = model.predict(seen)[0]
    policy = policy_of(saved(model), seen, taken, stochastic=stochastic)
    check_policy(policy, seen)
    if not stochastic:
        rows = Transitions(seen, taken, seen[:, 0], seen, np.zeros(50, bool), np.arange(50))
        check_features("last_layer", problem=Problem([rows], [policy], 0.9, seen))


def test_a_policy_that_draws_behind_its_generator_is_caught():
    with pytest.raises(AssertionError, match="same generator"):
        check_policy(
            Deterministic(lambda seen: np.random.default_rng().integers(2, size=50), Discrete(2)), SEEN
        )


@pytest.mark.parametrize(
    ("code", "check", "words"),
    [
        ("def f(problem): return [lambda s: 0 * s[:, 0]]", check_estimator, "wrong"),
        (
            "def f(problem):\n  problem.data.rewards[:] += 1\n  return [lambda s: s[:, 0]]",
            check_estimator,
            "changes",
        ),
        ("def f(): return lambda s, a: s - s.mean(0)", check_features, "other rows"),
        ("def f(play, policy, rows): return play(policy, rows + 1)", check_collector, "rows asked"),
    ],
)
def test_a_users_breach_is_named(code, check, words):
    Path("mine.py").write_text(code)
    with pytest.raises(AssertionError, match=words):
        check("mine.py:f")
