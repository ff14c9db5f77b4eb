"""The model on small continuous tasks whose values follow from arithmetic."""

import numpy as np
import pytest

from shiftlab.offline import Box, Discrete, Problem, Transitions
from shiftlab.offline.neural.dynamics import learn
from shiftlab.offline.neural.model import model
from shiftlab.offline.neural.structure import Shape, find_walls
from shiftlab.offline.policies import Deterministic, Uniform
from shiftlab.offline.uncertainty import margin

ACTIONS, GAMMA = Box((-1.0,), (1.0,)), 0.9


def pushing(force):
    return Deterministic(lambda seen: np.full((len(seen), 1), force), ACTIONS)


def log(step, episodes=150, length=20, act=None, spread=1):
    """`step` gives the next states, the rewards and the ends."""
    rng = np.random.default_rng(0)
    states, ids, rows = (
        rng.uniform(-spread, spread, (episodes, 1)).astype(np.float32),
        np.arange(episodes),
        [],
    )
    for _ in range(length):
        taken = act(states) if act else ACTIONS.sample(len(states), rng)
        following, rewards, ended = step(states, taken, rng)
        rows.append((states, taken, rewards, np.float32(following), ended, ids))
        states, ids = np.float32(following[~ended]), ids[~ended]
    data = Transitions(*map(np.concatenate, zip(*rows, strict=True)))
    return data[np.argsort(data.episodes, kind="stable")]


def fits(data, policies, gamma=GAMMA, horizon=None):
    return model(Problem([data], policies, gamma, data.observations[data.starts], 0, horizon), effort=0.5)


def holds(fit, truth):
    low, high = fit.uncertainty.interval(fit.values.mean())
    return low <= truth <= high


def shrinking(states, taken, rng, noise=0):
    return states / 2 + taken + noise * rng.normal(size=states.shape), 3 + states[:, 0], taken[:, 0] > 2


def test_policies_that_the_logs_never_ran_are_valued_at_each_state_and_told_apart():
    data = log(shrinking)
    more, less = fits(data, [pushing(0.5), pushing(0.2)])
    for fit, force in ((more, 0.5), (less, 0.2)):
        # The state goes half of the way to 2·force at each step.
        exact = (3 + 2 * force) / (1 - GAMMA) + (data.observations[data.starts, 0] - 2 * force) / (
            1 - GAMMA / 2
        )
        assert fit.values == pytest.approx(exact, rel=0.005)
        assert (fit.verdict, holds(fit, exact.mean())) == ("reliable", True)
    assert more.values.mean() - less.values.mean() > margin(more.uncertainty, less.uncertainty)


def test_a_horizon_counts_just_its_steps():
    data = log(shrinking)
    (fit,) = fits(data, [pushing(0)], gamma=1, horizon=3)
    assert fit.values == pytest.approx(9 + 1.75 * data.observations[data.starts, 0], rel=0.005)


def test_chance_in_the_dynamics_is_part_of_the_value():
    def step(states, taken, rng):
        return shrinking(states, taken, rng, 0.5)[0], -np.square(states[:, 0]), taken[:, 0] > 2

    (fit,) = fits(log(step, 400), [pushing(0)])
    # The mean square goes from 1/3 to 0.25 / (1 − 1/4), which is 1/3 too. Without chance the value is −0.43.
    assert fit.values.mean() == pytest.approx(-10 / 3, rel=0.1)
    assert holds(fit, -10 / 3)


def test_a_sparse_reward_at_a_learned_wall():
    def step(states, taken, rng):
        following = states + 0.5 * taken + 0.1
        return following, 10.0 * (following[:, 0] > 2), following[:, 0] > 2

    data = log(step)
    (fit,) = fits(data, [pushing(0.6)])
    exact = 10 * GAMMA ** np.floor((2 - data.observations[data.starts, 0]) / 0.4)
    assert fit.values.mean() == pytest.approx(exact.mean(), rel=0.01)


def test_the_interval_widens_as_a_policy_leaves_the_logs_and_says_where():
    data = log(lambda states, taken, rng: (states + taken / 10, 1 + 0 * states[:, 0], taken[:, 0] > 2))
    stays, leaves = fits(data, [pushing(0), pushing(1)], gamma=0.99)
    assert (stays.verdict, leaves.verdict) == ("reliable", "unusable")
    assert "observation 0 goes above" in leaves.reason
    assert leaves.uncertainty.interval(leaves.values.mean())[1] <= 100


def test_an_end_just_past_where_the_logs_stop_is_within_the_interval():
    """Its own episodes drift on for 100 steps. They could end at any time after, say at step 125."""
    data = log(
        lambda states, taken, rng: (states + 0.01, 1 + 0 * states[:, 0], taken[:, 0] > 2),
        20,
        100,
        pushing(0),
        0.05,
    )
    (fit,) = fits(data, [pushing(0)], gamma=0.99)
    assert holds(fit, (1 - 0.99**125) / 0.01)


def test_a_policy_that_samples_is_compared_with_one_that_does_not():
    data = log(lambda states, taken, rng: (np.sin(2 * states) / 2 + taken, states[:, 0], taken[:, 0] > 2), 30)
    more, less = fits(data, [pushing(0.7), Uniform(ACTIONS)])
    assert more.values.mean() - less.values.mean() > margin(more.uncertainty, less.uncertainty)


def test_rewards_that_come_as_the_rollouts_stop_or_later_are_within_the_interval():
    def step(states, taken, rng):
        following = states + taken / 2 + 0.5
        return following, 10.0 * (following[:, 0] > 20), following[:, 0] > 20

    found = fits(log(step, 40, 70, spread=0.05), [pushing(0.125), pushing(-0.1)])
    for fit, steps in zip(found, (35, 44), strict=True):
        assert holds(fit, 10 * GAMMA**steps)
        assert "rollouts stop" in fit.reason


@pytest.mark.filterwarnings("error")
def test_a_bandit_is_trusted_only_where_the_logs_took_the_action():
    states = np.random.default_rng(0).uniform(-1, 1, (500, 1)).astype(np.float32)
    taken = np.int64(states[:, 0] > 0)
    data = Transitions(states, taken, 1 + abs(states[:, 0]), states, taken < 2, np.arange(500))
    same, opposite = fits(data, [Deterministic(lambda seen, k=k: k * seen > 0, Discrete(2)) for k in (1, -1)])
    assert (same.verdict, opposite.verdict) == ("reliable", "unusable")


def test_one_step_beyond_the_logged_actions_is_not_trusted():
    data = log(lambda states, taken, rng: (states, 3 - taken[:, 0] ** 2 / 9, taken[:, 0] > 2), 25)
    data.actions[:] /= 3
    within, beyond = fits(data, [pushing(0.1), pushing(1)], horizon=1)
    assert (within.verdict, beyond.verdict) == ("reliable", "unusable")


def test_its_own_episodes_correct_a_model_that_cannot_see_the_clock():
    """The first five steps pay 1, and the state is noise."""
    data = log(
        lambda states, taken, rng: (rng.uniform(-1, 1, states.shape), 0 * states[:, 0], taken[:, 0] > 2),
        40,
        60,
        pushing(0),
    )
    data.rewards[:] = data.ages < 5
    (fit,) = fits(data, [pushing(0)])
    assert fit.values.mean() == pytest.approx((1 - GAMMA**5) / (1 - GAMMA), rel=0.01)


@pytest.mark.parametrize(("sensor", "lagged"), [(0, False), (0.25, True)])
def test_only_a_noisy_sensor_makes_the_past_an_input(sensor, lagged):
    data = log(
        lambda states, taken, rng: (
            0.9 * states + taken / 4 + rng.normal(0, 0.1, states.shape),
            states[:, 0],
            taken[:, 0] > 2,
        )
    )
    noise = np.random.default_rng(1).normal(0, sensor, (150, 21, 1)).astype(np.float32)
    data.observations[:] += noise[:, :-1].reshape(-1, 1)
    data.next_observations[:] += noise[:, 1:].reshape(-1, 1)
    assert bool(learn(data, ACTIONS, 0.2, 0).lags) == lagged


def test_walls_are_the_fewest_that_explain_the_ends():
    rng = np.random.default_rng(0)
    first = rng.uniform(-2, 2, 2000)
    states = np.column_stack([first, first + rng.normal(size=2000)])
    assert find_walls(states, abs(first) > 1) == pytest.approx(
        np.array([[-1, -np.inf], [1, np.inf]]), abs=0.01
    )
    assert find_walls(states, rng.random(2000) < 0.1) is None


def test_circles_and_levels_are_restored():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 6, 500)
    shape = Shape(np.column_stack([np.cos(angles), angles, np.sin(angles), angles > 3]))
    shape.restore(states := np.array([[0.3, 2.5, 0.4, 0.8]]))
    assert states[0] == pytest.approx([0.6, 2.5, 0.8, 1])
