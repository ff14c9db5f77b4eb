"""Chapter 3's algorithms against exact values."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog

from shiftlab.offline.theory import horizon_free, reuse
from shiftlab.offline.theory.tabular import Episodes, Tabular, model_based, slow_switch

SHAPE = (2, 2)


def random_mdp(rng, horizon):
    return Tabular(rng.dirichlet([1, 1], SHAPE), rng.random(SHAPE) / horizon, np.eye(2)[0], horizon)


def test_planning_finds_the_best_of_all_policies():
    task = random_mdp(np.random.default_rng(0), 4)
    every = np.reshape(list(product([0, 1], repeat=8)), (-1, 4, 2))
    assert task.best == pytest.approx(max(map(task.value, every)))


def test_the_slow_switch_has_its_chains_value():
    # Entering at 2/H and leaving at 1/H, state 1 has probability 2(1 − (1 − 3/H)^h)/3 at step h.
    assert slow_switch(50, np.random.default_rng(0)).best == pytest.approx(2 / 3 * (1 - (1 - 0.94**50) / 3))


def test_the_net_is_optimal_for_every_mdp_on_its_grid():
    rng, net = np.random.default_rng(0), reuse.net(SHAPE, 5, 2)
    for _ in range(20):
        task = Tabular(
            rng.multinomial(2, [0.5, 0.5], SHAPE) / 2, rng.integers(3, size=SHAPE) / 2, np.eye(2)[0], 5
        )
        assert max(map(task.value, net)) == pytest.approx(task.best)
    with pytest.raises(ValueError, match="allowed: up to"):
        reuse.net(SHAPE, 5, 10)


def test_replayed_returns_are_unbiased_though_few_policies_are_played():
    rng, played = np.random.default_rng(0), []
    task, net = random_mdp(rng, 6), reuse.net(SHAPE, 6, 2)

    def sample(choose, count):
        played.append(count)
        return task.play(choose, count, rng)

    returns = reuse.simulate_all(sample, SHAPE, net, copies=1000, repetitions=16, failure=0.01)
    assert np.isnan(returns).mean(axis=1).max() <= 0.015
    assert np.nanmean(returns, axis=1) == pytest.approx(list(map(task.value, net)), abs=0.015)
    assert len(played) < len(net) / 8


def test_a_replay_uses_each_sample_once():
    stay = Tabular(np.tile([1.0, 0], (*SHAPE, 1)), np.array([[1, 10], [0, 0]]), np.eye(2)[0], 3)
    first, second, third = np.array([[0, 0, 1], [1, 0, 0], [1, 1, 0]])[..., None].repeat(2, axis=2)
    replay = reuse.Replay(partial(stay.play, rng=np.random.default_rng(0)), SHAPE, first[None], 1, 1)
    np.testing.assert_equal(replay.simulate(np.array([second, third])), [[12], [np.nan]])


def test_a_list_switches_policy_after_its_pair():
    stay = Tabular(np.ones((1, 2, 1)), np.zeros((1, 2)), np.ones(1), 3)
    lists = horizon_free.collect(partial(stay.play, rng=np.random.default_rng(0)), (1, 2), 1)
    played = ["".join(map(str, each)) for each in lists.actions.reshape(-1, 3)]
    assert played == ["000", "011", "111", "111", "000", "000", "100", "111"]


def test_the_quantile_is_the_right_order_statistic():
    actions = np.tri(10, dtype=int)
    data = Episodes(0 * actions, actions, actions, actions)
    assert horizon_free.quantiles(data, (1, 2), 0.5).tolist() == [[7, 8]]


def test_the_worst_case_is_a_linear_programmes():
    rng = np.random.default_rng(0)
    for _ in range(10):
        centre, widths, values = rng.dirichlet(np.ones(5)), rng.random(5) / 4, rng.random(5)
        low, high = (centre - widths).clip(0), centre + widths
        exact = linprog(values, A_eq=np.ones((1, 5)), b_eq=[1], bounds=np.column_stack([low, high])).fun
        assert horizon_free.worst_case(low, high, values) == pytest.approx(exact)


@pytest.mark.parametrize("horizon", [8, 128])
def test_the_same_sizes_serve_a_short_and_a_long_horizon(horizon):
    rng = np.random.default_rng(0)
    task = slow_switch(horizon, rng)
    sample = partial(task.play, rng=rng)
    for policy in (
        reuse.best_of(sample, SHAPE, reuse.net(SHAPE, horizon, 1), 256, 4, 0.05),
        horizon_free.pessimistic(sample, SHAPE, horizon, 4, 0.5, 1 / 1024),
        model_based(sample, SHAPE, 256, rng),
    ):
        assert task.value(policy) > task.best - 0.05
