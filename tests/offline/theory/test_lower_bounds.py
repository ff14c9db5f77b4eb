"""The stated properties of the trees in Theorems 5.2.1, 5.2.2 and 8.4.1, for every hidden leaf."""

from itertools import product

import numpy as np
import pytest

from shiftlab.offline.theory import lower_bounds as bounds


def totals(system):
    """Of every sequence of actions, in the order of the leaves."""
    return np.array([system.earned(each).sum() for each in product([0, 1], repeat=len(system.rewards))])


def test_every_policys_q_is_nearly_linear():
    rng = np.random.default_rng(0)
    family = bounds.value_based(5, 0.3, rng)
    for leaf in range(16):
        system, thetas = family(leaf)
        assert totals(system).tolist() == np.eye(16)[leaf].tolist()
        for policy in [None, *([rng.integers(2, size=2**h) for h in range(4)] for _ in range(5))]:
            for phi, theta, q in zip(system.features, thetas, system.q_values(policy), strict=True):
                assert np.abs(phi @ theta * q.max() - q).max() <= 0.3


@pytest.mark.parametrize("horizon", [6, 8])
def test_the_best_policy_is_linear_with_a_margin_and_a_gap(horizon):
    family = bounds.policy_based(horizon, np.random.default_rng(0))
    for leaf in range(2 ** (horizon - 1)):
        system, thetas = family(leaf)
        assert np.flatnonzero(system.rewards[-1] > 0.5).tolist() == [leaf]
        for phi, theta, q in zip(system.features, thetas, system.q_values(), strict=True):
            assert theta.shape == (horizon,)
            assert np.allclose(np.linalg.norm([theta, *phi.reshape(-1, horizon)], axis=1), 1)
            assert ((phi @ theta).argmax(axis=1) == q.argmax(axis=1)).all()
            assert np.ptp(phi @ theta, axis=1).min() > 0.005
            assert np.ptp(q, axis=1).min() > 1 / (2 * horizon) - 1e-12


def test_q_star_is_linear_and_the_reward_hides_the_action_at_s_plus():
    family = bounds.reward_free(6, 0.5, np.random.default_rng(0))
    for leaf in range(32):
        system, thetas = family(leaf)
        for phi, theta, q in zip(system.features, thetas, system.q_values(), strict=True):
            np.testing.assert_allclose(phi @ theta, q, atol=1e-12)
        assert np.flatnonzero(totals(system) > 0.4).tolist() == [2 * leaf]
        np.testing.assert_equal(system.rewards, family(leaf ^ 1)[0].rewards)


def test_the_learner_must_enumerate_the_leaves_unless_they_are_exactly_linear():
    def cost(system):
        return bounds.episodes_to_find(system.features[-1], system.rewards[-1])

    rng = np.random.default_rng(0)
    valued, policed = bounds.value_based(6, 0.5, rng), bounds.policy_based(8, rng)
    assert sorted(cost(valued(leaf)[0]) for leaf in range(32)) == list(range(1, 33))
    assert max(cost(bounds.realizable(policed(leaf)[0], leaf)) for leaf in range(128)) <= 9
