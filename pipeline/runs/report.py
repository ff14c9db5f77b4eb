"""Putting a report into a run folder."""

import os
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import Timeout
from joblib import parallel_config

from shiftlab.pipeline.config.settings import Config
from shiftlab.pipeline.errors import InputError, about
from shiftlab.pipeline.experiment.report import report
from shiftlab.pipeline.experiment.theory import theory
from shiftlab.pipeline.folders import LEDGERS, REPORT, RUN, THEORY, Folder, claim, locked, set_aside
from shiftlab.pipeline.progress import logging_to
from shiftlab.pipeline.runs.workers import follow
from shiftlab.reports import records
from shiftlab.reports.records import jobs_of


def publish(
    jobs: Sequence[Path], theory_file: Path, folder: Folder, store: Path, all_figures: bool = False
) -> None:
    """Write the report of `jobs`, and of the theory if its file exists, and print its summary and path."""
    try:
        with parallel_config("loky", initializer=follow, initargs=(os.getpid(),)):
            drawn = report(store, jobs, theory_file if theory_file.exists() else None, all_figures)
    except records.RecordError as error:
        raise InputError(str(error)) from error
    folder.publish(drawn.path, drawn.files)
    print((folder.path / "summary.txt").read_text(encoding="utf-8"))
    print(f"Report: {folder.path.absolute() / 'index.html'}")


def report_again(runs: Sequence[Path], out: Path | None, all_figures: bool) -> None:
    """The report of finished or partial runs, from their folders alone."""
    theories = [run / records.THEORY for run in runs]
    jobs, theory_file = jobs_of_all(runs), max(theories, key=Path.exists)
    out = out or (runs[0] if len(runs) == 1 else new_folder())
    folder = claim(out, REPORT, "--out")
    if [out.resolve()] != [run.resolve() for run in runs] and folder.files:
        raise InputError(f"--out: {out} holds other results; choose another folder")
    with about("report"):
        if not (theory_file.exists() or any(records.read(job).outcome for job in jobs)):
            raise InputError(f"no job in {', '.join(map(str, runs))} has reached its estimates")
    with tempfile.TemporaryDirectory() as store:
        publish(jobs, theory_file, folder, Path(store), all_figures)


def report_theory(config: Config) -> None:
    """A report of the theory alone; or, where `out` is a run, that run's report with the theory in it."""
    out = config.out or new_folder()
    page, rows = claim(out, REPORT, "out"), claim(out, THEORY, "out")
    if page.files and not (rows.files or jobs_of(out) or Folder(out, RUN, "out").files):
        raise InputError(f"out: {out} holds other results; choose a run folder or a new one")
    with writing_to(out), logging_to("theory"):
        made = theory(config)
        if any(file.read_bytes() != made.read_bytes() for file in rows.files):
            set_aside(rows)
        rows.publish(made.parent, [made.name])
        publish(jobs_of(out), out / made.name, page, config.store)


def jobs_of_all(runs: Sequence[Path]) -> list[Path]:
    for run in runs:
        if not (jobs_of(run) or (run / records.THEORY).exists()):
            raise InputError(f"{run} is not a run folder: it has no jobs/*/{records.RECORD}")
    return [job for run in runs for job in jobs_of(run)]


@contextmanager
def writing_to(out: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(out / LEDGERS / "run.lock", wait=False))
        except Timeout:
            raise InputError(f"out: another run is writing to {out}") from None
        yield


def new_folder() -> Path:
    # The suffix keeps apart runs begun in the same second.
    return Path("outputs", f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{uuid.uuid4().hex[:4]}").absolute()
