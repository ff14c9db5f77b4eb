"""A policy in the loop, with one call for all lanes."""

import math
from collections.abc import Iterator

import numpy as np

from shiftlab.offline.transitions import Actor, Array, Transitions
from shiftlab.pipeline.seeds import substream
from shiftlab.pipeline.simulators.classic import ClassicSimulator, is_classic
from shiftlab.pipeline.simulators.locomotion import LocomotionSimulator, is_locomotion
from shiftlab.pipeline.simulators.task import Simulator, Task
from shiftlab.pipeline.simulators.vector import VectorSimulator

MAX_LANES = 128
SHARD_ROWS = 256_000


def simulate(task: Task, lanes: int, seed: np.random.SeedSequence) -> Simulator:
    if is_classic(task):
        return ClassicSimulator(task, lanes, seed)
    return (LocomotionSimulator if is_locomotion(task) else VectorSimulator)(task, lanes, seed)


def horizon(gamma: float, tolerance: float) -> int:
    """The first t with γᵗ < tolerance."""
    return math.floor(math.log(tolerance) / math.log(gamma)) + 1 if gamma else 1


def play(simulator: Simulator, count: int, policy: Actor, steps: int) -> Iterator[tuple[Array, Array, Array]]:
    """One episode a lane, for at most `steps`: the running lanes, their next observations, and rewards.

    The first item holds the start states, with rewards of 0.
    """
    lanes = np.arange(count)
    observations = simulator.reset(lanes)
    yield lanes, observations, np.zeros(count)
    for _ in range(steps):
        observations, rewards, terminated = simulator.step(lanes, policy(observations))
        everyone = np.zeros(count)
        everyone[lanes] = rewards
        lanes, observations = lanes[~terminated], observations[~terminated]
        yield lanes, observations, everyone
        if len(lanes) == 0:
            return


def mean_return(task: Task, policy: Actor, episodes: int, seed: np.random.SeedSequence) -> float:
    """Undiscounted, up to the time limit."""
    assert task.facts.time_limit is not None
    steps = play(simulate(task, episodes, seed), episodes, policy, task.facts.time_limit)
    return float(sum(rewards.sum() for _, _, rewards in steps) / episodes)


def collect(task: Task, policy: Actor, rows: int, seed: np.random.SeedSequence) -> Iterator[Transitions]:
    """`rows` transitions, in shards of whole episodes. Only a shard's last episode is cut."""
    limit = task.facts.time_limit
    assert limit is not None
    shards = math.ceil(rows / max(SHARD_ROWS, limit))
    for index in range(shards):
        size = (rows + index) // shards
        waves = math.ceil(size / (limit * MAX_LANES))
        lanes = math.ceil(size / (limit * waves))
        yield _collect_shard(simulate(task, lanes, substream(seed, index)), lanes, policy, size, limit)


def _collect_shard(simulator: Simulator, count: int, policy: Actor, rows: int, limit: int) -> Transitions:
    """The first `rows` rows of the episodes in order of starting; order of ending would favour falls."""
    lanes, episodes = np.arange(count), np.arange(count)
    observations = simulator.reset(lanes)
    lengths = np.zeros(rows + 2 * count, dtype=np.int64)
    started, stepped, steps = count, 0, []
    while len(lanes):
        actions = policy(observations)
        following, rewards, terminated = simulator.step(lanes, actions)
        steps.append((observations, actions, rewards.astype(np.float32), following, terminated, episodes))
        lengths[episodes] += 1
        stepped += len(lanes)
        ended = terminated | (lengths[episodes] == limit)
        observations = following
        if stepped >= rows:
            # An episode is over, too, once those begun before it have filled the shard.
            running = ~ended & (np.cumsum(lengths[:started])[episodes] < rows)
            lanes, episodes, observations = lanes[running], episodes[running], following[running]
        elif restarts := int(np.count_nonzero(ended)):
            observations, episodes = following.copy(), episodes.copy()
            observations[ended] = simulator.reset(lanes[ended])
            episodes[ended] = np.arange(started, started + restarts)
            started += restarts
    logged = Transitions(*map(np.concatenate, zip(*steps, strict=True)))
    return logged[np.argsort(logged.episodes, kind="stable")[:rows]]
