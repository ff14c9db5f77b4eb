"""Transitions a second, with a shipped target in the loop."""

import time
from unittest.mock import patch

from mujoco.batch import Batch

from benchmarks.timing import Bench, seconds
from shiftlab.pipeline.runs.export import sb3_model
from shiftlab.pipeline.simulators.locomotion import is_locomotion
from shiftlab.pipeline.simulators.rollouts import collect

ROWS = {
    "halfcheetah": 128_000,
    "hopper": 64_000,
    "walker2d": 64_000,
    "ant": 64_000,
    "cartpole": 50_000,
    "mountaincar": 50_000,
}
LOOP_ROWS = 3000


def collection(bench: Bench) -> None:
    for env, rows in ROWS.items():
        _compare(bench, env, rows)


def _compare(bench: Bench, env: str, rows: int) -> None:
    experiment = bench.experiment(f"env={env}", "targets=shipped")
    job, step = experiment.job, Batch.step
    policy, model, single = job.actor(experiment.policy("target")), sb3_model(experiment), job.task.make()
    physics = {"rows": 0, "seconds": 0.0}

    def timed_step(batch: Batch, lanes, nstep: int) -> None:
        started = time.perf_counter()
        step(batch, lanes, nstep)
        physics["seconds"] += time.perf_counter() - started
        physics["rows"] += len(lanes)

    def batched() -> float:
        physics.update(rows=0, seconds=0.0)
        with patch.object(Batch, "step", timed_step):
            return rows / seconds(lambda: list(collect(job.task, policy, rows, job.stream("bench"))))

    def loop() -> None:
        observation, _ = single.reset(seed=0)
        for _ in range(LOOP_ROWS):
            observation, _, terminated, truncated, _ = single.step(
                model.predict(observation, deterministic=True)[0]
            )
            if terminated or truncated:
                observation, _ = single.reset()

    contenders = {"ours": batched, "`predict` and `step`": lambda: LOOP_ROWS / seconds(loop)}
    if is_locomotion(job.task):
        # Physics costs what the contacts make it cost, so bare stepping is timed on the very same states.
        contenders["bare `mujoco.batch`"] = lambda: physics["rows"] / physics["seconds"]
    bench.compare(f"Collection, {job.task.id}", "rows/s", contenders)
