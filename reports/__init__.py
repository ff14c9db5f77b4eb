"""Results in, report out."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shiftlab.reports.sweep.runs import Runs


def load(run: str | Path, *others: str | Path) -> Runs:
    """Run folders or packs as DataFrames and figures, for a notebook."""
    # Imported here, as a job that only writes its record has no use for Matplotlib.
    from shiftlab.reports.records import RecordError, jobs_of
    from shiftlab.reports.sweep.runs import Runs

    jobs = {folder: jobs_of(Path(folder).expanduser()) for folder in (run, *others)}
    runs = Runs.read(job for own in jobs.values() for job in own)
    for folder, own in jobs.items():
        if not any(runs.jobs[job].outcome for job in own):
            raise RecordError(f"{folder} is not a run folder with a finished job")
    return runs
