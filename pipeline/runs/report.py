"""Putting a report into a run folder."""

import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from shiftlab.pipeline.config.settings import Config
from shiftlab.pipeline.errors import InputError, about
from shiftlab.pipeline.experiment.report import report
from shiftlab.pipeline.experiment.theory import theory
from shiftlab.pipeline.progress import logging_to
from shiftlab.reports import records

MARKER = "run.json"
OUTPUTS = (
    "index.html",
    "tables",
    "figures",
    "results.csv",
    "true_values.csv",
    "predictions.csv",
    "summary.txt",
)


def publish(jobs: Sequence[Path], theory_file: Path, out: Path, store: Path) -> None:
    """Write the report of `jobs`, and of the theory if its file exists, and print its summary and path."""
    try:
        drawn = report(store, jobs, theory_file if theory_file.exists() else None)
    except records.RecordError as error:
        raise InputError(str(error)) from error
    # These two say that the rest is there.
    for name in sorted(drawn.files, key=lambda name: name in ("index.html", "results.csv")):
        copy_whole(drawn.path / name, out / name)
    print((out / "summary.txt").read_text(encoding="utf-8"))
    print(f"Report: {out / 'index.html'}")


def report_again(runs: Sequence[Path], out: Path | None) -> None:
    """The report of finished or partial runs, from their folders alone."""
    theories = [run / records.THEORY for run in runs]
    jobs, theory_file = jobs_of_all(runs), max(theories, key=Path.exists)
    with about("report"):
        if sum(records.read(job).outcome is not None for job in jobs) == 0 and not theory_file.exists():
            raise InputError(f"no job in {', '.join(map(str, runs))} has reached its estimates")
    if out is None:
        out = runs[0] if len(runs) == 1 else new_folder()
    elif [out.resolve()] != [run.resolve() for run in runs] and any(
        (out / name).exists() for name in OUTPUTS
    ):
        raise InputError(f"--out: {out} holds other results; choose another folder")
    with tempfile.TemporaryDirectory() as store:
        publish(jobs, theory_file, out.absolute(), Path(store))


def report_theory(config: Config) -> None:
    """A report of the theory alone; or, where `out` is a run, that run's report with the theory in it."""
    out = config.out or new_folder()
    file = out / records.THEORY
    if any((out / name).exists() for name in OUTPUTS) and not (file.exists() or (out / MARKER).exists()):
        raise InputError(f"out: {out} holds other results; choose a run folder or a new one")
    with writing_to(out), logging_to("theory"):
        made = theory(config)
        if file.exists() and file.read_bytes() != made.read_bytes():
            set_aside(out, [file])
        copy_whole(made, file)
        publish(jobs_of(out), file, out, config.store)


def jobs_of_all(runs: Sequence[Path]) -> list[Path]:
    for run in runs:
        if not (jobs_of(run) or (run / records.THEORY).exists()):
            raise InputError(f"{run} is not a run folder: it has no jobs/*/{records.RECORD}")
    return [job for run in runs for job in jobs_of(run)]


def jobs_of(run: Path) -> list[Path]:
    found = [path.parent for path in run.glob(f"jobs/*/{records.RECORD}")]
    return sorted(found, key=lambda job: (len(job.name), job)) + sorted(run.glob("jobs/[!.]*.zip"))


@contextmanager
def writing_to(out: Path) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"out: another run is writing to {out}") from None
    with lock:
        yield


def set_aside(out: Path, paths: Sequence[Path]) -> None:
    earlier = next(path for number in count(1) if not (path := out / "earlier" / str(number)).exists())
    earlier.mkdir(parents=True)
    for path in paths:
        shutil.move(path, earlier)


def copy_whole(source: Path, destination: Path) -> None:
    write_whole(source.read_bytes(), destination)


def write_whole(content: bytes, destination: Path) -> None:
    """A kill or a full disk leaves the old file or the new one, never part of one."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    draft = destination.with_name(f".draft-{uuid.uuid4().hex[:8]}")
    try:
        draft.write_bytes(content)
        draft.replace(destination)
    finally:
        draft.unlink(missing_ok=True)


def new_folder() -> Path:
    # The suffix keeps apart runs begun in the same second.
    return Path("outputs", f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{uuid.uuid4().hex[:4]}").absolute()
