"""Gymnasium's four locomotion tasks on `mujoco.batch`, which supplies only the physics."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.simulators.quiet import quiet_mujoco
from shiftlab.pipeline.simulators.task import Task, UnstableSimulationError

BLOW_UPS = [
    int(mujoco.mjtWarning.mjWARN_BADQPOS),
    int(mujoco.mjtWarning.mjWARN_BADQVEL),
    int(mujoco.mjtWarning.mjWARN_BADQACC),
    int(mujoco.mjtWarning.mjWARN_BADCTRL),
]


def _hopper_healthy(qpos: Array, qvel: Array) -> Array:
    bounded = (np.abs(qpos[:, 2:]) < 100).all(axis=1) & (np.abs(qvel) < 100).all(axis=1)
    return (qpos[:, 1] > 0.7) & (np.abs(qpos[:, 2]) < 0.2) & bounded


def _walker_healthy(qpos: Array, qvel: Array) -> Array:
    return (qpos[:, 1] > 0.8) & (qpos[:, 1] < 2) & (np.abs(qpos[:, 2]) < 1)


def _ant_healthy(qpos: Array, qvel: Array) -> Array:
    return (qpos[:, 2] >= 0.2) & (qpos[:, 2] <= 1)


@dataclass(frozen=True)
class Body:
    """What sets one task apart. Being healthy earns 1 a step, and falling ends the episode."""

    control_cost: float
    reset_noise: float
    healthy: Callable[[Array, Array], Array] | None = None
    speed_limit: float = np.inf
    normal_reset_speed: bool = False
    free_torso: bool = False
    kwargs: Mapping[str, Any] = field(default_factory=dict)


BODIES = {
    "Hopper-v5": Body(1e-3, 5e-3, _hopper_healthy, speed_limit=10),
    "Walker2d-v5": Body(1e-3, 5e-3, _walker_healthy, speed_limit=10),
    "HalfCheetah-v5": Body(0.1, 0.1, normal_reset_speed=True),
    "Ant-v5": Body(
        0.5,
        0.1,
        _ant_healthy,
        normal_reset_speed=True,
        free_torso=True,
        kwargs={"include_cfrc_ext_in_observation": False, "contact_cost_weight": 0},
    ),
}


def is_locomotion(task: Task) -> bool:
    """Other arguments or another registration change the rules, which only Gymnasium then knows."""
    return task.id in BODIES and task.kwargs == BODIES[task.id].kwargs and task.stock


@cache
def lean_model(path: str) -> Any:
    """The same physics to the last bit, without the searches whose answer is known."""
    with quiet_mujoco(), warnings.catch_warnings(action="ignore"):
        spec = mujoco.MjSpec.from_file(path)
        model = spec.compile()
        for geom in spec.geoms:
            geom.name, geom.contype, geom.conaffinity = str(geom.id), 0, 0
        # So few geoms can touch that trying each pair is quicker than looking for near ones.
        for pair in map(list, combinations(range(model.ngeom), 2)):
            if _can_touch(model, pair):
                spec.add_pair(geomname1=str(pair[0]), geomname2=str(pair[1]), **_contact(model, pair))
        # One robot is one island.
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND.value
        return spec.compile()


def _can_touch(model: Any, pair: list[int]) -> bool:
    """Their masks must match. A body touches neither itself nor its parent, unless that is the world."""
    first, second = model.body_weldid[model.geom_bodyid[pair]]
    related = first == second or 0 != first == model.body_weldid[model.body_parentid[second]]
    return not related and (model.geom_contype[pair] & model.geom_conaffinity[pair[::-1]]).any()


def _contact(model: Any, pair: list[int]) -> dict[str, Any]:
    """As MuJoCo mixes the settings of two geoms of equal priority."""
    return {
        "condim": model.geom_condim[pair].max(),
        "friction": model.geom_friction[pair].max(axis=0)[[0, 0, 1, 2, 2]],
        "solref": model.geom_solref[pair].mean(axis=0),
        "solimp": model.geom_solimp[pair].mean(axis=0),
        "margin": model.geom_margin[pair].sum(),
    }


class LocomotionSimulator:
    def __init__(self, task: Task, lanes: int, seed: np.random.SeedSequence) -> None:
        env: Any = task.make().unwrapped
        self.body, self.substeps, self.dt = BODIES[task.id], env.frame_skip, env.dt
        self.start = env.init_qpos
        self.rngs = [np.random.default_rng(state) for state in seed.generate_state(lanes, np.uint64)]
        self.batch = Batch(lean_model(env.fullpath), lanes, nthread=1)
        self.qpos, self.qvel, self.ctrl = map(self.batch.bind, ("qpos", "qvel", "ctrl"))
        # Ant is paid for its torso's progress, which MuJoCo derives one substep late.
        self.progress = self.batch.bind("xpos")[:, 1, 0] if self.body.free_torso else self.qpos[:, 0]

    def reset(self, lanes: Array) -> Array:
        self.batch.reset(lanes, stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        noise, speeds = self.body.reset_noise, self.qvel.shape[1]
        for lane in lanes:
            rng = self.rngs[lane]
            self.qpos[lane] = self.start + rng.uniform(-noise, noise, len(self.start))
            self.qvel[lane] = (
                noise * rng.standard_normal(speeds)
                if self.body.normal_reset_speed
                else rng.uniform(-noise, noise, speeds)
            )
        self.batch.forward(lanes)
        return self._observe(self.qpos[lanes], self.qvel[lanes])

    def step(self, lanes: Array, actions: Array) -> tuple[Array, Array, Array]:
        before = self.progress[lanes]
        self.ctrl[lanes] = actions
        with quiet_mujoco(timers=False):
            self.batch.step(lanes, nstep=self.substeps)
        if self.batch.warning.any() and self.batch.warning[:, BLOW_UPS].any():
            raise UnstableSimulationError("the MuJoCo simulation became unstable")
        qpos, qvel = self.qpos[lanes], self.qvel[lanes]
        speed = (self.progress[lanes] - before) / self.dt
        rewards = speed - self.body.control_cost * np.square(actions).sum(axis=1)
        if self.body.healthy is None:
            return self._observe(qpos, qvel), rewards, np.zeros(len(lanes), dtype=bool)
        healthy = self.body.healthy(qpos, qvel)
        return self._observe(qpos, qvel), rewards + healthy, ~healthy

    def branch(self, lanes: Array, seed: np.random.SeedSequence) -> None:
        """Only the resets are random."""

    def _observe(self, qpos: Array, qvel: Array) -> Array:
        limit, hidden = self.body.speed_limit, 2 if self.body.free_torso else 1
        return np.concatenate([qpos[:, hidden:], qvel.clip(-limit, limit)], axis=1, dtype=np.float32)
