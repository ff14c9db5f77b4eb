"""True values, from rollouts with the time limit off."""

from dataclasses import dataclass

import numpy as np

from shiftlab.offline.transitions import Actor, Array
from shiftlab.pipeline.seeds import substream
from shiftlab.pipeline.simulators.classic import is_classic
from shiftlab.pipeline.simulators.locomotion import is_locomotion
from shiftlab.pipeline.simulators.rollouts import horizon, play, simulate
from shiftlab.pipeline.simulators.task import Task

MAX_STEPS = 10**8


def check_cost(episodes: int, gamma: float, tolerance: float) -> None:
    if (steps := episodes * horizon(gamma, tolerance)) > MAX_STEPS:
        raise ValueError(f"true values at {gamma} take {steps:.1e} steps; allowed: up to {MAX_STEPS:.0e}")


@dataclass(frozen=True)
class StateValues:
    """States, their values, and each value's standard error: 0 in a deterministic task."""

    observations: Array
    values: Array
    errors: Array


@dataclass(frozen=True)
class Visited:
    """States, each with the return of one rollout from it."""

    observations: Array
    returns: Array
    episodes: Array


@dataclass(frozen=True)
class Rollouts:
    """`episodes` episodes whose start states `seed` fixes, whatever the policy.

    In a task with random dynamics each value is the mean of `repeats` continuations. With `steps`, a
    value counts only so many.
    """

    task: Task
    episodes: int
    seed: np.random.SeedSequence
    gamma: float
    tolerance: float
    repeats: int = 1
    steps: int | None = None

    def starts(self, policy: Actor) -> StateValues:
        return self.states(policy, window=1)[0]

    def states(self, policy: Actor, window: int) -> tuple[StateValues, StateValues, Visited]:
        """The start states; one state of each episode, uniform over its first `window`; and all of those."""
        observations, lengths, rewards = self._play(policy, window)
        picked = np.random.default_rng(substream(self.seed, "steps")).integers(lengths)
        starts = self._values(policy, observations, rewards, np.zeros_like(picked))
        later = self._values(policy, observations, rewards, picked) if window > 1 else starts
        returns = np.stack([self._returns(rewards, np.full_like(picked, step)) for step in range(window)])
        seen = np.arange(window)[:, None] < lengths
        return starts, later, Visited(observations[seen], returns[seen], np.nonzero(seen)[1])

    def _values(self, policy: Actor, observations: Array, rewards: Array, steps: Array) -> StateValues:
        returns = [self._returns(rewards, steps)]
        deterministic = is_locomotion(self.task) or is_classic(self.task)
        for repeat in range(1, 1 if deterministic else self.repeats):
            rewards = self._play(policy, len(observations), steps, repeat)[2]
            returns.append(self._returns(rewards, steps))
            if repeat == 1 and np.array_equal(returns[0], returns[1]):
                break
        errors = np.std(returns, axis=0) / np.sqrt(max(len(returns) - 1, 1))
        return StateValues(observations[steps, np.arange(self.episodes)], np.mean(returns, axis=0), errors)

    def _returns(self, rewards: Array, steps: Array) -> Array:
        ahead = np.arange(self.steps or horizon(self.gamma, self.tolerance))
        returns: Array = self.gamma**ahead @ rewards[ahead[:, None] + steps, np.arange(self.episodes)]
        return returns

    def _play(
        self, policy: Actor, window: int, branch_at: Array | None = None, repeat: int = 0
    ) -> tuple[Array, Array, Array]:
        """The first `window` observations, how many of them each episode has, and all rewards."""
        simulator = simulate(self.task, self.episodes, self.seed)
        steps = window - 1 + (self.steps or horizon(self.gamma, self.tolerance))
        observations = np.zeros((window, self.episodes, self.task.facts.observation_size), np.float32)
        lengths, rewards = np.zeros(self.episodes, np.int64), np.zeros((steps + 1, self.episodes))
        for step, (lanes, seen, earned) in enumerate(play(simulator, self.episodes, policy, steps)):
            rewards[step] = earned
            if step < window:
                observations[step, lanes] = seen
                lengths[lanes] += 1
                if branch_at is not None:
                    noise = substream(self.seed, f"branch {repeat} at {step}")
                    simulator.branch(np.flatnonzero(branch_at == step), noise)
        return observations, lengths, rewards[1:]
