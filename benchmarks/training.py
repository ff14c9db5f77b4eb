"""Training steps a second, environment and updates together."""

import subprocess
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from stable_baselines3 import DQN, TD3

from benchmarks.timing import Bench, figure, peer, row, seconds
from shiftlab.pipeline.config.settings import Td3
from shiftlab.pipeline.experiment.train import training_plan
from shiftlab.pipeline.simulators.task import Task
from shiftlab.pipeline.training.loop import Plan
from shiftlab.pipeline.training.resume import Replayable

STEPS = 400
WARM_UPDATES = 3000
"""Ours skips silent units, and an untrained network has almost none."""
ZOO = (
    "train.hidden=[400,300]",
    "train.td3.batch_size=256",
    "train.td3.learning_starts=10000",
    "train.td3.train_freq=1",
    "train.td3.gradient_steps=1",
)
"""Where RL Zoo's TD3 settings for the MuJoCo tasks differ from ours."""


def changed(plan: Plan, **settings: Any) -> Plan:
    return replace(plan, algorithm=replace(plan.algorithm, **settings))


def stock(task: Task, plan: Plan) -> Any:
    env = task.make()
    return (TD3 if isinstance(plan.algorithm, Td3) else DQN)("MlpPolicy", env, **plan.sb3_arguments(env))


def ours(task: Task, plan: Plan) -> Any:
    return plan.trainer(Replayable(task.make(), plan.seed))


def rate(
    make: Callable[[Task, Plan], Any], task: Task, plan: Plan, steps: int = STEPS
) -> Callable[[], float]:
    model = make(task, changed(plan, learning_starts=1000)).learn(
        1000 + (WARM_UPDATES if make is ours else 16)
    )
    return lambda: steps / seconds(lambda: model.learn(steps, reset_num_timesteps=False))


def td3(bench: Bench) -> None:
    job = bench.experiment("env=hopper").job
    plan = changed(training_plan(job), batch_size=256)
    command = peer("sbx")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:

        def sbx() -> float:
            print(STEPS, file=worker.stdin, flush=True)
            return float(worker.stdout.readline())

        sbx()
        contenders = {
            "ours": rate(ours, job.task, plan),
            "SB3": rate(stock, job.task, changed(plan, train_freq=1, gradient_steps=1)),
            "SBX, `train_freq=8`": sbx,
        }
        bench.compare(f"TD3, Hopper, 256×256, batch 256, {plan.precision}", "steps/s", contenders)
        if plan.precision != "float32":
            contenders["ours"] = rate(ours, job.task, replace(plan, precision="float32"))
            bench.compare("The same in float32", "steps/s", contenders)


def own_settings(bench: Bench, env: str) -> dict[str, Callable[[], float]]:
    job, zoo = (bench.experiment(f"env={env}", *overrides).job for overrides in ((), ZOO))
    return {
        "ours": rate(ours, job.task, training_plan(job)),
        "SB3": rate(stock, job.task, training_plan(zoo)),
    }


def dqn(bench: Bench) -> None:
    job = bench.experiment("env=mountaincar").job
    contenders = {
        name: rate(make, job.task, training_plan(job), 1600)
        for name, make in [("ours", ours), ("SB3", stock)]
    }
    bench.compare("DQN, MountainCar, RL Zoo's settings", "steps/s", contenders)


def td3_profile(bench: Bench) -> None:
    """Where a step of ours goes, by timing its matrix products again on their own."""
    job = bench.experiment("env=hopper").job
    model = ours(job.task, changed(training_plan(job), batch_size=256, learning_starts=1000))
    model.learn(1000 + WARM_UPDATES)
    runs = partial(model.learn, 40, reset_num_timesteps=False), partial(model.train, 40, 256)
    step, update = np.min([[seconds(run) / 40 for run in runs] for _ in range(20)], axis=0)
    calls, product = [], torch.mm
    with patch.object(torch, "mm", lambda *operands: calls.append(operands) or product(*operands)):
        model.train(8, 256)
    products = sum(min(seconds(partial(product, *operands)) for _ in range(5)) for operands in calls) / 8
    gigaflop = sum(2e-9 * left.numel() * right.shape[1] for left, right in calls) / 8
    parts = {
        f"matrix products ({gigaflop:.2f} GFLOP at {figure(gigaflop / products)} GFLOP/s)": products,
        "the rest of the update": update - products,
        "acting and the environment": step - update,
    }
    for name, part in parts.items():
        row(f"A TD3 step at batch 256: {name}", f"{1e3 * part:.2f} ms ({part / step:.0%})", "", "")
