"""A run: its folder, its jobs, and its report. The stages are imported only once a job needs them."""

import errno
import json
import logging
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from shiftlab.pipeline.config.settings import Config
from shiftlab.pipeline.config.sweep import Batch, Sweep
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.experiment.finished import recall, remember
from shiftlab.pipeline.experiment.theory import theory
from shiftlab.pipeline.folders import (
    JOB_FILES,
    REPORT,
    RUN,
    RUN_FILES,
    THEORY,
    claim,
    copy_files,
    drafted,
    set_aside,
)
from shiftlab.pipeline.progress import logging_to
from shiftlab.pipeline.runs import search
from shiftlab.pipeline.runs.report import new_folder, publish, writing_to
from shiftlab.reports import records

PACKAGES = ("shiftlab", "torch", "numpy", "scipy", "gymnasium", "mujoco", "stable-baselines3", "hydra-core")

RELAUNCHES = 2
DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES)

log = logging.getLogger(__name__)


def run(sweep: Sweep, with_theory: bool) -> int:
    """Run the jobs and report on them. The exit status is 1 if any failed."""
    out = sweep.out or new_folder()
    if sweep.batched:
        _check(sweep.jobs, sweep.here)
    with ExitStack() as stack:
        running = Run(out, sweep.here, stack)
        try:
            sweep.run(out, running.batch)
        except search.FailedJobError:
            log.error("the search stopped, as more jobs failed than hydra.sweeper.max_failure_rate allows")
        finished = {folder: records.read(folder) for folder in running.jobs}
        first = next(iter(running.jobs.values()))
        if first.objective and (out / search.FOUND).exists():
            log.info(search.annotate(out, first.objective))
        reporting = any(job.until == "report" for job in running.jobs.values())
        if reporting and any(each.outcome for each in finished.values()):
            if with_theory:
                running.theory.publish(theory(first).parent, [records.THEORY])
            log.info("writing the report")
            publish(list(finished), out / records.THEORY, running.page, first.store)
        elif not any(each.error for each in finished.values()):
            print(f"Stopped after {first.until}. The store is {first.store}")
    failures = {folder: record for folder, record in finished.items() if record.error}
    for folder, record in failures.items():
        print(f"shiftlab: {record.label} failed: {record.error} (see {folder / 'job.log'})", file=sys.stderr)
    return 1 if failures else 0


class Run:
    """A run's folder, which is taken once the first jobs have passed their checks, until `stack` closes."""

    def __init__(self, out: Path, here: bool, stack: ExitStack) -> None:
        self.out, self.here, self.stack = out, here, stack
        self.own, self.page, self.theory = (claim(out, output, "out") for output in (RUN, REPORT, THEORY))
        self.jobs: dict[Path, Config] = {}

    def batch(self, batch: Batch) -> list[float | Exception | None]:
        jobs, folders, begins = list(batch.jobs.values()), list(batch.folders.values()), not self.jobs
        if len({*self.jobs, *folders}) < len(self.jobs) + len(jobs):
            raise InputError("hydra.sweep.subdir: gives two jobs one folder; add ${hydra.job.num} to it")
        unfinished = [job for job in jobs if not recall(job, installed_versions())]
        budget = _check(unfinished, self.here)
        self.jobs |= zip(folders, jobs, strict=True)
        if begins:
            jobs[0].store.mkdir(parents=True, exist_ok=True)
            self.stack.enter_context(writing_to(self.out))
        self._prepare(folders, begins)
        if begins:
            self.stack.enter_context(logging_to("run", self.out / "run.log"))
            if jobs[0].objective:
                log.info("each job returns %s", search.described(jobs[0].objective))
        log.info(
            "%d %s, profile %s, writing to %s",
            len(jobs),
            "jobs" if jobs[1:] else "job",
            jobs[0].profile,
            self.out,
        )
        log.info(budget)
        _launch(batch, self.out, len(unfinished) > 1)
        return [search.returned(records.read(folder)) for folder in folders]

    def _prepare(self, folders: Sequence[Path], begins: bool) -> None:
        """Record the jobs as pending, after moving aside what another run left."""
        versions, marker = installed_versions(), self.out / "run.json"
        jobs = [job.resolved() for job in self.jobs.values()]
        described = json.dumps({"versions": versions, "jobs": jobs}, indent=1)
        same = marker.exists() and marker.read_text(encoding="utf-8") == described
        if begins and (self.page.files or not same or (self.out / search.FOUND).exists()):
            set_aside(self.own, self.page, self.theory)
        written = [folder / name for folder in folders for name in JOB_FILES]
        self.own.reserve([*(self.out / name for name in RUN_FILES), *written])
        with drafted(marker) as draft:
            draft.write_text(described, encoding="utf-8")
        for folder in folders:
            _record(folder, records.Record(self.jobs[folder].resolved(), versions))


def _check(jobs: Sequence[Config], here: bool) -> str:
    """A line on the work that they need."""
    if not jobs:
        return "the store holds the results"
    from shiftlab.pipeline.experiment.budget import plan_budget
    from shiftlab.pipeline.experiment.checks import check, check_machine

    for config in {json.dumps(job.resolved() | {"seed": 0}): job for job in jobs}.values():
        if here:
            check_machine(config)
        check(config)
    return plan_budget(jobs)


def _launch(batch: Batch, out: Path, parallel: bool) -> None:
    try:
        faults = _persist(partial(batch.launch, partial(_run_job, batch.jobs, batch.folders, out), parallel))
    except OSError:
        raise
    except Exception as error:
        # A worker was killed, or the scheduler refused or gave up. What did finish is still reported.
        cause = f"the launcher stopped: {_one_line(error)[:300]}"
        for folder in batch.folders.values():
            if not ((record := records.read(folder)).outcome or record.error):
                _record(folder, replace(record, error=cause))
    else:
        if fault := next(filter(None, faults), None):
            raise InputError(fault)


def _persist(launch: Callable[[], list[str | None]]) -> list[str | None]:
    """One killed worker takes the whole pool down. The store lets every job carry on."""
    for _ in range(RELAUNCHES):
        try:
            return launch()
        except BrokenExecutor:
            log.warning("a worker was killed; starting the jobs again")
    return launch()


def _one_line(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())


@cache
def installed_versions() -> dict[str, str]:
    return {name: version(name) for name in PACKAGES} | {"python": sys.version.split()[0]}


def _record(folder: Path, record: records.Record) -> None:
    with TemporaryDirectory() as draft:
        records.write(Path(draft), record)
        # The record comes last, as it vouches for the arrays.
        copy_files(Path(draft), folder, [records.ARRAYS] * bool(record.outcome) + [records.RECORD])


def _run_job(jobs: Mapping[int, Config], folders: Mapping[int, Path], out: Path, number: int) -> str | None:
    """A failure goes into the job's record. One of the disk, which may not take it, is returned."""
    folder = folders[number]
    try:
        # A cluster's job can outlive its command, and another run may have taken the folder since.
        if (record := replace(records.read(folder), error=None)).config != jobs[number].resolved():
            return None
        with logging_to(record.label, out / "run.log", folder / "job.log"):
            try:
                log.info("job %d of %d started", number + 1, max(jobs) + 1)
                record = _finished(jobs[number], record)
            except Exception as error:
                if isinstance(error, OSError) and error.errno in DISK_FAULTS:
                    raise
                record = replace(record, error=_one_line(error))
                log.debug("the traceback:", exc_info=True)
                log.error("failed: %s", record.error)
            if records.read(folder).config == record.config:
                _record(folder, record)
    except OSError as error:
        place = error.filename or f"{jobs[number].store} or {out}"
        return f"{place}: {error.strerror}; finished work is kept, and the same command carries on"
    return None


def _finished(config: Config, record: records.Record) -> records.Record:
    started, built = time.perf_counter(), 0
    if stored := recall(config, record.versions):
        record, reused = replace(record, outcome=stored[0]), stored[1]
    else:
        from shiftlab.pipeline.experiment.checks import check_machine
        from shiftlab.pipeline.experiment.job import Job
        from shiftlab.pipeline.experiment.stages import Experiment
        from shiftlab.pipeline.threads import use_one_thread

        use_one_thread()
        check_machine(config)
        job = Job(config)
        with job.store.holding():
            record = replace(record, outcome=Experiment(job).run())
        built, reused = job.store.built, job.store.reused
        if record.outcome and job.stock:
            remember(config, record, job.store.given)
    log.info("done in %.0f s: %d artifacts built, %d reused", time.perf_counter() - started, built, reused)
    return record
