"""Algorithm 11 against brute force."""

import numpy as np
import pytest

from shiftlab.offline.theory.symmetric import OBJECTIVES, brute_force, plan, reward_grid
from shiftlab.offline.theory.systems import System


def test_the_grid():
    assert reward_grid(0.2, 1) == pytest.approx([0, 0.2, 0.4, 0.8])


def test_the_safe_path_is_not_the_richest():
    system = System([np.array([[0, 1]]), np.zeros((2, 2), int)], [np.array([[1, 0.4]]), np.diag([0.1, 0.4])])
    assert plan(system, np.min, reward_grid(0.1, 0.5)) == [1, 1]
    assert plan(system, np.mean, reward_grid(0.1, 0.5)) == [0, 0]


@pytest.mark.parametrize("objective", [*OBJECTIVES.values(), lambda rewards: 1 - rewards.std()])
def test_it_is_exact_on_the_grid_and_within_a_step_off_it(objective):
    rng = np.random.default_rng(0)
    for _ in range(5):
        successors, grid = list(rng.integers(3, size=(5, 3, 3))), reward_grid(0.1, 0.1)
        for rewards, loss in [(rng.choice(grid[::6], (5, 3, 3)), 1e-12), (rng.random((5, 3, 3)), 0.1)]:
            system = System(successors, list(rewards))
            found = objective(system.earned(plan(system, objective, grid)))
            assert found >= brute_force(system, objective) - loss


def test_it_weighs_multisets_and_not_trajectories():
    system, seen = System([np.zeros((1, 2), int)] * 40, [np.array([[0.5, 1]])] * 40), []
    assert plan(system, lambda rewards: seen.append(1) or rewards.min(), reward_grid(0.5, 1)) == [1] * 40
    assert len(seen) == 41


def test_rewards_out_of_range_are_refused():
    with pytest.raises(ValueError, match=r"in \[0, 1\]"):
        plan(System([np.zeros((1, 1), int)], [np.array([[-1.0]])]), np.min, reward_grid(0.5, 1))
