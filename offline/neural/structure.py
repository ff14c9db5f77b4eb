"""Rules that all the logged states obey exactly, and that a network would only blur."""

import numpy as np

from shiftlab.offline.transitions import Array

MIN_EXPLAINED = 0.98
MAX_LEVELS, ROWS_A_LEVEL = 32, 20
CIRCLE_ROWS, ROUNDING = 2000, 1e-3


class Shape:
    """Coordinates that take only a few values, and pairs that are an angle's cosine and sine."""

    def __init__(self, seen: Array) -> None:
        most = min(MAX_LEVELS, len(seen) // ROWS_A_LEVEL)
        self.levels = {index: each for index, each in enumerate(map(np.unique, seen.T)) if len(each) <= most}
        squares = np.square(seen[:CIRCLE_ROWS], dtype=float)
        # The mean of (x² + y² − 1)², for every pair at once.
        own = np.mean(np.square(squares - 0.5), axis=0)
        off = own[:, None] + own + 2 * (squares - 0.5).T @ (squares - 0.5) / len(squares)
        varies = squares.std(axis=0) > 10 * ROUNDING
        self.circles = np.argwhere(np.triu(off < ROUNDING**2, 1) & varies)

    def restore(self, states: Array) -> None:
        """In place."""
        for pair in self.circles:
            states[..., pair] /= np.linalg.norm(states[..., pair], axis=-1, keepdims=True) + 1e-12
        for index, levels in self.levels.items():
            states[..., index] = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, states[..., index])]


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
    return (
        walls.reshape(2, -1) * np.float32([[-1], [1]])
        if unexplained <= (1 - MIN_EXPLAINED) * len(ends)
        else None
    )
