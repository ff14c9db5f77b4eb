"""Diagnostics, the offline choice of λ and the reweighted estimator, against plain computations."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg
from tabular import ACTIONS, GAMMA, exact_values, log, one_hot, stay_low

from shiftlab.offline import (
    Box,
    Discrete,
    Moments,
    Transitions,
    accumulate,
    accumulate_folds,
    assess,
    diagnose,
    lstd,
    reweighted,
)
from shiftlab.offline.linear.acting import Remembering
from shiftlab.offline.linear.moments import union
from shiftlab.offline.linear.reweighting import weighted_folds
from shiftlab.offline.linear.selection import Validation
from shiftlab.offline.linear.weights import weigh
from shiftlab.pipeline.store.formats import load_folds, save_folds


def random_rows(seed=0, rows=300):
    rng = np.random.default_rng(seed)
    phi, noise = rng.normal(size=(2, rows, 5))
    return phi, phi[:, 0] + rng.normal(size=rows), 0.6 * phi + noise / 2, np.zeros(rows)


def test_a_weight_counts_a_row_that_many_times():
    columns, counts = random_rows(), np.arange(300) % 4
    weighted = Moments.from_arrays(*columns, counts)
    repeated = Moments.from_arrays(*(np.repeat(column, counts, axis=0) for column in columns))
    for name in set(vars(weighted)) - {"count", "min_reward", "max_reward"}:
        np.testing.assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-10)


def test_diagnostics_equal_their_definitions():
    phi, _, phi_next, _ = columns = random_rows()
    moments, states, ridge = Moments.from_arrays(*columns), 2 * random_rows(1)[0], 0.05
    gram, cross = phi.T @ phi / 300 + ridge * np.eye(5), phi.T @ phi_next / 300
    root = linalg.inv(linalg.sqrtm(gram))
    rank = np.mean(np.square(phi @ root).sum(axis=1))
    values, nearby = (states @ lstd(moments, 0.9, ridge * factor) for factor in (1, 1 + 1e-6))
    expected = {
        "spectral_radius": np.abs(np.linalg.eigvals(0.9 * np.linalg.solve(gram, cross))).max(),
        "min_singular_value": linalg.svdvals(root @ (gram - 0.9 * cross) @ root).min(),
        "shift_constant": linalg.eigvalsh(phi_next.T @ phi_next / 300, gram).max(),
        "effective_rank": rank,
        "coverage": rank / np.mean(np.square(states @ root).sum(axis=1)),
        "ridge_loss": 1e6 * np.linalg.norm(values - nearby) / np.linalg.norm(values),
    }
    assert vars(diagnose(moments, 0.9, ridge, states)) == pytest.approx(expected, rel=1e-4)


def test_a_feature_that_the_logs_lack_is_not_covered():
    moments = Moments.from_arrays([[1, 0]], [1], [[0, 0]], [True])
    assert diagnose(moments, 0.9, 1e-6, np.array([[0, 1]])).coverage == pytest.approx(1e-6, rel=1e-3)


def test_validation_equals_a_pass_over_held_out_rows():
    parts, ridges = [random_rows(seed, 40) for seed in range(3)], [1.0, 0.1, 1e-6]
    folds = [Moments.from_arrays(*part) for part in parts]
    values, errors = [], []
    for index, (phi, reward, phi_next, _) in enumerate(parts):
        thetas = np.array([lstd(union(folds[:index] + folds[index + 1 :]), 0.9, ridge) for ridge in ridges])
        values.append(thetas @ phi.T)
        errors.append(reward + thetas @ (0.9 * phi_next - phi).T)
    values, errors = np.hstack(values), np.hstack(errors)
    tests = [[values[i] - values[j] * (i != j) for j in range(3)] for i in range(3)]
    losses = [max(abs(np.mean(g * errors[i])) / g.std() for g in tests[i]) for i in range(3)]
    validation = Validation(folds, 0.9, ridges)
    np.testing.assert_allclose(validation.residuals, np.sqrt(np.mean(errors**2, axis=1)))
    np.testing.assert_allclose(validation.tournament(np.ones(3, bool)), losses)


def test_a_diverging_fit_is_never_selected():
    # The two-state example has the radius 1.8 / (1 + λ).
    folds = [Moments.from_arrays([[1]], [1], [[2]], [False])] * 5
    found = assess(folds, 0.9, [1e-8, 0.5, 2], np.ones((1, 1)))
    assert [each.selected for each in found] == [False, False, True]
    assert found[2].verdict("ok")[0] == "doubtful"
    assert not any(each.selected for each in assess(folds, 0.9, [1e-8, 0.5], np.ones((1, 1))))


def test_folds_hold_whole_episodes_and_survive_the_store(tmp_path):
    data = log(episodes=11, length=7)
    folds = accumulate_folds([data], stay_low, one_hot)
    assert [fold.count for fold in folds] == [21, 14, 14, 14, 14]
    np.testing.assert_array_equal(union(folds).phi_next, accumulate([data], stay_low, one_hot).phi_next)
    save_folds(tmp_path / "folds", folds)
    np.testing.assert_equal(list(map(vars, load_folds(tmp_path / "folds"))), list(map(vars, folds)))


def test_reweighted_is_exact_on_a_table_logged_by_another_policy():
    theta = reweighted([log()], stay_low, ACTIONS, one_hot, GAMMA, ridge=0)
    states = np.arange(4.0)[:, None]
    np.testing.assert_allclose(one_hot(states, stay_low(states)) @ theta, exact_values(stay_low), rtol=1e-6)


def linear_log(noise, episodes=40, length=30, seed=0):
    """s′ = 0.8s + a with reward s, mostly under a = −0.3s, whose Q is s + γ(0.8s + a) / (1 − 0.5γ)."""
    rng = np.random.default_rng(seed)
    states, actions = np.zeros((2, episodes, length + 1))
    states[:, 0] = rng.normal(size=episodes)
    for step in range(length):
        actions[:, step] = -0.3 * states[:, step] + noise * rng.normal(size=episodes)
        states[:, step + 1] = 0.8 * states[:, step] + actions[:, step]
    now, taken, then = (each.reshape(-1, 1) for each in (states[:, :-1], actions[:, :-1], states[:, 1:]))
    return Transitions(now, taken, now[:, 0], then, np.zeros(len(now), bool), np.arange(len(now)) // length)


def damping(states):
    return -0.3 * states


def pairs(states, actions):
    return np.hstack([states, actions])


def test_reweighted_is_exact_for_linear_dynamics_under_noisy_actions():
    theta = reweighted([linear_log(0.3)], damping, Box((-2,), (2,)), pairs, 0.9, ridge=0)
    np.testing.assert_allclose(theta, [1 + 0.9 * 0.8 / 0.55, 0.9 / 0.55])


@pytest.mark.parametrize("own_share", [0, 0.7, 1])
def test_weighted_moments_equal_their_recursion_and_stop_at_gaps_and_ends(own_share):
    rng, rows = np.random.default_rng(0), np.arange(120)
    data = linear_log(0.3, episodes=10, length=12)
    own = rng.random((120, 1)) < own_share
    data = replace(data, actions=np.where(own, damping(data.observations), data.actions))
    data = replace(data, terminated=rows == 11)[rows != 17]
    weighted = weigh([data], damping, Box((-2,), (2,)), 0.9)
    data = weighted.data
    weighted = replace(weighted, weights=rng.integers(3, size=len(data)) / 2)
    follows = np.append(False, data.next_observations[:-1, 0] == data.observations[1:, 0])
    np.testing.assert_array_equal(weighted.traces > 0, follows)
    phi, reward = pairs(data.observations, data.actions), data.rewards.copy()
    ahead = ~data.terminated[:, None] * pairs(data.next_observations, damping(data.next_observations))
    for row in reversed(range(len(data) - 1)):
        reward[row] += 0.9 * weighted.traces[row + 1] * reward[row + 1]
        ahead[row] += weighted.traces[row + 1] * (0.9 * ahead[row + 1] - phi[row + 1])
    expected = Moments.from_arrays(phi, reward, ahead, np.zeros(len(data)), weighted.weights)
    found = union(weighted_folds(weighted, damping, pairs, 0.9))
    for name in set(vars(found)) - {"min_reward", "max_reward"}:
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-10, err_msg=name)


def test_moments_and_weights_ask_a_remembering_policy_once_for_each_state():
    data, asked = linear_log(0.3, episodes=5, length=6), []
    policy = Remembering(lambda states: asked.extend(states[:, 0]) or damping(states))
    policy(data.observations)[:] = np.nan
    found = accumulate([data], policy, pairs)
    weigh([data], policy, Box((-2,), (2,)), 0.9)
    np.testing.assert_array_equal(np.sort(asked), np.union1d(data.observations, data.next_observations))
    np.testing.assert_array_equal(found.phi_next, accumulate([data], damping, pairs).phi_next)


def test_dead_features_change_no_assessment():
    parts, states = [random_rows(seed, 40) for seed in range(3)], random_rows(3, 10)[0]

    def assessed(widen):
        folds = [Moments.from_arrays(widen(phi), r, widen(ahead), ended) for phi, r, ahead, ended in parts]
        return vars(assess(folds, 0.9, [0.1], widen(states))[0])

    assert assessed(lambda phi: np.insert(phi, [0, 3], 0, axis=1)) == pytest.approx(assessed(np.asarray))
    nothing = assessed(np.zeros_like)
    assert (nothing["effective_rank"], nothing["coverage"]) == (0, 0)


@pytest.mark.parametrize("max_rows", [2000, 10_000])
def test_the_policys_own_episodes_are_found_among_others(max_rows):
    own, other = linear_log(0), linear_log(1, episodes=80, seed=1)
    other = replace(other, episodes=other.episodes + 100)
    weighted = weigh([other[:1200], own, other[1200:]], damping, Box((-2,), (2,)), 0.9, max_rows=max_rows)
    assert weighted.weights[weighted.data.episodes < 100].sum() > 0.97 * weighted.weights.sum()
    assert (weighted.data.episodes < 100).sum() == 1200


def test_the_sample_does_not_select_on_outcomes():
    """A coin sends each episode to a state worth 10 or 0, and the log deviates only in the second."""
    rng = np.random.default_rng(0)
    later = np.repeat(rng.integers(1, 3, 10_000), 5)
    states = np.where(np.arange(50_000) % 5, later, 0)
    actions = np.int64((states == 2) & (rng.random(50_000) < 0.3))
    never, ids = np.zeros(50_000, bool), np.arange(50_000) // 5
    data = Transitions(
        np.float32(states[:, None]), actions, 1.0 * (states == 1), np.float32(later[:, None]), never, ids
    )
    theta = reweighted(
        [data], lambda seen: np.zeros(len(seen), int), ACTIONS, one_hot, 0.9, 0, max_rows=10_000
    )
    assert theta[0] == pytest.approx(0.9 * 5, rel=0.05)


def test_weights_follow_the_policys_visits():
    """The policy stays in state 0, which is a tenth of the log. One feature cannot fit both states."""
    states = np.float32(np.arange(200) % 10 > 0)[:, None]
    data = Transitions(
        states, np.zeros(200, int), states[:, 0] + 1, states, np.zeros(200, bool), np.arange(200) // 10
    )

    def first(observations):
        return np.zeros(len(observations), int)

    def constant(observations, actions):
        return np.ones((len(observations), 1))

    assert lstd(accumulate([data], first, constant), 0.9, 0) == pytest.approx(19)
    assert reweighted([data], first, Discrete(1), constant, 0.9, 0) == pytest.approx(10, rel=0.05)


def test_the_policys_own_rows_count_by_their_discount():
    data = linear_log(0)
    weights = weigh([data], damping, Box((-2,), (2,)), 0.9).weights
    steps = np.arange(len(data)) - np.flatnonzero(data.starts)[np.cumsum(data.starts) - 1]
    np.testing.assert_allclose(weights, 0.9**steps + 0.1, rtol=1e-5)
