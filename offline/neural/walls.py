"""Termination as thresholds on the next observation, where the logs show that it is that."""

import numpy as np

from shiftlab.offline.transitions import Array

MIN_EXPLAINED = 0.98


def find_walls(following: Array, ended: Array) -> Array | None:
    """The box (2, k) outside which episodes end; None if no box explains their ends.

    Sides are added greedily, as the last states of episodes are extreme in many harmless ways too.
    """
    if ended.all():
        return None
    both = np.concatenate([-following, following], axis=1)
    furthest, ends = both[~ended].max(axis=0), both[ended]
    walls, left = np.full(len(furthest), np.inf, np.float32), ends > furthest
    unexplained = len(ends)
    while left.any():
        side = left.sum(axis=0).argmax()
        walls[side] = (furthest[side] + ends[ends[:, side] > furthest[side], side].min()) / 2
        unexplained -= left[:, side].sum()
        left = left[~left[:, side]]
    return walls.reshape(2, -1) * np.float32([[-1], [1]]) if unexplained <= (1 - MIN_EXPLAINED) * len(ends) else None
