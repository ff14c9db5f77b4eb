"""A run: its folder, its jobs, and its report."""

import json
import logging
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from shiftlab.pipeline.checks import check
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.experiment import Experiment
from shiftlab.pipeline.progress import logging_to
from shiftlab.pipeline.publish import MARKER, OUTPUTS, new_folder, publish
from shiftlab.pipeline.settings import Config
from shiftlab.pipeline.stages.job import Job
from shiftlab.pipeline.threads import use_one_thread
from shiftlab.reports import records

PACKAGES = ("shiftlab", "torch", "numpy", "scipy", "gymnasium", "mujoco", "stable-baselines3", "hydra-core")

Launch = Callable[[Callable[[int], None], Path], None]

log = logging.getLogger(__name__)


def run(jobs: Sequence[Config], launch: Launch) -> int:
    """Run the jobs and report on them. The exit status is 1 if any failed."""
    for config in {json.dumps(job.resolved() | {"seed": 0}): job for job in jobs}.values():
        check(config)
    if len({job.out for job in jobs}) > 1:
        raise InputError("out: must be the same for all jobs of a sweep")
    out = jobs[0].out or new_folder()
    jobs[0].store.mkdir(parents=True, exist_ok=True)
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"out: another run is writing to {out}") from None
    with lock:
        folders = _prepare(out, jobs)
        with logging_to("run", out / "run.log"):
            log.info(
                "%d job%s, profile %s, writing to %s", len(jobs), "s"[: len(jobs) - 1], jobs[0].profile, out
            )
            launch(partial(_run_job, jobs, folders, out), out / "jobs")
            finished = [records.read(folder) for folder in folders]
            if any(job.until == "report" for job in jobs) and any(each.outcome for each in finished):
                log.info("writing the report")
                publish(folders, out, jobs[0].store)
            elif not any(each.error for each in finished):
                print(f"Stopped after {jobs[0].until}. The store is {jobs[0].store}")
    failures = [(each, folder) for each, folder in zip(finished, folders, strict=True) if each.error]
    for record, folder in failures:
        print(f"shiftlab: {record.label} failed: {record.error} (see {folder / 'job.log'})", file=sys.stderr)
    return 1 if failures else 0


def _prepare(out: Path, jobs: Sequence[Config]) -> list[Path]:
    """Record every job as pending, after moving aside what another run left."""
    versions = {name: version(name) for name in PACKAGES} | {"python": sys.version.split()[0]}
    described = json.dumps({"versions": versions, "jobs": [job.resolved() for job in jobs]}, indent=1)
    present = [out / name for name in ("jobs", "run.log", *OUTPUTS, MARKER) if (out / name).exists()]
    if present and not (out / MARKER).exists():
        raise InputError(f"out: {present[0]} exists and is not from a shiftlab run; choose another folder")
    if (out / "results.csv").exists() or (
        present and (out / MARKER).read_text(encoding="utf-8") != described
    ):
        earlier = next(path for number in count(1) if not (path := out / "earlier" / str(number)).exists())
        earlier.mkdir(parents=True)
        for path in present:
            shutil.move(path, earlier)
    (out / MARKER).write_text(described, encoding="utf-8")
    folders = [out / "jobs" / str(number) for number in range(len(jobs))]
    for folder, job in zip(folders, jobs, strict=True):
        records.write(folder, records.Record(job.resolved(), versions))
    return folders


def _run_job(jobs: Sequence[Config], folders: Sequence[Path], out: Path, number: int) -> None:
    use_one_thread()
    folder, started = folders[number], time.perf_counter()
    record = records.read(folder)
    with logging_to(record.label, out / "run.log", folder / "job.log"):
        try:
            job = Job(jobs[number])
            log.info("job %d of %d started", number + 1, len(jobs))
            record = replace(record, outcome=Experiment(job).run())
            seconds = time.perf_counter() - started
            log.info(
                "done in %.0f s: %d artifacts built, %d reused", seconds, job.store.built, job.store.reused
            )
        except Exception as error:
            record = replace(record, error=" ".join(f"{type(error).__name__}: {error}".split()))
            log.debug("the traceback:", exc_info=True)
            log.error("failed: %s", record.error)
        records.write(folder, record)
