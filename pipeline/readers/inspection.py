"""`shiftlab inspect`."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from shiftlab.pipeline.folders import INSPECTION, claim
from shiftlab.pipeline.readers.columns import ReadOptions
from shiftlab.pipeline.readers.logs import Source, read_log, source_name
from shiftlab.reports.inspection.summary import Inspection


def inspect(data: Source, *, out: str | os.PathLike[str] | None = None, **reading: Any) -> Inspection:
    """A log as `evaluate` would read it, given the same keywords. With `out`, also a page with plots."""
    folder = None if out is None else claim(Path(out), INSPECTION, "--out")
    log = read_log(data, ReadOptions(**reading))
    episodes = np.cumsum(log.ages == 0) - 1
    inspection = Inspection(
        source_name(data),
        log.names,
        log.transitions,
        lengths=np.bincount(episodes),
        returns=np.bincount(episodes, log.rewards),
        cut_short=log.cut_short,
        dropped=log.dropped,
        notes=log.notes,
        checks=log.checks,
    )
    if folder:
        # Matplotlib takes longer to import than most logs take to read.
        from shiftlab.reports.inspection.page import write_inspection

        with folder.drafting() as draft:
            write_inspection(inspection, draft)
    return inspection
