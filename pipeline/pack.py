"""Runs' results in a small folder to share, which `shiftlab report` reads like a run."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError, about
from shiftlab.pipeline.publish import MARKER, copy_whole, jobs_of, write_whole
from shiftlab.reports import records
from shiftlab.reports.text import counted, slug

CURVE_BITS, PREDICTION_BITS = 11, 22


def pack(runs: Sequence[Path], to: Path) -> None:
    """Add the runs' finished jobs to those in `to`. A job is named by its content, so none is replaced."""
    if (to / MARKER).exists():
        raise InputError(f"--to: {to} is a run folder; choose another")
    jobs = [job for run in runs for job in jobs_of(run)]
    with about("pack"):
        finished = [record for record in map(records.read, jobs) if record.outcome]
    if not finished:
        raise InputError(f"no job in {', '.join(map(str, runs))} has reached its estimates")
    for record in finished:
        content = records.packed(_shareable(record))
        name = f"{slug(record.env)}-{record.config['seed']}-{sha256(content).hexdigest()[:8]}.zip"
        write_whole(content, to / "jobs" / name)
    for theory in (run / records.THEORY for run in runs):
        if theory.exists() and not (to / records.THEORY).exists():
            copy_whole(theory, to / records.THEORY)
    left = f", and left out {len(jobs) - len(finished)} unfinished" if len(jobs) > len(finished) else ""
    print(f"Packed {counted(len(finished), 'job')} into {to}{left}")


def _shareable(record: records.Record) -> records.Record:
    """Without the run's own folders, and with short mantissas, which compress."""
    assert record.outcome
    fits = [
        replace(fit, curve=_cut(fit.curve, CURVE_BITS), predictions=_cut(fit.predictions, PREDICTION_BITS))
        for fit in record.outcome.fits
    ]
    config = {**record.config, "store": None, "out": None}
    return replace(record, config=config, outcome=replace(record.outcome, fits=fits))


def _cut(values: Array, bits: int) -> Array:
    """Still float64, whose range a diverging fit needs."""
    mantissas, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.trunc(np.ldexp(mantissas, bits)), exponents - bits))
