"""Putting a report into a run folder."""

import shutil
import tempfile
import time
import uuid
from collections.abc import Sequence
from pathlib import Path

from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.stages.report import report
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


def publish(jobs: Sequence[Path], out: Path, store: Path) -> None:
    """Write the report of `jobs` into `out`, and print its main table and its path."""
    drawn = report(store, jobs)
    for name in drawn.files:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(drawn.path / name, out / name)
    print((out / "summary.txt").read_text(encoding="utf-8"))
    print(f"Report: {out / 'index.html'}")


def report_again(runs: Sequence[Path], out: Path | None) -> None:
    """The report of finished or partial runs, from their folders alone."""
    jobs = []
    for run in runs:
        found = sorted(
            (path.parent for path in run.glob(f"jobs/*/{records.RECORD}")),
            key=lambda job: (len(job.name), job),
        )
        if not found:
            raise InputError(f"{run} is not a run folder: it has no jobs/*/{records.RECORD}")
        jobs += found
    try:
        if sum(records.read(job).outcome is not None for job in jobs) == 0:
            raise InputError(f"no job in {', '.join(map(str, runs))} has reached its estimates")
    except records.RecordError as error:
        raise InputError(str(error)) from error
    if out is None:
        out = runs[0] if len(runs) == 1 else new_folder()
    elif [out.resolve()] != [run.resolve() for run in runs] and any(
        (out / name).exists() for name in OUTPUTS
    ):
        raise InputError(f"--out: {out} holds other results; choose another folder")
    with tempfile.TemporaryDirectory() as store:
        publish(jobs, out.absolute(), Path(store))


def new_folder() -> Path:
    # The suffix keeps apart runs begun in the same second.
    return Path("outputs", f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{uuid.uuid4().hex[:4]}").absolute()
