"""CartPole and MountainCar for all lanes at once.

Sums and products are in Gymnasium's order, so that the episodes are its own to the last bit.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.simulators.task import Task

POLE_MASS, WHOLE_MASS, HALF_POLE, TICK = 0.1, 1.1, 0.5, 0.02
MAX_TILT = 12 * 2 * np.pi / 360
LEFT_WALL = -1.2


def _balance(states: Array, actions: Array) -> tuple[Array, Array]:
    _, speed, tilt, spin = states.T
    cos, sin, moment = np.cos(tilt), np.sin(tilt), POLE_MASS * HALF_POLE
    push = (20 * actions - 10 + moment * spin**2 * sin) / WHOLE_MASS
    turning = (9.8 * sin - cos * push) / (HALF_POLE * (4 / 3 - POLE_MASS * cos**2 / WHOLE_MASS))
    rates = speed, push - moment * turning * cos / WHOLE_MASS, spin, turning
    states = states + TICK * np.stack(rates, axis=1)
    return states, (np.abs(states[:, 0]) > 2.4) | (np.abs(states[:, 2]) > MAX_TILT)


def _climb(states: Array, actions: Array) -> tuple[Array, Array]:
    place, speed = states.T
    speed = (speed + ((actions - 1) * 0.001 - 0.0025 * np.cos(3 * place))).clip(-0.07, 0.07)
    place = (place + speed).clip(LEFT_WALL, 0.6)
    speed[(place == LEFT_WALL) & (speed < 0)] = 0
    return np.stack([place, speed], axis=1), (place >= 0.5) & (speed >= 0)


@dataclass(frozen=True)
class Rules:
    """`move` gives the next states, and whether each is the last."""

    start: Callable[[np.random.Generator], Array]
    move: Callable[[Array, Array], tuple[Array, Array]]
    reward: float


RULES = {
    "CartPole-v1": Rules(lambda rng: rng.uniform(-0.05, 0.05, 4), _balance, 1.0),
    "MountainCar-v0": Rules(lambda rng: np.array([rng.uniform(-0.6, -0.4), 0]), _climb, -1.0),
}


def is_classic(task: Task) -> bool:
    return task.id in RULES and not task.kwargs and task.stock


class ClassicSimulator:
    def __init__(self, task: Task, lanes: int, seed: np.random.SeedSequence) -> None:
        self.rules, self.actions = RULES[task.id], task.facts.actions
        self.rngs = [np.random.default_rng(state) for state in seed.generate_state(lanes, np.uint64)]
        # A vector env draws one start in being seeded, too.
        self.states = np.array([self.rules.start(rng) for rng in self.rngs])

    def reset(self, lanes: Array) -> Array:
        for lane in lanes:
            self.states[lane] = self.rules.start(self.rngs[lane])
        return self.states[lanes].astype(np.float32)

    def step(self, lanes: Array, actions: Array) -> tuple[Array, Array, Array]:
        taken = self.actions.conform(actions)
        self.states[lanes], terminated = self.rules.move(self.states[lanes], taken)
        return self.states[lanes].astype(np.float32), np.full(len(lanes), self.rules.reward), terminated

    def branch(self, lanes: Array, seed: np.random.SeedSequence) -> None:
        """Only the resets are random."""
