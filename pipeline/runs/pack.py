"""Runs' results in a small folder to share, which `shiftlab report` reads like a run."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError, about
from shiftlab.pipeline.folders import RUN, THEORY, Folder, Output, claim
from shiftlab.pipeline.runs.report import jobs_of_all
from shiftlab.reports import records
from shiftlab.reports.render.text import counted, slug
from shiftlab.reports.study.results import studies

PACK = Output("pack", ())
"""It takes no name beforehand, as a job is named by its content."""

CURVE_BITS, PREDICTION_BITS = 11, 22


def pack(runs: Sequence[Path], to: Path) -> None:
    """Add the runs' finished jobs to those in `to`."""
    folder, rows = claim(to, PACK, "--to"), claim(to, THEORY, "--to")
    if Folder(to, RUN, "--to").files:
        raise InputError(f"--to: {to} is a run folder; choose another")
    jobs = jobs_of_all(runs)
    with about("pack"):
        found = list(map(records.read, jobs))
        finished = [_shareable(record) for record in found if record.outcome]
        # Jobs that clash would leave a folder that no report can read.
        for study in studies([*map(records.read, records.jobs_of(to)), *finished]):
            _ = study.fits
    if not finished:
        raise InputError(f"no job in {', '.join(map(str, runs))} has reached its estimates")
    with folder.drafting(adding=True) as draft:
        (draft / "jobs").mkdir()
        for record in finished:
            content = records.packed(record)
            name = f"{slug(record.env)}-{record.config['seed']}-{sha256(content).hexdigest()[:8]}.zip"
            (draft / "jobs" / name).write_bytes(content)
    print(f"Packed {counted(len(finished), 'job')} into {to}")
    for record in found:
        if not record.outcome:
            print(f"Left out {record.label}, which {'failed' if record.error else 'has not finished'}")
    for theory in filter(Path.exists, (run / records.THEORY for run in runs)):
        if not (kept := to / records.THEORY).exists():
            rows.publish(theory.parent, [theory.name])
        elif kept.read_bytes() != theory.read_bytes():
            print(f"Left out {theory}, as {kept} holds another")


def _shareable(record: records.Record) -> records.Record:
    """With no trace of the working folder, and with short mantissas, which compress."""
    assert record.outcome
    fits = [
        replace(fit, curve=_cut(fit.curve, CURVE_BITS), predictions=_cut(fit.predictions, PREDICTION_BITS))
        for fit in record.outcome.fits
    ]
    here = json.dumps(f"{Path.cwd()}{os.sep}").removesuffix('"')
    config = json.loads(json.dumps({**record.config, "store": None, "out": None}).replace(here, '"'))
    return replace(record, config=config, outcome=replace(record.outcome, fits=fits))


def _cut(values: Array, bits: int) -> Array:
    """Still float64, whose range a diverging fit needs."""
    mantissas, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.trunc(np.ldexp(mantissas, bits)), exponents - bits))
