"""`evaluate` on problems whose values are known."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from stable_baselines3 import DQN, PPO, TD3
from support import error_line, shiftlab
from tabular import GAMMA, climb, exact_values, log, one_hot, stay_low

from shiftlab.offline import Fit, Transitions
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


def test_an_action_that_the_logs_never_take_gives_a_wide_interval():
    data = log()
    (result,) = values(climb, data[(data.observations[:, 0] != 1) | (data.actions == 0)]).policies
    assert result.estimate.verdict == "unusable"
    assert result.interval[0] < exact_values(climb)[0] < result.interval[1]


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
    ("algorithm", "task", "size"),
    [(DQN, "CartPole-v1", 4), (TD3, "Pendulum-v1", 3), (PPO, "MountainCar-v0", 2)],
)
def test_a_timeout_is_not_the_end_of_the_value(algorithm, task, size, capsys):
    save(algorithm, task)
    write_log(size, {DQN: [0, 1], PPO: [0, 1, 2], TD3: np.linspace(-2, 2, 41)}[algorithm])
    command = ["evaluate", "--policy", "model.zip", "--data", "log.csv", "--gamma", 0.9, "--json"]
    assert shiftlab(*command, "--estimator", "reweighted") == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["transitions"], found["episodes"], found["dropped_rows"]) == (1600, 400, 400)
    assert found["logged_return"] == pytest.approx(sum(0.9**step for step in range(5)))
    (policy,) = found["policies"]
    assert policy["policy"] == "model.zip"
    assert [policy["value"], policy["others"]["reweighted"]["value"]] == pytest.approx([10, 10], rel=0.01)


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
        (["--gamma", 1 - 1e-10], ["--gamma", "--horizon"]),
        (["--horizon", 5, "--features", "fourier"], ["--horizon", "--features"]),
        (["--horizon", 0], ["--horizon", "10,000"]),
        (["--horizon", 5, "--estimator", "lstd"], ["--horizon", "lstd"]),
        (["--estimator", "magic"], ["--estimator", "doubly_robust"]),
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


def test_features_that_are_all_zero_are_not_trusted():
    (result,) = evaluate(climb, log(), gamma=GAMMA, features=lambda states, _: 0 * states).policies
    assert result.estimate.verdict != "reliable"
    assert result.interval[0] <= exact_values(climb)[0] <= result.interval[1]


def test_a_function_must_keep_to_the_tasks_bounds():
    write_log(3, [0.5, 1])
    with pytest.raises(ValueError, match="bounds"):
        evaluate(lambda states: 0 * states[:, :1] + 3, "log.csv", gamma=0.5, env="Pendulum-v1")


def test_other_estimators_stand_beside_the_default_and_plug_ins_among_them():
    Path("estimators").mkdir()
    Path("estimators/flat.yaml").write_text("flat: {function: 'mine.py:flat', level: 30}")
    Path("mine.py").write_text("def flat(problem, level): return [lambda states: level + 0 * states[:, 0]]")
    found = evaluate(climb, log(), gamma=GAMMA, estimator=["dice", "flat"], config_dir=".")
    (policy,), truth = (
        json.loads(json.dumps(found.as_dict(), allow_nan=False))["policies"],
        exact_values(climb)[0],
    )
    assert (policy["estimator"], policy["features"], policy["ridge"]) == ("model", None, None)
    assert [policy["value"], policy["others"]["dice"]["value"]] == pytest.approx([truth] * 2, rel=1e-3)
    assert policy["others"]["flat"]["interval"] == pytest.approx([truth, 30], rel=1e-3)
    assert policy["others"]["flat"]["verdict"] != "reliable"
    assert repr(found) == str(found)
    assert len(repr(found)) + len(repr(found.policies)) < 2000


@pytest.mark.parametrize(
    ("plug_in", "words"),
    [
        (lambda problem: None, "each policy"),
        (lambda problem: [], "each policy"),
        (lambda problem: np.sin, "each policy"),
        (lambda problem, policy: [], "cannot take policy"),
        (lambda rows: Fit(np.ones(30)), "rounds, 30"),
    ],
)
def test_a_plug_in_that_breaks_the_interface_is_told_how(plug_in, words):
    with pytest.raises(ValueError, match=words):
        evaluate(climb, log(), estimator=plug_in)


def test_plug_ins_of_one_name_are_kept_apart_and_nan_is_no_value():
    def model(rows):
        return lambda states: states[:, 0] + 1

    nans = [lambda rows: Fit(np.full((1, 30), np.nan)), lambda rows: lambda states: states[:, 0] * np.nan]
    (result,) = evaluate(climb, log(), gamma=GAMMA, estimator=[model, *nans, "model"]).policies
    assert result.value == pytest.approx(exact_values(climb)[0])
    assert [each.value for each in result.others.values()] == [1, None, None]
    assert all("not finite" in each.reason for each in list(result.others.values())[1:])


def test_a_yaml_file_cannot_replace_the_source_of_the_intervals():
    Path("estimators").mkdir()
    Path("estimators/model.yaml").write_text("model: {function: 'own.py:flat'}")
    Path("own.py").write_text("def flat(rows): return lambda states: states[:, 0]")
    with pytest.raises(ValueError, match="rename"):
        evaluate(climb, log(), config_dir=".")


def test_a_horizon_gives_the_return_of_an_episode():
    found = evaluate(climb, log(), gamma=1, horizon=4)
    assert found.policies[0].value == pytest.approx(1 + 0 + 3 + 4)
    assert found.logged_return == pytest.approx(log().rewards.reshape(30, 20)[:, :4].sum() / 30)


def test_each_policy_is_valued_on_all_the_rows_whoever_comes_before():
    alone, after = (
        values(each, log(reward_noise=1)).as_dict()["policies"][-1] for each in ([climb], [stay_low, climb])
    )
    assert alone | {"policy": ""} == after | {"policy": ""}


def test_few_episodes_give_the_value_that_many_copies_give():
    def value(copies):
        steps = np.tile(np.arange(200), copies)
        states, rewards = np.float32(steps[:, None] / 200), np.where(steps < 100, 1.0, 3)
        following, ids = np.float32((steps[:, None] + 1) / 200), np.arange(len(steps)) // 200
        data = Transitions(states, 0 * steps, rewards, following, steps < 0, ids)
        return evaluate(
            lambda seen: np.zeros(len(seen), int), data, gamma=0.9, features=lambda seen, _: seen**0
        )

    assert value(10).policies[0].value == pytest.approx(value(30).policies[0].value, rel=1e-3)


def test_values_that_are_in_range_only_on_average_are_unusable():
    """No reward is above 1, and a line through these values passes 1 / (1 − γ) by far."""
    states = np.float32([[0]] * 30 + [[1]] * 30 + [[-1]] * 30 + [[9], [-9]])
    data = Transitions(
        states, np.zeros(92, int), np.sign(states[:, 0]), states, np.ones(92, bool), np.arange(92)
    )
    found = evaluate(lambda seen: np.zeros(len(seen), int), data, gamma=0, features=lambda seen, _: seen)
    assert (found.policies[0].estimate.status, found.policies[0].estimate.verdict) == (
        "out_of_range",
        "unusable",
    )


def test_a_value_that_only_the_ridge_keeps_finite_is_not_given():
    states, ones = np.tile([[1, 0], [0, 0.02]], (100, 1)), np.ones(200)
    data = {
        "episode": np.arange(200),
        "obs": states,
        "action": 0 * ones,
        "reward": ones,
        "next_obs": states * [1, 2],
    }
    found = evaluate(
        lambda seen: np.zeros(len(seen), int), data, features=lambda seen, _: seen, episode_ends="truncated"
    )
    assert (found.policies[0].value, found.policies[0].estimate.status) == (None, "unstable")
