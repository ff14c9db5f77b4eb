"""What a job returns to a sweeper that searches, and what that search found."""

from pathlib import Path

import numpy as np
import yaml

from shiftlab.pipeline.config.settings import TRUE_ERRORS
from shiftlab.pipeline.folders import drafted
from shiftlab.reports.records import Record

FOUND = "optimization_results.yaml"


class FailedJobError(RuntimeError):
    """The sweeper raises it once too many have failed."""


def returned(record: Record) -> float | Exception | None:
    """The objective's mean over the job's methods and mixtures. Infinite if one has no usable λ."""
    if not (objective := record.config.get("objective")):
        return None
    if not record.outcome:
        return FailedJobError(record.error)
    values: dict[tuple[str, ...], float] = {}
    for row in (fit.row for fit in record.outcome.fits):
        key = row["features"], row["dataset"], row["estimator"]
        values[key] = row[objective] if row["selected"] else values.get(key, np.inf)
    return float(np.nan_to_num(np.mean(list(values.values())), nan=np.inf, posinf=np.inf))


def described(objective: str) -> str:
    kind = "true error, so the choice is an oracle's" if objective in TRUE_ERRORS else "no true value"
    return f"the mean {objective} at the offline λ, which uses {kind}"


def annotate(out: Path, objective: str) -> str:
    """Add the objective to the sweeper's file, and give its finding as a line."""
    found = yaml.safe_load((out / FOUND).read_bytes())
    with drafted(out / FOUND) as draft:
        found |= {"objective": objective, "oracle": objective in TRUE_ERRORS}
        draft.write_text(yaml.safe_dump(found, sort_keys=False), encoding="utf-8")
    if "best_params" not in found:
        return f"The search's result is in {out / FOUND}. Its objective was {described(objective)}."
    if np.isinf(found["best_value"]):
        return "The search found no best trial: in each, some method diverged at every λ."
    best = " ".join(f"{key.lstrip('+')}={value}" for key, value in found["best_params"].items())
    return f"Best trial: {best}, at {found['best_value']:.4g}. That is {described(objective)}."
