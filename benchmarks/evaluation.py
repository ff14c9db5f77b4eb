"""`evaluate`, as a command and as a call."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.commands import shiftlab
from benchmarks.timing import Bench
from shiftlab.features.learned import OBJECTIVES
from shiftlab.features.networks import Agent
from shiftlab.offline import Transitions
from shiftlab.pipeline.evaluate import evaluate
from shiftlab.pipeline.experiment.stages import Experiment
from shiftlab.pipeline.policies.saved import load_agent
from shiftlab.pipeline.runs.export import sb3_model
from shiftlab.pipeline.store.formats import Shards

SIZES = (10_000, 1_000_000, 10_000_000)


def problem(experiment: Experiment, dataset: str) -> tuple[Agent, Transitions]:
    shards = Shards([experiment.rows(segment).path for segment in experiment.segments[dataset]])
    return load_agent(experiment.policy("target").path), Transitions.concatenate(shards)


def _files(experiment: Experiment, rows: int, folder: str) -> tuple[Path, Path]:
    """The target, and `target+1x_random` cut or repeated to `rows`."""
    policy, logs, data = (
        Path(folder, "model.zip"),
        Path(folder, "logs.npz"),
        problem(experiment, "target+1x_random")[1],
    )
    sb3_model(experiment).save(policy)
    data = data[np.argsort(data.episodes % 50, kind="stable")[np.arange(rows) % len(data)]]
    np.savez(
        logs,
        **{name: column for name, column in vars(data).items() if name != "episodes"},
        episode=np.cumsum(data.starts),
    )
    return policy, logs


def sizes(bench: Bench) -> None:
    for env in ("cartpole", "hopper"):
        for rows in SIZES:
            timed = replace(bench, repeats=bench.repeats if rows == SIZES[0] else 1)
            with TemporaryDirectory() as folder:
                policy, logs = _files(bench.experiment(f"env={env}"), rows, folder)
                work = f"{env}, {rows:,} rows"
                timed.time(f"`evaluate()`, {work}", partial(evaluate, policy, logs))
                timed.time(
                    f"`shiftlab evaluate`, {work}",
                    partial(shiftlab, "evaluate", "--policy", policy, "--data", logs),
                )


def learned_maps(bench: Bench) -> None:
    with TemporaryDirectory() as folder:
        policy, logs = _files(bench.experiment("env=hopper"), 100_000, folder)
        for name in ("fourier", *OBJECTIVES):
            run = partial(evaluate, policy, logs, features=name)
            replace(bench, repeats=1).time(f"`evaluate()` with `{name}`, hopper, 100,000 rows", run)
