"""The hard instance and LSPE against the chapter's lemmas."""

import numpy as np
import pytest

from shiftlab.offline import Moments
from shiftlab.offline.theory.instances import complete, hard, low_shift
from shiftlab.offline.theory.lspe import lspe, shift_constants

SIZES = [(2, 1), (2, 3), (6, 4), (8, 7)]


def linear_fit(instance, values):
    """The least-squares θ for values (states, 2), and its largest error."""
    phi = instance.features.reshape(-1, len(instance.start))
    theta = np.linalg.lstsq(phi, values.ravel())[0]
    return theta, np.abs(phi @ theta - values.ravel()).max()


def random_policy(instance, seed=0):
    return np.random.default_rng(seed).dirichlet([1, 1], instance.rewards.shape[:2])


@pytest.mark.parametrize(("dimension", "horizon"), SIZES)
def test_q_is_linear_for_random_policies(dimension, horizon):
    instance = hard(dimension, horizon)
    for seed in range(5):
        assert all(
            linear_fit(instance, q)[1] < 1e-12 for q in instance.q_values(random_policy(instance, seed))
        )


@pytest.mark.parametrize(("dimension", "horizon"), SIZES)
def test_the_value_is_0_or_1_and_the_data_covers_every_direction(dimension, horizon):
    for r0, value in [(0, 0), ((dimension / 2) ** (-horizon / 2), 1)]:
        instance = hard(dimension, horizon, r0)
        assert instance.q_values(random_policy(instance))[0, -1] == pytest.approx([value, value])
        assert instance.start @ lspe(instance.moments(), 1e-14)[0] == pytest.approx(value)
    for level in instance.moments():
        np.testing.assert_allclose(level.covariance, np.eye(dimension) / dimension, atol=1e-15)


def test_the_error_identity():
    instance, rng, ridge = hard(6, 5), np.random.default_rng(0), 0.7
    first_action = np.broadcast_to([1, 0], instance.rewards.shape)
    true = [linear_fit(instance, q)[0] for q in instance.q_values(first_action)] + [np.zeros(6)]
    levels, carried, total = [], np.eye(6), np.zeros(6)
    for level in range(5):
        *columns, shares = instance.outcomes(level)
        drawn = rng.choice(len(shares), 300, p=shares)
        phi, reward, phi_next = (column[drawn] for column in columns)
        levels.append(Moments.from_arrays(phi, reward, phi_next, np.zeros(300)))
        inverse = np.linalg.inv(phi.T @ phi + ridge * np.eye(6))
        noise = reward + phi_next @ true[level + 1] - phi @ true[level]
        total += carried @ inverse @ (phi.T @ noise - ridge * true[level])
        carried = carried @ inverse @ phi.T @ phi_next
    assert abs(instance.start @ total) > 0.1
    np.testing.assert_allclose(lspe(levels, ridge)[0] - true[0], total, atol=1e-12)


def test_the_shift_constants():
    for instance, expected in [(hard(8, 3), [8, 5, 5]), (complete(8, 3), [2, 2, 2])]:
        assert shift_constants(instance.moments(), instance.start) == pytest.approx(expected)
    instance = low_shift(8, 3)
    assert shift_constants(instance.moments(), instance.start) == pytest.approx(
        np.array([1, 0.9625, 0.9625]) / 0.9125
    )


def test_only_the_complete_instance_keeps_every_backup_linear():
    theta = np.random.default_rng(0).normal(size=8)
    for make, linear in [(complete, True), (hard, False)]:
        instance = make(8, 3)
        ahead = (instance.features @ theta)[instance.successors, 0]
        assert all(linear_fit(instance, rewards + ahead)[1] < 1e-12 for rewards in instance.rewards) == linear


def test_the_error_doubles_each_level_unless_cured():
    def error(make, horizon):
        return make(8, horizon).error(2000, 1e-3, 100, np.random.default_rng(0))

    assert error(hard, 8) == pytest.approx(2**7 * np.sqrt(8 / 2000), rel=0.2)
    assert error(complete, 8) == pytest.approx(np.sqrt(2 / 2000), rel=0.2)
    assert error(low_shift, 8) < 1.5 * error(low_shift, 2) < 0.01
