"""A run: its folder, its jobs, and its report."""

import errno
import json
import logging
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from shiftlab.pipeline.config.settings import Config
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.experiment.budget import plan_budget
from shiftlab.pipeline.experiment.checks import check, check_machine
from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.experiment.stages import Experiment
from shiftlab.pipeline.experiment.theory import theory
from shiftlab.pipeline.folders import (
    JOB_FILES,
    REPORT,
    RUN,
    THEORY,
    Folder,
    claim,
    copy_files,
    drafted,
    set_aside,
)
from shiftlab.pipeline.progress import logging_to
from shiftlab.pipeline.runs.report import new_folder, publish, writing_to
from shiftlab.pipeline.threads import use_one_thread
from shiftlab.reports import records
from shiftlab.reports.render.text import counted

PACKAGES = ("shiftlab", "torch", "numpy", "scipy", "gymnasium", "mujoco", "stable-baselines3", "hydra-core")

RELAUNCHES = 2
DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES)

Launch = Callable[[Callable[[int], str | None], Path], list[str | None]]

log = logging.getLogger(__name__)


def run(jobs: Sequence[Config], launch: Launch, with_theory: bool, here: bool) -> int:
    """Run the jobs and report on them. The exit status is 1 if any failed."""
    for config in {json.dumps(job.resolved() | {"seed": 0}): job for job in jobs}.values():
        if here:
            check_machine(config)
        check(config)
    if len({job.out for job in jobs}) > 1:
        raise InputError("out: must be the same for all jobs of a sweep")
    out = jobs[0].out or new_folder()
    own, page, rows = (claim(out, output, "out") for output in (RUN, REPORT, THEORY))
    budget = plan_budget(jobs)
    jobs[0].store.mkdir(parents=True, exist_ok=True)
    with writing_to(out):
        folders = _prepare(jobs, own, page, rows)
        with logging_to("run", out / "run.log"):
            log.info("%s, profile %s, writing to %s", counted(len(jobs), "job"), jobs[0].profile, out)
            log.info(budget)
            finished = _launch(launch, jobs, folders, out)
            if any(job.until == "report" for job in jobs) and any(each.outcome for each in finished):
                if with_theory:
                    rows.publish(theory(jobs[0]).parent, [records.THEORY])
                log.info("writing the report")
                publish(folders, out / records.THEORY, page, jobs[0].store)
            elif not any(each.error for each in finished):
                print(f"Stopped after {jobs[0].until}. The store is {jobs[0].store}")
    failures = [(each, folder) for each, folder in zip(finished, folders, strict=True) if each.error]
    for record, folder in failures:
        print(f"shiftlab: {record.label} failed: {record.error} (see {folder / 'job.log'})", file=sys.stderr)
    return 1 if failures else 0


def _launch(
    launch: Launch, jobs: Sequence[Config], folders: Sequence[Path], out: Path
) -> list[records.Record]:
    try:
        faults = _persist(partial(launch, partial(_run_job, jobs, folders, out), out / "jobs"))
    except OSError:
        raise
    except Exception as error:
        # A worker was killed, or the scheduler refused or gave up. What did finish is still reported.
        cause = f"the launcher stopped: {_one_line(error)[:300]}"
        found = [records.read(folder) for folder in folders]
        for folder, record in zip(folders, found, strict=True):
            if not (record.outcome or record.error):
                _record(folder, replace(record, error=cause))
    else:
        if fault := next(filter(None, faults), None):
            raise InputError(fault)
    return [records.read(folder) for folder in folders]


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


def installed_versions() -> dict[str, str]:
    return {name: version(name) for name in PACKAGES} | {"python": sys.version.split()[0]}


def _record(folder: Path, record: records.Record) -> None:
    with TemporaryDirectory() as draft:
        records.write(Path(draft), record)
        # The record comes last, as it vouches for the arrays.
        copy_files(Path(draft), folder, [records.ARRAYS] * bool(record.outcome) + [records.RECORD])


def _prepare(jobs: Sequence[Config], own: Folder, page: Folder, rows: Folder) -> list[Path]:
    """Record every job as pending, after moving aside what another run left."""
    versions, out = installed_versions(), own.path
    described = json.dumps({"versions": versions, "jobs": [job.resolved() for job in jobs]}, indent=1)
    marker = out / "run.json"
    if page.files or not marker.exists() or marker.read_text(encoding="utf-8") != described:
        set_aside(own, page, rows)
    folders = [out / "jobs" / str(number) for number in range(len(jobs))]
    written = [folder / name for folder in folders for name in JOB_FILES]
    own.reserve([marker, out / "run.log", out / "jobs/.submitit", *written])
    with drafted(marker) as draft:
        draft.write_text(described, encoding="utf-8")
    for folder, job in zip(folders, jobs, strict=True):
        _record(folder, records.Record(job.resolved(), versions))
    return folders


def _run_job(jobs: Sequence[Config], folders: Sequence[Path], out: Path, number: int) -> str | None:
    """A failure goes into the job's record. One of the disk, which may not take it, is returned."""
    use_one_thread()
    folder, started = folders[number], time.perf_counter()
    try:
        # A cluster's job can outlive its command, and another run may have taken the folder since.
        if (record := replace(records.read(folder), error=None)).config != jobs[number].resolved():
            return None
        with logging_to(record.label, out / "run.log", folder / "job.log"):
            try:
                check_machine(jobs[number])
                job = Job(jobs[number])
                log.info("job %d of %d started", number + 1, len(jobs))
                with job.store.holding():
                    record = replace(record, outcome=Experiment(job).run())
                seconds, store = time.perf_counter() - started, job.store
                log.info("done in %.0f s: %d artifacts built, %d reused", seconds, store.built, store.reused)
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
