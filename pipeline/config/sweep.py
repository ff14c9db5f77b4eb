"""A command's jobs: Hydra's sweeper proposes them, they are checked, and Hydra's launcher runs them."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from shiftlab.pipeline import targets
from shiftlab.pipeline.config import launcher
from shiftlab.pipeline.config.composer import Composer, in_one_line, users_folders, written
from shiftlab.pipeline.config.overrides import FOLDER_KEYS, Overrides, line_of, path_override, quoted
from shiftlab.pipeline.config.settings import Config
from shiftlab.pipeline.errors import InputError

DEFAULT_FOLDER = "outputs/${now:%Y-%m-%d_%H-%M-%S}"
SUBDIR = "hydra.sweep.subdir"
FIXED = {
    "hydra.job.chdir": ((None, False), "a job's paths are relative to where the command ran"),
    "hydra.verbose": ((False,), "each job's job.log has the details"),
    "hydra.output_subdir": ((".hydra", None), "allowed: .hydra, null"),
}

type Work = Callable[[int], str | None]


@dataclass(frozen=True)
class Batch:
    """Jobs and their folders by number. `launch` calls a function with each number, wherever the job runs."""

    jobs: dict[int, Config]
    folders: dict[int, Path]
    launch: Callable[[Work, bool], list[str | None]]
    """Its flag says whether a pool of workers is worth starting."""


@dataclass(frozen=True)
class Sweep:
    composer: Composer
    overrides: Overrides
    master: DictConfig
    multirun: bool
    trainings: set[str] = field(default_factory=set)
    """Those that were found to take effect."""

    @classmethod
    def compose(
        cls,
        arguments: Sequence[str],
        config_dir: Path | None,
        multirun: bool,
        reproduce: bool = False,
        config_name: str | None = None,
    ) -> Sweep:
        composer = Composer(config_dir, config_name)
        overrides = Overrides(composer, arguments)
        master = composer.compose(overrides.lines)
        sweep = cls(composer, overrides, master, multirun or master.hydra.mode == RunMode.MULTIRUN)
        if reproduce:
            sweep._repeat()
        sweep._check_effects()
        if sweep.searches and not master.get("objective"):
            overrides.add("objective=rmse")
        return sweep

    @property
    def searches(self) -> bool:
        """Whether the sweeper chooses its jobs by what earlier ones returned."""
        return not self.overrides.grid

    @property
    def batched(self) -> bool:
        return self.searches or self.master.hydra.sweeper.max_batch_size is not None

    @property
    def here(self) -> bool:
        return "slurm" not in self._launcher

    @cached_property
    def out(self) -> Path | None:
        """The run's folder, if `out` or Hydra's key for it names one."""
        key = FOLDER_KEYS[self.multirun]
        text = written(self.master.hydra[key.split(".")[1]])["dir"]
        if swept := [each for each in self.overrides.swept if f"${{{each}" in text]:
            raise InputError(f"{key}: must be the same for all jobs; {swept[0]} can go in {SUBDIR}")
        with in_one_line():
            own, hydras = self.master.out, OmegaConf.select(self.master, key)
        if text != DEFAULT_FOLDER and own not in (None, hydras) and "${out}" not in text:
            raise InputError(f"{key}: names the run's folder, as out does; give one of them")
        chosen = own if text == DEFAULT_FOLDER else hydras
        return None if chosen is None else Path(str(chosen)).expanduser().absolute()

    @cached_property
    def jobs(self) -> list[Config]:
        """All of them, without running any. Of a search, those at each end of each of its keys."""
        if self.searches:
            return [self._job(self.composer.compose(each)) for each in self.overrides.corners()]
        if not self.overrides.swept and not self.multirun:
            return [self._job(self.master)]
        found: list[Config] = []

        def note(proposal: launcher.Proposal) -> list[None]:
            found.extend(map(self._job, proposal.composed()))
            return [None] * len(proposal.overrides)

        self._sweep([f"~hydra.callbacks.{name}" for name in self.master.hydra.callbacks], note)
        return found

    def show(self) -> str:
        return OmegaConf.to_yaml(self.jobs[0].resolved())

    def run(self, out: Path, answer: Callable[[Batch], Sequence[float | Exception | None]]) -> None:
        """Give `answer` each batch of jobs, and the sweeper what it returns."""
        # Hydra cannot write its files under a path that looks like an interpolation.
        if "${" in str(out):
            self.overrides.add("hydra.output_subdir=null")
        if not self.multirun and self._launcher in ("joblib", "basic"):
            self._check_used(self.jobs)
            answer(Batch({0: self.jobs[0]}, {0: out / "jobs/0"}, lambda work, _: self._run_alone(out, work)))
            return

        known = self.jobs if self.batched else []

        def relay(proposal: launcher.Proposal) -> Sequence[float | Exception | None]:
            composed = dict(enumerate(proposal.composed(), proposal.first))
            for each in composed.values():
                _check_shared(each, proposal.master)
            jobs = {number: self._job(each) for number, each in composed.items()}
            if proposal.first == 0:
                self._check_used(known or list(jobs.values()))
            folders = {number: _folder(each, out) for number, each in composed.items()}
            return answer(Batch(jobs, folders, proposal.launch))

        subdir = "jobs/" + written(self.master.hydra.sweep)["subdir"].removeprefix("jobs/")
        self._sweep([path_override("hydra.sweep.dir", out), f"{SUBDIR}={quoted(subdir)}"], relay)

    @property
    def _launcher(self) -> str:
        return str(self.master.hydra.runtime.choices["hydra/launcher"])

    def _sweep(self, more: Sequence[str], answer: launcher.Answer) -> None:
        launcher.sweep(
            self.composer, [*self.overrides.lines, *more], self.master.hydra.launcher._target_, answer
        )

    def _run_alone(self, out: Path, work: Work) -> list[str | None]:
        returned = []

        def task() -> None:
            if (out / ".hydra").exists():
                shutil.copytree(out / ".hydra", out / "jobs/0/.hydra", dirs_exist_ok=True)
            returned.append(work(0))

        self.composer.main([*self.overrides.lines, path_override("hydra.run.dir", out)], task)
        return returned

    def _job(self, composed: DictConfig) -> Config:
        job = self.composer.settings(composed)
        if job.objective and not self.searches:
            raise InputError("objective: has no effect without a search, as with hydra/sweeper=optuna")
        if users_folders(composed) and "targets" not in self.overrides.parsed:
            self._check_training(job)
        if "out" in self.overrides.swept or composed.out != self.master.out:
            raise InputError("out: must be the same for all jobs of a sweep")
        return replace(job, out=self.out)

    def _repeat(self) -> None:
        """The profile's tasks and seeds, but for whichever the user has set."""
        if self.searches:
            raise InputError(
                "hydra/sweeper: a search would pick among tasks and seeds; use `shiftlab run -m`"
            )
        for key in self.overrides.swept:
            if key.partition(".")[0] in ("profile", "reproduce"):
                raise InputError(f"{key}: decides the tasks and seeds, so only `shiftlab run -m` sweeps it")
        job = self.composer.settings(self.master)
        if "env" not in self.overrides.parsed and job.env.name == "cartpole":
            self.overrides.add(f"env={','.join(job.reproduce.envs)}")
        if "seed" not in self.overrides.parsed and job.seed == 0:
            self.overrides.add(f"seed={','.join(map(str, job.reproduce.seeds))}")

    def _check_effects(self) -> None:
        """Hydra passes over these in silence."""
        sweeper = self.master.hydra.sweeper
        for override in self.overrides.swept.values():
            if override.is_interval_sweep() and not self.searches:
                raise InputError(
                    f"{line_of(override)}: an interval needs a search, as with hydra/sweeper=optuna"
                )
            if not self.multirun:
                raise InputError(
                    f"{line_of(override)}: several values need `shiftlab run -m`, or [a,b] for a list"
                )
        if self.multirun:
            unused = {"hydra.run.dir": "in a sweep; use hydra.sweep.dir"}
        else:
            unused = dict.fromkeys(["hydra.sweep.dir", SUBDIR], "without -m; use hydra.run.dir")
            if self.searches or sweeper.params:
                raise InputError("hydra.sweeper: has no effect without -m")
        for key in unused.keys() & self.overrides.parsed:
            raise InputError(f"{key}: has no effect {unused[key]}")
        for key, (allowed, reason) in FIXED.items():
            if OmegaConf.select(self.master, key) not in allowed:
                raise InputError(f"{key}: cannot be changed so; {reason}")
        if OmegaConf.is_list(direction := sweeper.get("direction")) and len(direction) > 1:
            raise InputError("hydra.sweeper.direction: a job returns one objective")

    def _check_used(self, jobs: Sequence[Config]) -> None:
        for key in (*self.overrides.swept, *self.overrides.unheld):
            group, name, *_ = f"{key}.".split(".")
            of_method = name and group in ("features", "estimators", "collectors")
            if of_method and not any(name in getattr(job, group) for job in jobs):
                raise InputError(f"{key}: has no effect, as no job uses {name}")

    def _check_training(self, job: Config) -> None:
        """A user's file that says how to train may or may not mean the tasks that have shipped targets."""
        described = repr((job.env, job.train, job.pick))
        if job.targets != "shipped" or described in self.trainings or not targets.chosen(job):
            return
        shipped = Composer()
        stock = (
            shipped.settings(shipped.compose([f"env={job.env.name}", f"profile={name}"]))
            for name in ("quick", "paper")
        )
        train = replace(job.train, save_minutes=0, keep_state=False)
        if (train, job.pick) not in ((replace(each.train, save_minutes=0), each.pick) for each in stock):
            raise InputError(
                f"your train or pick settings have no effect on the shipped {job.env.name} targets; "
                "add targets=train to use those settings, or targets=shipped to go without"
            )
        self.trainings.add(described)


def _check_shared(composed: DictConfig, master: DictConfig) -> None:
    for node in ("sweeper", "launcher"):
        if written(composed.hydra[node]) != written(master.hydra[node]):
            raise InputError(f"hydra.{node}: has no effect in a file that is itself swept")


def _folder(composed: DictConfig, out: Path) -> Path:
    with in_one_line():
        folder = out / str(composed.hydra.sweep.subdir)
    if ".." in folder.relative_to(out).parts or out / "jobs" not in folder.parents:
        raise InputError(f"{SUBDIR}: must name a folder within {out / 'jobs'}")
    return folder
