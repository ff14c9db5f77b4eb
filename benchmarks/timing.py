"""Contenders timed in turn, and compared as ratios."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from shiftlab.pipeline.config.sweep import Sweep
from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.experiment.stages import Experiment

WORKLOAD = ("device=cpu", "targets=train", "samples=50000", "features.fourier.dimension=256")


@dataclass(frozen=True)
class Bench:
    store: Path
    repeats: int
    cores: list[int]

    def experiment(self, *overrides: str) -> Experiment:
        """A job that trains its networks as the quick profile would."""
        sweep = Sweep.compose([f"store={self.store}", *WORKLOAD, *overrides], None, multirun=False)
        return Experiment(Job(sweep.jobs[0]))

    def compare(self, work: str, unit: str, rates: Mapping[str, Callable[[], float]]) -> None:
        """Each function returns a rate. The first is ours, and each round runs them all."""
        rounds = [[rate() for rate in rates.values()] for _ in range(self.repeats)]
        ours, *others = zip(*rounds, strict=True)
        for name, theirs in zip(list(rates)[1:], others, strict=True):
            ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
            row(
                work,
                f"{figure(median(ours))} {unit}",
                f"{name}: {figure(median(theirs))}",
                spread(ratios, "×"),
            )

    def time(self, work: str, run: Callable[[], object]) -> None:
        row(work, spread([seconds(run) for _ in range(self.repeats)], " s"), "", "")


def peer(name: str) -> list[str]:
    """The command that runs a peer's worker in its own environment."""
    return [f".bench/{name}/bin/python", f"benchmarks/peers/{name}_worker.py"]


def seconds(run: Callable[[], object]) -> float:
    started = time.perf_counter()
    run()
    return time.perf_counter() - started


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.5 else f"{value:#.3g}" if value >= 1 else f"{value:#.2g}"


def spread(values: list[float], unit: str) -> str:
    return f"{figure(median(values))}{unit} ({figure(min(values))}–{figure(max(values))})"


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
