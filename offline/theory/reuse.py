"""Chapter 3's Algorithms 1 to 3: value every policy of an ε-net by replaying the same few episodes."""

from itertools import product

import numpy as np

from shiftlab.offline.theory.tabular import Sampler, plan
from shiftlab.offline.transitions import Array

MAX_MODELS = 100_000


def net(shape: tuple[int, int], horizon: int, grid: int) -> Array:
    """Definition 3.4.3: an optimal policy of each MDP whose P and R are multiples of 1/`grid`."""
    (states, _), pairs = shape, shape[0] * shape[1]
    rows = [row for row in product(range(grid + 1), repeat=states) if sum(row) == grid]
    outcomes = np.array([(*row, reward) for row in rows for reward in range(grid + 1)]) / grid
    if (count := len(outcomes) ** pairs) > MAX_MODELS:
        raise ValueError(f"this net has {count:,} MDPs; allowed: up to {MAX_MODELS:,}")
    models = outcomes[np.indices([len(outcomes)] * pairs).reshape(pairs, -1).T].reshape(count, *shape, -1)
    policies = plan(models[..., -1], lambda v: np.einsum("msat,mt->msa", models[..., :-1], v), horizon)
    return np.unique(policies, axis=0)


class Replay:
    """Algorithm 2, as `copies` independent buffers that each hold τ episodes of every policy in `played`."""

    def __init__(
        self, sample: Sampler, shape: tuple[int, int], played: Array, copies: int, repetitions: int
    ) -> None:
        owner = np.tile(np.arange(len(played)).repeat(repetitions), copies)
        episodes = sample(lambda step, states: played[owner, step, states], len(owner))
        self.last_returns = episodes.rewards.sum(axis=1).reshape(copies, -1)[:, -1]
        self.starts = episodes.states[:, 0].reshape(copies, -1)[:, 0]
        self.shape = (copies, *shape)
        copy = np.arange(copies).repeat(len(owner) // copies)[:, None]
        queues = np.ravel_multi_index((copy, episodes.states, episodes.actions), self.shape).ravel()
        order = queues.argsort(kind="stable")
        self.rewards, self.successors = episodes.rewards.ravel()[order], episodes.successors.ravel()[order]
        self.edges = np.searchsorted(queues[order], np.arange(np.prod(self.shape) + 1))

    def simulate(self, policies: Array) -> Array:
        """Returns (policies, copies), from each pair's first unused sample; NaN where they ran out."""
        which, copy = np.indices((len(policies), len(self.starts)))
        states, returns = self.starts[copy], np.zeros(copy.shape)
        unused = np.tile(self.edges[:-1], (len(policies), 1))
        for step in range(policies.shape[1]):
            queue = np.ravel_multi_index((copy, states, policies[which, step, states]), self.shape)
            index = unused[which, queue]
            unused[which, queue] += 1
            returns += np.where(index < self.edges[queue + 1], self.rewards.take(index, mode="clip"), np.nan)
            states = self.successors.take(index, mode="clip")
        return returns


def simulate_all(
    sample: Sampler, shape: tuple[int, int], policies: Array, copies: int, repetitions: int, failure: float
) -> Array:
    """Algorithm 1: returns (policies, copies). A policy is played only if over 3δ/2 of its replays fail."""
    returns = np.full((len(policies), copies), np.nan)
    played: list[int] = []
    for index in range(len(policies)):
        if np.isnan(returns[index]).mean() > 1.5 * failure:
            played.append(index)
            replay = Replay(sample, shape, policies[played], copies, repetitions)
            returns[index], returns[index + 1 :] = replay.last_returns, replay.simulate(policies[index + 1 :])
    return returns


def best_of(
    sample: Sampler, shape: tuple[int, int], policies: Array, copies: int, repetitions: int, failure: float
) -> Array:
    """Algorithm 3: argmax over π of r̂(π) = Σᵢ r(zᵢ)/F, where a failed replay earns 0."""
    returns = simulate_all(sample, shape, policies, copies, repetitions, failure)
    return np.asarray(policies[np.nansum(returns, axis=1).argmax()])
