"""The suites. A cell is one log, its candidate policies, and their true values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.accuracy import exact
from benchmarks.accuracy.policies import Blind, Dope, of_task
from benchmarks.accuracy.worlds import LANES, World
from benchmarks.cache import kept
from shiftlab.offline import Policy, Transitions
from shiftlab.offline.policies import Noisy, Uniform
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.seeds import stream
from shiftlab.pipeline.simulators.task import Task
from shiftlab.pipeline.store.formats import load_arrays, load_transitions, save_arrays, save_transitions

# Thresholds and hyperparameters come from these alone. Every other task is a test task.
DEVELOPMENT = {"cartpole", "pendulum", "walker2d", "halfcheetah", "garnet", "regulator"}
CLASSIC = {
    "cartpole": World(Task("CartPole-v1", max_steps=200)),
    "pendulum": World(Task("Pendulum-v1")),
    "mountaincar": World(Task("MountainCar-v0")),
    "mountaincar_continuous": World(Task("MountainCarContinuous-v0")),
    "acrobot": World(Task("Acrobot-v1"), forces=True),
}
MUJOCO = {
    "walker2d": World(Task("Walker2d-v5")),
    "halfcheetah": World(Task("HalfCheetah-v5")),
    "hopper": World(Task("Hopper-v5")),
    "ant": World(Task("Ant-v5", {"include_cfrc_ext_in_observation": False, "contact_cost_weight": 0})),
}
WORLDS = CLASSIC | MUJOCO
SHIPPED = ("cartpole", "mountaincar", *MUJOCO)
# Each task's sensor noise, about 5% of each coordinate's spread, and the coordinate to hide.
ROUGH = {
    "cartpole": ((0.02, 0.02, 0.002, 0.02), 1),
    "pendulum": ((0.03, 0.03, 0.15), 0),
    "mountaincar": ((0.02, 0.001), 0),
}
DOPE = {"walker2d": "walker", "halfcheetah": "halfcheetah", "hopper": "hopper"}
DOPE_LOGS = {"random": [], "medium": [3], "replay": [0, 1, 2, 3], "medium_expert": [3, 10], "expert": [10]}
EPSILON, SD = 0.2, 0.3
MUJOCO_EPISODES = 64


@dataclass(frozen=True)
class Contents:
    data: Transitions
    policies: dict[str, Policy]
    truths: list[float]
    errors: list[float]


@dataclass(frozen=True)
class Cell:
    suite: str
    task: str
    log: str
    gamma: float
    make: Callable[[Cell], Contents]

    @property
    def name(self) -> str:
        return f"{self.suite}-{self.task}-{self.log}"

    @property
    def split(self) -> str:
        return "development" if self.task in DEVELOPMENT else "test"


def cells(state: Path, dope: Path | None) -> Iterator[Cell]:
    """Logs and truths are kept in `state`. DOPE's suite needs the folder of its policies."""
    for make in (exact.garnet, exact.chain, exact.regulator, exact.drift):
        for rows in (500, 5000, 20_000):
            yield Cell("small", make.__name__, str(rows), exact.GAMMA, partial(_small, make, rows))
    for task, world in WORLDS.items():
        for log in ("one", "two"):
            yield Cell("noisy", task, log, 0.99, partial(_noisy, state, world))
    for task, (sensor, hidden) in ROUGH.items():
        for log, change in {"forces": True, "sensor": sensor, "hidden": hidden}.items():
            yield Cell(
                "rough", task, log, 0.99, partial(_noisy, state, replace(WORLDS[task], **{log: change}))
            )
    for task in SHIPPED:
        for log in ("alone", "with_random"):
            yield Cell("own", task, log, 0.99, partial(_own, state))
    for task in DOPE if dope else ():
        for log in DOPE_LOGS:
            yield Cell("dope", task, log, 0.995, partial(_dope, state, dope))


def _small(make: Callable, rows: int, cell: Cell) -> Contents:
    data, policies, values = make(rows, np.random.default_rng(stream(0, cell.name)))
    return Contents(data, policies, values, [0.0] * len(values))


def _noisy(state: Path, world: World, cell: Cell) -> Contents:
    policies = _policies(cell.task, state)
    if world.hidden is not None:
        policies = {name: Blind(policy, world.hidden) for name, policy in policies.items()}
    loggers = ["target_1"] if cell.log == "one" else ["target_0", "weaker_3"]
    rows = (200_000 if cell.task in MUJOCO else 50_000) // len(loggers)
    sources = [(Noisy(policies[name], EPSILON, SD), rows) for name in loggers]
    others = {name: policy for name, policy in policies.items() if name not in loggers}
    return _simulated(state, world, cell, sources, others)


def _own(state: Path, cell: Cell) -> Contents:
    target = _policies(cell.task, state)["target_0"]
    sources = [(target, 25_000), *[(Uniform(target.actions), 50_000)] * (cell.log == "with_random")]
    return _simulated(state, WORLDS[cell.task], cell, sources, {"target_0": target})


def _dope(state: Path, folder: Path, cell: Cell) -> Contents:
    policies = [Dope(folder / f"{DOPE[cell.task]}_{index}.npz") for index in range(11)]
    loggers = [policies[index] for index in DOPE_LOGS[cell.log]] or [Uniform(policies[0].actions)]
    sources = [(logger, 200_000 // len(loggers)) for logger in loggers]
    named = {f"dope_{index}": policy for index, policy in enumerate(policies)}
    return _simulated(state, WORLDS[cell.task], cell, sources, named)


@cache
def _policies(task: str, state: Path) -> dict[str, Policy]:
    return of_task(task, state / "store")


def _simulated(
    state: Path, world: World, cell: Cell, sources: list[tuple[Policy, int]], policies: dict[str, Policy]
) -> Contents:
    log = partial(world.log, sources, cell.name)
    data = kept(state / "logs" / f"{cell.name}.rows", log, save_transitions, load_transitions)
    variant, truths, errors = cell.log if cell.suite == "rough" else "plain", [], []
    # A classic task is played from every logged start. MuJoCo's starts hardly differ, and cost more.
    sampled, started = cell.task in MUJOCO, data.episodes[data.starts]
    episodes, waves = (MUJOCO_EPISODES, 1) if sampled else (LANES, started.max() // LANES + 1)

    def played(name: str, wave: int) -> Array:
        place = state / "truths" / f"{cell.task}-{variant}-{name}-{wave}.truth"
        play = partial(world.returns, policies[name], cell.gamma, episodes, wave)
        return kept(place, lambda: {"returns": play()}, save_arrays, load_arrays)["returns"]

    for name, policy in policies.items():
        returns = np.concatenate([played(name, wave) for wave in range(waves)])
        returns = returns if sampled else returns[started]
        truths.append(returns.mean())
        errors.append(
            (sampled or world.random or policy.samples) * returns.std(ddof=1) / np.sqrt(len(returns))
        )
    return Contents(data, policies, truths, errors)
