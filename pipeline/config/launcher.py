"""A launcher that stands between any of Hydra's sweepers and the launcher that the user chose."""

import copy
import os
import subprocess
import sys
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, read_write

from shiftlab.pipeline.config.composer import Composer, in_one_line, written
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.folders import drafted
from shiftlab.pipeline.runs.workers import follow

# Hydra 1.3 takes a plug-in only if it can be imported from its own package for them.
MODULE = "hydra_plugins.shiftlab"
TARGET = f"hydra.launcher._target_={MODULE}.Relay"


@dataclass(frozen=True)
class Proposal:
    """The jobs that a sweeper wants run next, numbered from `first`."""

    context: HydraContext
    master: DictConfig
    overrides: Sequence[Sequence[str]]
    first: int

    def composed(self) -> list[DictConfig]:
        with in_one_line():
            jobs = [
                self.context.config_loader.load_sweep_config(self.master, list(each))
                for each in self.overrides
            ]
        for number, job in enumerate(jobs, self.first):
            job.hydra.job.num = number
        return jobs

    def launch[T](self, work: Callable[[int], T], parallel: bool) -> list[T]:
        """Call `work` with each job's number, wherever the user's launcher runs it."""
        with drafted(Path(self.master.hydra.sweep.dir, "multirun.yaml")) as draft:
            OmegaConf.save(self.master, draft)
        config, parent = copy.deepcopy(self.master), None
        with read_write(config.hydra):
            if (kind := config.hydra.runtime.choices["hydra/launcher"]) == "submitit_slurm":
                config.hydra.launcher.name += f"-{uuid.uuid4().hex[:8]}"
            elif kind == "joblib":
                pool, parent = config.hydra.launcher, os.getpid()
                # Unless several have work to do, they run here. They are too uneven for batches.
                pool.n_jobs = pool.n_jobs if parallel else 1
                pool.batch_size = "1" if pool.batch_size == "auto" else pool.batch_size
        launcher = Plugins.instance().instantiate_launcher(
            self.context, partial(_numbered, work, parent), config
        )
        try:
            return [result.return_value for result in launcher.launch(self.overrides, self.first)]
        except KeyboardInterrupt:
            if kind == "submitit_slurm":
                subprocess.run(["scancel", f"--name={config.hydra.launcher.name}"], check=False)
            raise


type Answer = Callable[[Proposal], Sequence[float | Exception | None]]


def sweep(composer: Composer, overrides: Sequence[str], target: str, answer: Answer) -> None:
    """Run Hydra's multirun, with `answer` giving what each job returned. `target` is the user's launcher."""

    ours: list[object] = []

    class Relay(Launcher):
        __module__, __qualname__ = MODULE, "Relay"

        def __init__(self, **_: Any) -> None:
            pass

        def setup(self, *, hydra_context: HydraContext, task_function: Any, config: DictConfig) -> None:
            self.context, self.config = hydra_context, config
            hydra_context.config_loader = _Remembering(hydra_context.config_loader)  # type: ignore[assignment]
            with read_write(config.hydra):
                config.hydra.launcher._target_ = target
                config.hydra.overrides.hydra = [
                    each for each in written(config.hydra.overrides.hydra) if each != TARGET
                ]
                self.master = copy.deepcopy(config)
                # A sweeper writes into the folder at once, before its jobs are checked or it is claimed.
                config.hydra.sweep.dir = scratch

        def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> list[JobReturn]:
            with read_write(self.config.hydra):
                self.config.hydra.sweep = self.master.hydra.sweep
            proposal = Proposal(self.context, self.master, job_overrides, initial_job_idx)
            try:
                values = answer(proposal)
            except Exception as error:
                ours.append(error)
                raise
            ours.extend(values)
            return list(map(_returned, job_overrides, values, strict=True))

    vars(sys.modules.setdefault(MODULE, ModuleType(MODULE)))["Relay"] = Relay
    Plugins.instance().register(Relay)
    with TemporaryDirectory() as scratch:
        try:
            composer.main(["--multirun", *overrides, TARGET])
        except Exception as error:
            if error in ours or isinstance(error, InputError):
                raise
            raise InputError(f"hydra.sweeper: {type(error).__name__}: {error}") from error


class _Remembering:
    """The sweeper, the checks and the launcher each ask for a job's config, which takes 0.1 s to compose."""

    def __init__(self, loader: ConfigLoader) -> None:
        self.loader = loader
        self.composed: dict[tuple[str, ...], DictConfig] = {}

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        if (key := tuple(sweep_overrides)) not in self.composed:
            self.composed[key] = self.loader.load_sweep_config(master_config, sweep_overrides)
        return copy.deepcopy(self.composed[key])

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker is not sent every other job's config.
        return _Remembering, (self.loader,)


def _returned(overrides: Sequence[str], value: float | Exception | None) -> JobReturn:
    result = JobReturn(
        overrides, status=JobStatus.FAILED if isinstance(value, Exception) else JobStatus.COMPLETED
    )
    result.return_value = value
    return result


def _numbered[T](work: Callable[[int], T], parent: int | None, config: DictConfig) -> T:
    if parent not in (None, os.getpid()):
        follow(parent)
    return work(HydraConfig.get().job.num)
