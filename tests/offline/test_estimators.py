"""FQI and LSTD against answers known from mathematics."""

import numpy as np
import pytest

from shiftlab.offline import Fit, Moments, fqi, lstd, spectral_radius
from shiftlab.offline.fits import predict, rmse, value_bounds


def random_problem(seed=0, rows=400, dimension=6):
    rng = np.random.default_rng(seed)
    phi, phi_next = rng.normal(size=(2, rows, dimension))
    return phi, rng.normal(size=rows), phi_next + 0.5 * phi, rng.random(rows) < 0.1


def test_tabular_values_are_exact_when_the_logging_policy_differs():
    rng = np.random.default_rng(0)
    states, actions, gamma = 4, 2, 0.9
    counts = rng.integers(1, 6, size=(states, actions, states))
    rewards, target = rng.normal(size=(states, actions)), np.array([0, 1, 1, 0])
    # The log takes the other action three times as often as the target's.
    visits = np.where(np.arange(actions) == target[:, None], 1, 3)
    s, a, following = np.repeat(np.argwhere(counts), (counts * visits[..., None]).ravel(), axis=0).T
    one_hot = np.eye(states * actions)
    moments = Moments.from_arrays(
        one_hot[s * actions + a],
        rewards[s, a],
        one_hot[following * actions + target[following]],
        np.zeros(len(s)),
    )

    dynamics = counts / counts.sum(axis=2, keepdims=True)
    own = np.arange(states), target
    values = np.linalg.solve(np.eye(states) - gamma * dynamics[own], rewards[own])
    expected = (rewards + gamma * dynamics @ values).ravel()
    np.testing.assert_allclose(lstd(moments, gamma, 0), expected, atol=1e-12)
    np.testing.assert_allclose(fqi(moments, gamma, 0, 400)[-1], expected, atol=1e-12)


@pytest.mark.parametrize("ridge", [0, 1e-8, 0.1])
def test_fqi_is_a_ridge_regression_each_round(ridge):
    phi, reward, phi_next, terminated = problem = random_problem()
    rows, dimension = phi.shape
    design = np.vstack([phi, np.sqrt(ridge * rows) * np.eye(dimension)])
    theta = np.zeros(dimension)
    for actual in fqi(Moments.from_arrays(*problem), 0.95, ridge, 15):
        targets = reward + 0.95 * ~terminated * (phi_next @ theta)
        theta = np.linalg.lstsq(design, np.append(targets, np.zeros(dimension)))[0]
        np.testing.assert_allclose(actual, theta, atol=1e-12)


def test_stable_fqi_converges_to_lstd():
    moments = Moments.from_arrays(*random_problem())
    system = moments.covariance + 0.01 * np.eye(6)
    radius = np.abs(np.linalg.eigvals(0.95 * np.linalg.solve(system, moments.cross))).max()
    assert spectral_radius(moments, 0.95, 0.01) == pytest.approx(radius)
    assert radius < 1
    expected = np.linalg.solve(system - 0.95 * moments.cross, moments.reward)
    np.testing.assert_allclose(lstd(moments, 0.95, 0.01), expected, atol=1e-12)
    np.testing.assert_allclose(fqi(moments, 0.95, 0.01, 200)[-1], expected, atol=1e-12)


@pytest.mark.parametrize(("ends_terminate", "value"), [(False, 10), (True, 1 / (1 - 0.9 * 0.8))])
def test_only_termination_stops_the_sum(ends_terminate, value):
    ones, ends = np.ones((50, 1)), np.arange(50) % 5 == 4
    moments = Moments.from_arrays(ones, np.ones(50), ones, ends & ends_terminate)
    assert lstd(moments, 0.9, 0) == pytest.approx([value])
    assert fqi(moments, 0.9, 0, 1000)[-1] == pytest.approx([value])


TWO_STATES = Moments.from_arrays([[1.0]], [1.0], [[2.0]], [False])


def test_the_two_state_example_grows_as_predicted():
    assert spectral_radius(TWO_STATES, 0.9, 0) == pytest.approx(1.8)
    np.testing.assert_allclose(fqi(TWO_STATES, 0.9, 0, 30)[:, 0], (1.8 ** np.arange(1, 31) - 1) / 0.8)
    assert lstd(TWO_STATES, 0.9, 0) == pytest.approx([-1.25])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("rounds", "error"), [(1000, 1.8**1000 / 0.8 * np.sqrt(5 / 3)), (5000, np.inf)])
def test_divergence_is_reported_and_never_nan(rounds, error):
    predictions = predict(fqi(TWO_STATES, 0.9, 0, rounds), np.array([[1.0], [-2.0], [0.0]]))
    fit = Fit.assess(predictions, value_bounds(1, 1, 0.9), spectral_radius(TWO_STATES, 0.9, 0))
    assert fit.status == "unstable"
    assert not np.isnan(fit.predictions).any()
    assert rmse(fit.predictions, np.zeros(3))[-1] == pytest.approx(error)


def test_a_singular_system_is_infinite():
    assert lstd(TWO_STATES, 0.5, 0) == [np.inf]


@pytest.mark.parametrize("ridge", [0, 1e-8])
@pytest.mark.parametrize("scale", [1, 1e6])
def test_dead_and_duplicate_columns_change_nothing(ridge, scale):
    phi, reward, phi_next, terminated = problem = random_problem()

    def padded(columns):
        mixes = columns @ np.random.default_rng(1).normal(size=(6, 30))
        return scale * np.hstack([columns, 0 * columns, columns[:, :3], mixes])

    expected = phi @ lstd(Moments.from_arrays(*problem), 0.95, 0)
    moments = Moments.from_arrays(padded(phi), reward, padded(phi_next), terminated)
    assert spectral_radius(moments, 0.95, ridge) < 1
    np.testing.assert_allclose(padded(phi) @ lstd(moments, 0.95, ridge), expected, atol=1e-6)
    np.testing.assert_allclose(padded(phi) @ fqi(moments, 0.95, ridge, 300)[-1], expected, atol=1e-6)


def test_units_of_the_features_do_not_matter_without_ridge():
    phi, reward, phi_next, terminated = problem = random_problem()
    units = np.logspace(-9, 9, 6)
    moments = Moments.from_arrays(phi * units, reward, phi_next * units, terminated)
    np.testing.assert_allclose(lstd(moments, 0.9, 0) * units, lstd(Moments.from_arrays(*problem), 0.9, 0))


def test_all_dead_features_predict_zero():
    moments = Moments.from_arrays(np.zeros((3, 2)), np.ones(3), np.zeros((3, 2)), np.zeros(3))
    assert not fqi(moments, 0.9, 1e-8, 4).any()
    assert not lstd(moments, 0.9, 1e-8).any()
    assert spectral_radius(moments, 0.9, 1e-8) == 0


@pytest.mark.parametrize(
    ("final", "radius", "fixed_point", "status"),
    [
        (9.0, 0.9, 9.01, "ok"),
        (12.0, 0, None, "ok"),
        (9.0, 1.0, 9.0, "unstable"),
        (np.nan, 0, None, "unstable"),
        (9.0, 0.9, 10.0, "unconverged"),
        (13.0, 0.9, 13.0, "out_of_range"),
        (-3.0, 0, None, "out_of_range"),
    ],
)
def test_status(final, radius, fixed_point, status):
    limit = None if fixed_point is None else np.array([fixed_point])
    assert Fit.assess(np.array([[0.0], [final]]), (0, 10), radius, limit).status == status


@pytest.mark.parametrize(
    ("arguments", "name"),
    [((1.0, 0, 5), "gamma"), ((0.9, -1, 5), "ridge"), ((0.9, np.nan, 5), "ridge"), ((0.9, 0, 0), "rounds")],
)
def test_bad_arguments_are_named(arguments, name):
    with pytest.raises(ValueError, match=name):
        fqi(TWO_STATES, *arguments)
