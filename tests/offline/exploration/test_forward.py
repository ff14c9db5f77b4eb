"""The lock, and the forward algorithm on it and on the lecture's Figure 1."""

from functools import partial

import numpy as np
import pytest

from shiftlab.offline.exploration.blocks import figure_1, lock
from shiftlab.offline.exploration.forward import OBJECTIVES, contrastive, forward


def last_states(task, objective, rng):
    """Where each policy of the cover ends, in 200 episodes."""
    sizes = task.hidden.rewards.shape[1], task.hidden.horizon
    cover = forward(lambda choose, count: task.episodes(choose, count, rng)[0], *sizes, 200, objective, rng)
    played = [task.episodes(partial(cover.act, np.array(each)), 200, rng)[1] for each in range(cover.count)]
    return [set(each.successors[:, -1].tolist()) for each in played]


def test_random_play_opens_the_lock_once_in_a_to_the_depth():
    hidden = lock(10, 3, 0.05, np.random.default_rng(0)).hidden
    reached = hidden.start @ np.linalg.matrix_power(hidden.transitions.mean(axis=1), 9)
    assert reached @ hidden.rewards.mean(axis=1) == pytest.approx(3.0**-10)
    assert hidden.best == pytest.approx(1)


@pytest.mark.parametrize("objective", OBJECTIVES.values())
def test_the_cover_reaches_the_end_of_a_deep_lock(objective):
    rng = np.random.default_rng(0)
    assert {60, 61} in last_states(lock(20, 3, 0.05, rng), objective, rng)


@pytest.mark.parametrize("objective", OBJECTIVES.values())
def test_only_contrastive_learning_keeps_s7_and_s8_apart(objective):
    rng = np.random.default_rng(0)
    runs = [last_states(figure_1(0.05, rng), objective, rng) for _ in range(20)]
    if objective is contrastive:
        assert all(sorted(map(sorted, run)) == [[6], [7], [8]] for run in runs)
    else:
        assert {len(run) for run in runs} == {2}
        assert any(7 not in set.union(*run) for run in runs)
