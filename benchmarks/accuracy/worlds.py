"""Tasks as the benchmark sees them: logs and true returns, from start states that a seed fixes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from shiftlab.offline import Policy, Transitions
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.seeds import stream
from shiftlab.pipeline.simulators.rollouts import horizon, simulate
from shiftlab.pipeline.simulators.task import Task

LANES = 256
TOLERANCE = 1e-3
SLIP, SHOVE = 0.2, 0.3


@dataclass(frozen=True)
class World:
    """`forces` disturb each action unseen. `sensor` is each coordinate's noise; `hidden` is left out."""

    task: Task
    forces: bool = False
    sensor: tuple[float, ...] = ()
    hidden: int | None = None

    @property
    def random(self) -> bool:
        return self.forces or bool(self.sensor)

    def play(
        self, policy: Policy, wave: int, lanes: Array, steps: int, purpose: str
    ) -> Iterator[tuple[Array, ...]]:
        """The columns of `Transitions`, a step at a time. A lane's start depends only on it and `wave`."""
        simulator = simulate(self.task, LANES, stream(wave, "accuracy"))
        rng = np.random.default_rng(stream(wave, purpose))
        seen = self._observe(simulator.reset(np.arange(LANES))[lanes], rng)
        for _ in range(steps):
            taken = policy(seen, rng)
            applied = policy.actions.perturb(taken, SLIP, SHOVE, rng) if self.forces else taken
            following, rewards, ended = simulator.step(lanes, applied)
            following = self._observe(following, rng)
            yield seen, taken, rewards.astype(np.float32), following, ended, lanes + wave * LANES
            lanes, seen = lanes[~ended], following[~ended]
            if len(lanes) == 0:
                return

    def log(self, sources: Sequence[tuple[Policy, int]], name: str) -> Transitions:
        """Each policy's rows. An episode's id names its start state."""
        limit, parts = self.task.facts.time_limit, []
        for index, (policy, rows) in enumerate(sources):
            lanes, steps = np.arange(index, LANES, len(sources)), []
            waves, done, length = count(), 0, limit
            while done < rows:
                # As many lanes as should fill the log, going by the last wave's episodes.
                some = lanes[: int(np.ceil((rows - done) / length))]
                played = list(self.play(policy, next(waves), some, limit, f"{name} {index}"))
                gathered = sum(len(step[0]) for step in played)
                steps, done, length = steps + played, done + gathered, gathered / len(some)
            data = Transitions(*map(np.concatenate, zip(*steps, strict=True)))
            parts.append(data[np.argsort(data.episodes, kind="stable")[:rows]])
        return Transitions(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def returns(self, policy: Policy, gamma: float, episodes: int, wave: int) -> Array:
        """One discounted return from each of a wave's first start states, with the time limit off."""
        totals = np.zeros(episodes)
        played = self.play(policy, wave, np.arange(episodes), horizon(gamma, TOLERANCE), "truth")
        for step, (_, _, rewards, _, _, lanes) in enumerate(played):
            totals[lanes % LANES] += gamma**step * rewards
        return totals

    def _observe(self, states: Array, rng: np.random.Generator) -> Array:
        if self.sensor:
            states = rng.normal(states, self.sensor).astype(np.float32)
        return states if self.hidden is None else np.delete(states, self.hidden, axis=1)
