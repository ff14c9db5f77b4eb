"""Deterministic systems, level by level."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shiftlab.offline.transitions import Array


@dataclass(frozen=True)
class System:
    """Each level has `successors` and `rewards` (states, actions), and perhaps `features` (states, actions,
    d). Play starts in state 0.
    """

    successors: Sequence[Array]
    rewards: Sequence[Array]
    features: Sequence[Array] = ()

    def q_values(self, policy: Sequence[Array] | None = None) -> list[Array]:
        """Of a policy's actions at each level; or, without one, Q*."""
        found = [self.rewards[-1]]
        for level in reversed(range(len(self.rewards) - 1)):
            ahead = found[0]
            values = ahead.max(axis=1) if policy is None else ahead[np.arange(len(ahead)), policy[level + 1]]
            found.insert(0, self.rewards[level] + values[self.successors[level]])
        return found

    def earned(self, actions: Sequence[int]) -> Array:
        state, rewards = 0, []
        for level, action in enumerate(actions):
            rewards.append(self.rewards[level][state, action])
            state = self.successors[level][state, action]
        return np.array(rewards)


def tree(levels: int) -> list[Array]:
    """The successors of a full binary tree: action a leads from s to 2s + a."""
    return [np.arange(2 ** (level + 1)).reshape(-1, 2) for level in range(levels)]
