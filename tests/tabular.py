"""A ring of four states with exact values. Action 1 steps on, and action 0 goes back to the start."""

import numpy as np

from shiftlab.offline import Discrete, Transitions

ACTIONS, GAMMA = Discrete(2), 0.9
REWARDS = np.array([[0.0, 1], [2, 0], [1, 3], [4, 0]])


def step(states, actions):
    return (states + 1) % 4 * actions


def stay_low(observations):
    return np.int64(observations[:, 0] < 1)


def climb(observations):
    return np.int64(observations[:, 0] < 3)


def one_hot(observations, actions):
    return np.eye(8)[2 * observations[:, 0].astype(int) + actions]


def exact_values(policy):
    states = np.arange(4)
    actions = policy(states[:, None])
    return np.linalg.solve(np.eye(4) - GAMMA * np.eye(4)[step(states, actions)], REWARDS[states, actions])


def log(episodes=30, length=20, seed=0, reward_noise=0):
    """Random play from state 0, cut off by a time limit."""
    rng = np.random.default_rng(seed)
    actions, states = np.int64(rng.random((episodes, length)) < 0.7), np.zeros((episodes, length + 1), int)
    for time in range(length):
        states[:, time + 1] = step(states[:, time], actions[:, time])
    now, taken, then = states[:, :-1].ravel(), actions.ravel(), states[:, 1:].ravel()
    rewards = REWARDS[now, taken] + reward_noise * rng.normal(size=len(now))
    never, ids = np.zeros(len(now), bool), np.arange(len(now)) // length
    return Transitions(np.float32(now[:, None]), taken, rewards, np.float32(then[:, None]), never, ids)
