"""The long checks on sweeps: random kills, two cores, and ten times the data."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.commands import PROGRAM, shiftlab
from benchmarks.timing import Bench, figure, row

KILLS = 20


def _start(cores: list[int], *arguments: object) -> subprocess.Popen:
    return subprocess.Popen(
        [PROGRAM, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )


def _finish(cores: list[int], *arguments: object) -> tuple[float, float]:
    """Seconds, and the peak memory of the largest process in MB."""
    started = time.perf_counter()
    _, status, usage = os.wait4(_start(cores, *arguments).pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def kills(bench: Bench) -> None:
    """Each kill comes a random while after the run first touches the store, so that start-up takes none."""
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as folder:
        whole, broken = (Path(folder, name) for name in ("whole", "broken"))
        command = ["reproduce", "profile=smoke", "train.save_minutes=0.005"]
        unbroken = _finish(bench.cores, *command, f"store={whole}/store", f"out={whole}")[0]
        command += [f"store={broken}/store", f"out={broken}"]
        log, landed = broken / "run.log", 0
        for _ in range(KILLS):
            before = log.read_text().count("started") if log.exists() else 0
            run = _start(bench.cores, *command)
            while run.poll() is None and not (log.exists() and log.read_text().count("started") > before):
                time.sleep(0.05)
            try:
                run.wait(rng.uniform(0, 2 * unbroken / KILLS))
            except subprocess.TimeoutExpired:
                os.killpg(run.pid, signal.SIGKILL)
                landed += run.wait() != 0
        _finish(bench.cores, *command)
        assert (whole / "results.csv").read_bytes() == (broken / "results.csv").read_bytes()
    row(f"A smoke run, killed {landed} times", "the same `results.csv`", "", "")


def cores(bench: Bench) -> None:
    times = []
    for count in (1, 2):
        with TemporaryDirectory() as folder:
            jobs = [
                "run",
                "-m",
                "env=hopper",
                "seed=0,1",
                "until=estimate",
                "train.steps=15000",
                "samples=2e4",
            ]
            jobs.append(f"hydra.launcher.n_jobs={count}")
            times.append(_finish(bench.cores[:count], *jobs, f"store={folder}/store", f"out={folder}")[0])
    row(
        "Two Hopper jobs on two cores",
        f"{figure(times[1])} s",
        f"on one: {figure(times[0])} s",
        f"{figure(times[0] / times[1])}×",
    )


def scale(bench: Bench) -> None:
    """Everything after training, at the paper profile's other settings."""
    found = []
    for samples in (100_000, 1_000_000):
        with TemporaryDirectory() as folder:
            job = [
                "run",
                "profile=paper",
                "env=hopper",
                "train.steps=20000",
                f"samples={samples}",
                f"store={folder}/store",
            ]
            shiftlab(*job, "until=pick")
            cost = _finish(bench.cores[-1:], *job, "until=estimate", f"out={folder}")
            found.append((*cost, sum(file.stat().st_size for file in Path(folder, "store").rglob("*")) / 1e6))
            by_stage = _seconds_by_stage(Path(folder, "store"))
    for (name, unit), small, large in zip(
        (("Time", "s"), ("Peak memory", "MB"), ("Store", "MB")), *found, strict=True
    ):
        row(
            f"{name} of a Hopper job, N = 1,000,000",
            f"{figure(large)} {unit}",
            f"N = 100,000: {figure(small)}",
            f"{figure(large / small)}×",
        )
    row(
        "Its seconds by stage",
        ", ".join(f"{stage} {figure(spent)}" for stage, spent in by_stage.items()),
        "",
        "",
    )


def _seconds_by_stage(store: Path) -> dict[str, float]:
    return {
        stage.name: sum(json.loads(file.read_bytes())["seconds"] for file in stage.glob("*/manifest.json"))
        for stage in sorted(store.iterdir())
    }
