"""Small problems whose values are known exactly: tables, and linear systems with Gaussian noise."""

from collections.abc import Callable

import numpy as np

from shiftlab.offline import Box, Discrete, Policy, Transitions
from shiftlab.offline.policies import Deterministic, Noisy, Uniform
from shiftlab.offline.transitions import Array

GAMMA = 0.95

type Solved = tuple[Transitions, dict[str, Policy], list[float]]
"""A log, candidates, and their values at its start states."""


def _log(starts: Array, step: Callable, policy: Policy, rows: int, length: int, rng) -> Transitions:
    states, episodes, steps = starts, np.arange(len(starts)), []
    for _ in range(length):
        taken = policy(states, rng)
        rewards, following, ended = step(states, taken)
        steps.append((states, taken, rewards, following, ended, episodes))
        states, episodes = following[~ended], episodes[~ended]
        if len(states) == 0:
            break
    data = Transitions(*map(np.concatenate, zip(*steps, strict=True)))
    return data[np.argsort(data.episodes, kind="stable")[:rows]]


def _table(moves: Array, rewards: Array, rows: int, reward_sd: float, rng, greedy: bool) -> Solved:
    """`moves` is (s, a, s′), with a last s′ that ends the episode; `rewards` is (s, a, s′) too."""
    size, actions = len(moves), Discrete(moves.shape[1])
    means, q = (moves * rewards).sum(axis=2), np.zeros(moves.shape[:2])
    for _ in range(300):
        q = means + GAMMA * moves[..., :-1] @ q.max(axis=1)
    tables = [actions.perturb(q.argmax(axis=1), share, 0, rng) for share in (0, 0.1, 0.3, 0.5, 0.8, 0.2)]
    *policies, logger = [
        Deterministic(lambda seen, t=table: t[seen[:, 0].astype(int)], actions) for table in tables
    ]

    def step(seen: Array, taken: Array):
        states = seen[:, 0].astype(int)
        following = (
            (moves[states, taken].cumsum(axis=1) < rng.random((len(states), 1))).sum(axis=1).clip(0, size)
        )
        paid = rng.normal(rewards[states, taken, following], reward_sd)
        return paid, np.minimum(following, size - 1)[:, None].astype(np.float32), following == size

    every = np.arange(size)
    values = [
        np.linalg.solve(np.eye(size) - GAMMA * moves[every, t, :-1], means[every, t])[0] for t in tables[:-1]
    ]
    logger = Noisy(logger, 0.4, 0) if greedy else Uniform(actions)
    data = _log(np.zeros((rows // 4, 1), np.float32), step, logger, rows, 50, rng)
    return data, {f"policy_{index}": each for index, each in enumerate(policies)}, values


def garnet(rows: int, rng: np.random.Generator) -> Solved:
    """Twelve states, three random successors for each action, and noisy rewards."""
    moves = np.zeros((12, 3, 13))
    for pair in np.ndindex(12, 3):
        moves[pair][rng.choice(12, 3, replace=False)] = rng.dirichlet(np.ones(3))
    return _table(moves, rng.random((12, 3, 1)) + 0 * moves, rows, 0.3, rng, greedy=False)


def chain(rows: int, rng: np.random.Generator) -> Solved:
    """A slippery corridor that pays only at its end."""
    moves, rewards = np.zeros((2, 10, 2, 11))
    for state, action in np.ndindex(10, 2):
        for step, chance in ((2 * action - 1, 0.8), (1 - 2 * action, 0.2)):
            moves[state, action, max(state + step, 0)] += chance
    rewards[..., -1] = 1
    return _table(moves, rewards, rows, 0, rng, greedy=True)


def _linear(a: Array, b: Array, noise: float, start_sd: float, rows: int, rng) -> Solved:
    """s′ = As + Ba + noise, at a cost of |s|² + |a|²/10, under a = −Ks."""
    size, actions = len(a), Box((-50.0,) * b.shape[1], (50.0,) * b.shape[1])
    gains = [gain * np.linalg.pinv(b) @ a for gain in (0.05, 0.15, 0.3, 0.6, 0.9, 0.4)]
    *policies, logger = [Deterministic(lambda seen, k=k: (-seen @ k.T).clip(-50, 50), actions) for k in gains]

    def step(states: Array, taken: Array):
        cost = np.square(states).sum(axis=1) + np.square(taken).sum(axis=1) / 10
        return -cost, rng.normal(states @ a.T + taken @ b.T, noise).astype(np.float32), cost < 0

    starts = rng.normal(0, start_sd, (rows // 50, size)).astype(np.float32)
    data, values = _log(starts, step, Noisy(logger, 0, 0.02), rows, 50, rng), []
    for k in gains[:-1]:
        second, closed, value = starts.T @ starts / len(starts), a - b @ k, 0.0
        for time in range(400):
            value -= GAMMA**time * np.trace((np.eye(size) + k.T @ k / 10) @ second)
            second = closed @ second @ closed.T + noise**2 * np.eye(size)
        values.append(value)
    return data, {f"policy_{index}": each for index, each in enumerate(policies)}, values


def regulator(rows: int, rng: np.random.Generator) -> Solved:
    """Three coordinates that turn and shrink, with two controls."""
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    return _linear(0.85 * turn, np.linalg.qr(rng.normal(size=(3, 2)))[0], 0.3, 1, rows, rng)


def drift(rows: int, rng: np.random.Generator) -> Solved:
    """Two coordinates, of which one grows slowly whatever the action."""
    return _linear(np.diag([1.01, 0.9]), np.array([[0.0], [1.0]]), 0.05, 1, rows, rng)
