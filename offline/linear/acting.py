"""What a policy would do in the logged states, asked once for each."""

import hashlib

import numpy as np

from shiftlab.offline.linear.moments import CHUNK_ROWS
from shiftlab.offline.transitions import Actor, Array, Transitions

REMEMBERED_BYTES = 2**28


def follows(data: Transitions) -> Array:
    """Whether each row's state is exactly the one that the row before led to."""
    return np.append(False, (data.next_observations[:-1] == data.observations[1:]).all(axis=1))


def actions_at(observations: Array, policy: Actor) -> Array:
    starts = range(0, len(observations), CHUNK_ROWS)
    return np.concatenate([policy(observations[start : start + CHUNK_ROWS]) for start in starts])


def next_actions(data: Transitions, policy: Actor) -> Array:
    """π(s′). It asks for π(s) as the weights do, so that a `Remembering` policy answers both at once."""
    actions, last = np.roll(actions_at(data.observations, policy), -1, axis=0), ~np.roll(follows(data), -1)
    actions[last] = actions_at(data.next_observations[last], policy)
    return actions


class Remembering:
    """A policy that works a batch out only once, as far as `REMEMBERED_BYTES` of actions go."""

    def __init__(self, policy: Actor) -> None:
        self.policy, self.room = policy, REMEMBERED_BYTES
        self.known: dict[object, Array] = {}

    def __call__(self, observations: Array) -> Array:
        batch = np.ascontiguousarray(observations)
        key = batch.shape, batch.dtype, hashlib.sha256(batch).digest()
        if (actions := self.known.get(key)) is None:
            actions = np.asarray(self.policy(observations))
            if actions.nbytes <= self.room:
                self.known[key], self.room = actions, self.room - actions.nbytes
        return actions.copy()
