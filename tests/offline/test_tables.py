"""The model on logs with few states, beside exact values."""

import numpy as np
import pytest
from tabular import ACTIONS, GAMMA, REWARDS, climb, exact_values, log, stay_low, step

from shiftlab.offline import Problem, Transitions
from shiftlab.offline.neural.model import model
from shiftlab.offline.policies import Deterministic, Uniform
from shiftlab.offline.uncertainty import Uncertainty, margin

STATES = np.arange(4, dtype=np.float32)[:, None]


def fit(data, policy, states=STATES[:1], gamma=GAMMA, horizon=None):
    policy = policy if isinstance(policy, Uniform) else Deterministic(policy, ACTIONS)
    return model(Problem([data], [policy], gamma, states, 0, horizon))[0]


@pytest.mark.parametrize("policy", [stay_low, climb])
def test_a_table_is_solved_exactly(policy):
    assert fit(log(), policy, STATES).values == pytest.approx(exact_values(policy))


def test_a_sampling_policy_is_averaged_over():
    moves = sum(np.eye(4)[step(np.arange(4), action)] for action in (0, 1)) / 2
    exact = np.linalg.solve(np.eye(4) - GAMMA * moves, REWARDS.mean(axis=1))
    assert fit(log(), Uniform(ACTIONS), STATES).values == pytest.approx(exact, rel=0.01)


def test_a_horizon_counts_just_its_steps():
    assert fit(log(), climb, gamma=1, horizon=5).values == pytest.approx([1 + 0 + 3 + 4 + 1])


@pytest.mark.parametrize(("last", "most"), [(1, 5), (10, 14)])
def test_a_last_reward_takes_one_of_the_horizons_steps(last, most):
    data = log()
    data.terminated[19::20] = True
    data.rewards[:] = np.where(data.terminated, last, 1)
    assert Problem([data], [], 1, STATES, 0, 5).limits == pytest.approx((0, most))


def test_the_interval_covers_sampling_noise():
    found = [fit(log(40, 10, seed, reward_noise=0.5), stay_low) for seed in range(100)]
    errors = np.array([each.values[0] - exact_values(stay_low)[0] for each in found])
    noises = np.array([each.uncertainty.noise for each in found])
    assert np.mean(np.abs(errors) <= noises) >= 0.9
    assert noises.mean() == pytest.approx(1.96 * errors.std(), rel=0.2)


def test_an_action_that_was_never_logged_may_lead_anywhere():
    data = log()
    found = fit(data[(data.observations[:, 0] != 1) | (data.actions == 0)], climb)
    # One step that pays 1 is known, and after it each may pay from 0 to 4.
    assert found.uncertainty.interval(found.values[0]) == pytest.approx((1, 1 + GAMMA * 40), rel=1e-4)
    assert found.verdict == "unusable"
    assert "[1.0]" in found.reason


def test_logs_that_never_paid_put_no_bound_on_what_lies_beyond():
    data = log()
    data.rewards[:] = 0
    found = fit(data[data.observations[:, 0] < 2], climb)
    assert found.uncertainty.interval(0) == (-np.inf, np.inf)


def bandit(states, actions, rewards):
    states = np.float32(states)[:, None]
    return Transitions(states, actions, rewards, states, actions < 2, np.arange(len(states)))


def test_own_episodes_from_one_start_do_not_vouch_for_another():
    data = bandit(np.arange(200) % 2, np.zeros(200, int), 1.0 + np.arange(200) % 2)
    found = fit(data, lambda seen: seen[:, 0], data.observations)
    # Half of the starts pay 1, and the rest anything from 0 to 2.
    assert found.uncertainty.interval(found.values.mean()) == pytest.approx((0.5, 1.5), rel=1e-4)


def test_own_episodes_that_missed_a_rare_reward_are_not_certain():
    rows = np.arange(600)
    data = bandit(0 * rows, np.int64(rows >= 30), 1.0 + 100 * (rows % 100 == 99))
    assert fit(data, lambda seen: seen[:, 0]).verdict != "reliable"


@pytest.mark.parametrize("states", [[0], [0] * 10, range(100)])
def test_steps_that_were_hardly_repeated_are_not_taken_for_certain(states):
    data = bandit(states, np.zeros(len(states), int), np.ones(len(states)))
    found = fit(data, lambda seen: 0 * seen[:, 0], data.observations)
    assert (found.verdict, found.uncertainty.interval(1)) == ("unusable", (0, 1))


@pytest.mark.parametrize("paid", [1, 0])
def test_a_reward_that_its_few_logged_steps_may_have_missed_is_within_the_interval(paid):
    """Either action leads half of the time to state 1, which may pay. Action 0's two tries did not."""
    following = np.float32([2, 2, *[1, 2] * 20, *[0] * 42])[:, None]
    states, rows = np.roll(following, 42), np.arange(84)
    data = Transitions(
        states, np.int64(rows % 42 > 1), float(paid) * (states[:, 0] == 1), following, rows >= 42, rows % 42
    )
    found = fit(data[np.argsort(data.episodes, kind="stable")], lambda seen: seen[:, 0] > 0)
    assert found.verdict != "reliable"
    assert found.uncertainty.interval(0)[1] > 0.1


def test_shared_errors_cancel_in_a_difference():
    first, second = (Uncertainty({"rows": np.array([3.0, each])}) for each in (1, 0))
    assert margin(first, second) == pytest.approx(1.96)
    assert margin(first, Uncertainty({"other": np.array([6**0.5])}, above=2)) == pytest.approx(1.96 * 4 + 2)
