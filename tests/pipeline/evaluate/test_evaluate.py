"""`evaluate` on problems whose values are known."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from stable_baselines3 import DQN, PPO, TD3
from support import error_line, shiftlab
from tabular import GAMMA, climb, exact_values, log, one_hot, stay_low

from shiftlab.offline import Transitions
from shiftlab.pipeline.evaluate import evaluate


def values(policies, data, **options):
    return evaluate(policies, data, gamma=GAMMA, features=one_hot, **options)


def test_callables_on_arrays_are_valued_and_ranked():
    found = values([stay_low, climb], log())
    expected = [exact_values(policy)[0] for policy in (stay_low, climb)]
    assert [each.value for each in found.policies] == pytest.approx(expected, rel=1e-4)
    assert [each.estimate.verdict for each in found.policies] == ["reliable"] * 2
    (compared,) = found.comparisons
    assert (compared.first, compared.verdict) == ("climb (policy 2)", "better")
    assert (found.transitions, found.episodes, found.episodes_cut_short) == (600, 30, 30)


def test_a_difference_lost_in_noise_cannot_be_told():
    assert "cannot tell" in str(values([stay_low, climb], log(reward_noise=30)))
    assert "cannot tell" in str(values([climb, climb], log()))


def test_an_action_that_the_logs_never_take_gives_no_value():
    data = log()
    (result,) = values(climb, data[(data.observations[:, 0] != 1) | (data.actions == 0)]).policies
    assert (result.value, result.estimate.status) == (None, "unsupported")


def test_divergence_is_never_printed_as_a_value():
    ones = np.ones((50, 1))
    data = {"obs": ones, "next_obs": 2 * ones, "action": 0 * ones, "reward": ones, "episode": np.arange(50)}
    found = evaluate(
        lambda states: 0 * states,
        data,
        gamma=0.9,
        features=lambda states, _: states,
        episode_ends="truncated",
    )
    assert found.as_dict()["policies"][0]["value"] is None
    assert "no value" in str(found)
    assert "diverges" in str(found)


def test_the_order_of_episodes_does_not_matter():
    data = log(reward_noise=0.5)
    steps = np.arange(len(data)) % 20
    table = pd.DataFrame(
        {"episode": data.episodes, "step": steps, "obs_0": data.observations[:, 0], "action": data.actions}
    )
    table = table.assign(reward=data.rewards, terminated=False)
    assert values(climb, table.sample(frac=1, random_state=0)).as_dict() == values(climb, table).as_dict()


def test_one_long_episode_is_enough():
    assert values(climb, log(1, 600)).policies[0].value == pytest.approx(exact_values(climb)[0], rel=1e-4)


def write_log(size, actions):
    """Reward 1 for ever, logged five steps at a time."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2000, size)) / 20).add_prefix("obs_")
    table.assign(
        episode=np.arange(2000) // 5, action=rng.choice(actions, 2000), reward=1, terminated=False
    ).to_csv("log.csv")


def save(algorithm, task, name="model.zip"):
    algorithm("MlpPolicy", task, policy_kwargs={"net_arch": [8]}, seed=0, device="cpu").save(name)


@pytest.mark.parametrize(
    ("algorithm", "task", "size", "features"),
    [
        (DQN, "CartPole-v1", 4, "last_layer"),
        (TD3, "Pendulum-v1", 3, "last_layer"),
        (PPO, "MountainCar-v0", 2, "fourier"),
    ],
)
def test_a_timeout_is_not_the_end_of_the_value(algorithm, task, size, features, capsys):
    save(algorithm, task)
    write_log(size, {DQN: [0, 1], PPO: [0, 1, 2], TD3: np.linspace(-2, 2, 41)}[algorithm])
    assert shiftlab("evaluate", "--policy", "model.zip", "--data", "log.csv", "--gamma", 0.9, "--json") == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["transitions"], found["episodes"], found["dropped_rows"]) == (1600, 400, 400)
    assert found["logged_return"] == pytest.approx(sum(0.9**step for step in range(5)))
    (policy,) = found["policies"]
    assert (policy["policy"], policy["features"]) == ("model.zip", features)
    assert policy["value"] == pytest.approx(10, rel=0.01)


def test_the_page_keeps_names_as_text_and_spares_other_files(capsys):
    name = "=<b>$x_1$.zip"
    save(DQN, "MountainCar-v0", name)
    write_log(2, [0, 1, 2])
    command = [
        "evaluate",
        "--policy",
        name,
        "--data",
        "log.csv",
        "--gamma",
        0.5,
        "--env",
        "MountainCar-v0",
        "--out",
    ]
    assert shiftlab(*command, "page") == 0
    assert "=&lt;b&gt;" in Path("page/index.html").read_text()
    assert pd.read_csv("page/tables/values.csv").policy[0] == "'" + name
    # Every step costs 1, and the goal is too far away to count.
    truth = json.loads(Path("page/evaluation.json").read_text())["policies"][0]["true_value"]
    assert truth == pytest.approx(-2, rel=1e-3)
    Path("mine/figures").mkdir(parents=True)
    assert "another folder" in error_line(capsys, *command, "mine")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--gamma", 1], ["--gamma", "[0, 1)"]),
        (["--features", "rbf"], ["--features", "low_rank"]),
        (["--env", "Acrobot-v1"], ["4", "6"]),
        (["--column", "obs=obs_1"], ["log.csv", "1 numbers", "takes 4"]),
        (["--data", "gone.h5"], ["gone.h5", "no such file"]),
    ],
)
def test_bad_input_gets_one_line(options, words, capsys):
    save(DQN, "CartPole-v1")
    write_log(4, [0, 1])
    line = error_line(capsys, "evaluate", "--policy", "model.zip", "--data", "log.csv", *options)
    assert all(word in line for word in words), line


def test_features_that_are_all_zero_give_no_value():
    assert evaluate(climb, log(), features=lambda states, _: 0 * states).policies[0].value is None


def test_a_function_must_keep_to_the_tasks_bounds():
    write_log(3, [0.5, 1])
    with pytest.raises(ValueError, match="bounds"):
        evaluate(lambda states: 0 * states[:, :1] + 3, "log.csv", gamma=0.5, env="Pendulum-v1")


@pytest.mark.parametrize(("speed", "verdict"), [(0, "reliable"), (1, "doubtful")])
def test_logs_that_stop_while_still_drifting_are_doubtful(speed, verdict):
    """Reward 1 throughout, but nothing shows what lies ahead of a state that keeps moving."""
    steps, rng = np.arange(2000), np.random.default_rng(0)
    states = (np.repeat(rng.normal(size=100), 20) + speed * (steps % 20))[:, None]
    data = Transitions(states, 0 * steps, np.ones(2000), states + speed, steps < 0, steps // 20)
    found = evaluate(
        lambda seen: np.zeros(len(seen), int), data, features=lambda seen, _: np.hstack([seen**0, seen])
    )
    assert found.policies[0].estimate.verdict == verdict
