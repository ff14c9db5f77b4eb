"""The theorems of chapters 4 and 8, on locks whose solutions are exact."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest
from scipy import linalg

from shiftlab.offline.exploration import reward_free
from shiftlab.offline.exploration.blocks import Block, lock
from shiftlab.offline.exploration.flsvi import Finite, Linear, flsvi, sensitivity_sample
from shiftlab.offline.exploration.low_rank import lsvi_ucb
from shiftlab.offline.exploration.optimism import explore
from shiftlab.offline.policies import Uniform
from shiftlab.offline.spaces import Discrete

DEPTH, ACTIONS = 10, Discrete(3)


def plain_lock(rng, depth=DEPTH):
    """An observation is its state's number."""
    return Block(lock(depth, 3, 0, rng).hidden, np.arange(3 * depth + 3.0)[:, None], 0)


def lookup(table):
    return lambda observations, actions: table[observations[:, 0].astype(int), actions]


ONE_HOT = lookup(np.eye(99, dtype=np.float32).reshape(33, 3, 99))


def value(task, policy, rng):
    return task.hidden.value(np.tile(policy(task.means, rng), (task.hidden.horizon, 1)))


def test_after_exploring_without_rewards_planning_is_near_optimal_for_20_new_ones():
    rng = np.random.default_rng(0)
    task = plain_lock(rng)
    silent = replace(task, hidden=replace(task.hidden, rewards=np.zeros((33, 3))))
    play = partial(silent.play, rng=rng)
    replan = partial(reward_free.exploring, features=ONE_HOT, actions=ACTIONS, horizon=DEPTH, beta=1, rng=rng)
    datasets = explore(play, 15_000, 30, ACTIONS, replan, rng), play(Uniform(ACTIONS), 15_000)
    losses = []
    for _ in range(20):
        rewards = rng.random((33, 3)) ** 3 * np.tile([1, 1, 0.1], 11)[:, None]
        rewarded = replace(task, hidden=replace(task.hidden, rewards=rewards))
        weights = rewards.astype(np.float32).ravel()
        plans = [reward_free.planning(each, ONE_HOT, ACTIONS, DEPTH, 0.1, rng, weights) for each in datasets]
        losses.append([1 - value(rewarded, each, rng) / rewarded.hidden.best for each in plans])
    explored, random = np.transpose(losses)
    assert explored.max() < 0.05
    assert random.mean() > 0.1


@pytest.mark.parametrize("depth", [5, 10, 20])
def test_the_episodes_to_the_end_grow_polynomially(depth):
    rng, pairs = np.random.default_rng(0), 9 * depth + 9
    task, features = plain_lock(rng, depth), lookup(np.eye(pairs, dtype=np.float32).reshape(-1, 3, pairs))
    replan = partial(
        reward_free.exploring, features=features, actions=ACTIONS, horizon=depth, beta=1, rng=rng
    )
    assert explore(partial(task.play, rng=rng), 6 * depth**3, 30, ACTIONS, replan, rng).rewards.any()


@pytest.mark.parametrize("planner", ["exploring", "planning", "lsvi_ucb"])
def test_with_one_hot_features_the_backups_are_tabular_value_iteration(planner):
    rng, depth, beta = np.random.default_rng(0), 3, 0.3
    task = Block(lock(depth, 3, 0, rng, trail=0.5).hidden, np.arange(12.0)[:, None], 0)
    data, given = task.play(Uniform(ACTIONS), 600, rng), rng.random((33, 3)) / 2
    pairs = data.observations[:, 0].astype(int), data.actions
    visits, earned, q = np.ones((33, 3)), np.zeros((33, 3)), np.zeros((33, 3))
    np.add.at(visits, pairs, 1)
    np.add.at(earned, pairs, data.rewards)
    bonus = beta / np.sqrt(visits)
    plan, reward = {
        "exploring": (reward_free.exploring, bonus / depth),
        "planning": (partial(reward_free.planning, reward=given.ravel()), given),
        "lsvi_ucb": (lsvi_ucb, earned / visits),
    }[planner]
    for _ in range(depth):
        ahead = np.zeros((33, 3))
        np.add.at(ahead, pairs, q.max(axis=1)[data.next_observations[:, 0].astype(int)] * ~data.terminated)
        q = reward + bonus + ahead / visits
    policy = plan(data, ONE_HOT, ACTIONS, depth, beta, rng)
    assert policy.optimist(np.eye(99))(policy.theta) == pytest.approx(q.ravel(), abs=1e-5)


def test_flsvi_learns_to_open_the_lock():
    rng = np.random.default_rng(0)
    task = plain_lock(rng)
    replan = partial(
        flsvi, features=ONE_HOT, actions=ACTIONS, horizon=DEPTH, beta=0.1, oversampling=10, rng=rng
    )
    data = explore(partial(task.play, rng=rng), 20_000, 50, ACTIONS, replan, rng)
    assert data.rewards[-4000:].sum() / 400 > 0.5


def test_flsvi_with_a_finite_class_rules_out_a_combination_each_episode():
    rng = np.random.default_rng(0)
    task = plain_lock(rng)
    # Q* of the true combination, and of each that has one of its right actions wrong.
    members = np.tile((task.hidden.transitions[..., 2::3].sum(axis=2) == 0)[..., None], 41).astype(float)
    for index, (state, shift) in enumerate(product([s for s in range(30) if s % 3 < 2], (1, 2))):
        members[state, :, index] = np.roll(members[state, :, index], shift)
    replan = partial(
        flsvi, features=lookup(members), actions=ACTIONS, horizon=DEPTH, beta=0.5, oversampling=10, rng=rng
    )
    data = explore(partial(task.play, rng=rng), 400, 40, ACTIONS, partial(replan, kind=Finite), rng)
    assert data.rewards[-100:].sum() == 10


def lopsided(rng, rows):
    """Three of the directions are each in one row."""
    phi = rng.normal(size=(rows, 6)) * [1, 1, 1, 0, 0, 0]
    phi[:3, 3:] = 30 * np.eye(3)
    return phi


def test_a_sample_keeps_every_linear_norm_where_a_uniform_one_does_not():
    rng = np.random.default_rng(0)
    phi = lopsided(rng, 50_000)
    copies = sensitivity_sample(Linear(phi).sensitivities(), 100, rng)
    uniform = np.isin(np.arange(len(phi)), rng.choice(len(phi), 500)) * 100
    kept, lost = (linalg.eigvalsh(phi.T * each @ phi, phi.T @ phi) for each in (copies, uniform))
    assert np.count_nonzero(copies) < 500
    assert np.abs(kept - 1).max() < 0.5 < np.abs(lost - 1).max()


def test_a_sample_keeps_every_finite_norm_with_the_papers_constant():
    rng = np.random.default_rng(0)
    values = lopsided(rng, 50)[np.append(range(3), rng.integers(3, 50, 100_000))]
    copies = sensitivity_sample(Finite(values).sensitivities(), 72 * np.log(4 * 6 / 0.1) / 0.5**2, rng)
    gaps = np.square(values[:, :, None] - values[:, None]).reshape(len(values), -1)
    assert copies @ gaps == pytest.approx(gaps.sum(axis=0), rel=0.5)
    assert np.count_nonzero(copies) < len(values) / 10


def test_sensitivities_and_widths_by_hand():
    finite = Finite(np.array([[0, 1, 0], [0, 1, 2], [0, 1, 2.0]]))
    assert finite.sensitivities() == pytest.approx([1 / 3, 1 / 2, 1 / 2])
    # On the sample, only the second function is within 1.5 of the first.
    assert finite.optimist(np.array([0, 2, 0]), 1.5)(np.array([[5, 7, 99]]))(0) == [7]
    linear = Linear(np.array([[1.0], [2]]))
    assert linear.sensitivities() == pytest.approx([1 / 6, 4 / 6])
    assert linear.optimist(np.array([3, 0]), 1.5)(np.array([[4.0]]))(np.ones(1)) == pytest.approx([10])
