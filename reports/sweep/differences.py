"""What differs between runs: in what they were asked, and in what they found."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shiftlab.reports.records import Record
from shiftlab.reports.render.layout import Cell, Row, Table
from shiftlab.reports.render.text import listed, number
from shiftlab.reports.study.findings import HARM
from shiftlab.reports.study.oracle import median, ratio
from shiftlab.reports.study.results import KEYS, METHOD, flat_settings, method_title
from shiftlab.reports.sweep.grid import in_order, value_text

ROUNDING = 1e-6

type ByRun = Mapping[str, Sequence[Record]]


def tables(runs: ByRun) -> Iterator[Table]:
    if len(runs) > 1:
        yield _asked(runs)
        if len(data := _changes(runs)):
            yield _found(data, next(iter(runs)))


def _facts(record: Record) -> Iterator[tuple[str, Any]]:
    config = record.config
    yield from {"profile": config["profile"], "env": record.env, "seed": config["seed"]}.items()
    yield from ((key, each) for key in ("features", "estimators", "ridge") for each in config[key])
    yield from flat_settings(record).items()
    yield from ((f"version of {name}", version) for name, version in record.versions.items())
    if record.outcome and record.outcome.about.target:
        yield f"target of {record.label}", record.outcome.about.target[:8]


def _asked(runs: ByRun) -> Table:
    values: dict[str, dict[str, list[Any]]] = {}
    for run, jobs in runs.items():
        for job in jobs:
            for key, value in _facts(job):
                values.setdefault(key, {}).setdefault(run, []).append(value)
    # A key that one run alone has belongs to its own task or method, which has a row already.
    differing = {
        key: [listed(map(value_text, in_order(seen[run]))) if run in seen else "–" for run in runs]
        for key, seen in values.items()
        if len({frozenset(each) for each in seen.values()}) > 1
    }
    rows = [Row([key], [Cell(text, style="text") for text in texts]) for key, texts in differing.items()]
    rows = rows or [Row(["none"], [Cell("–")] * len(runs))]
    data = pd.DataFrame(
        [[key, *texts] for key, texts in differing.items()], columns=["setting that differs", *runs]
    )
    note = "Every other setting, package version and target is the same."
    return Table("differences", "How the runs were set up", note, ["What differs", *runs], rows, data)


def _changes(runs: ByRun) -> pd.DataFrame:
    """Each run's fits paired with the first's, by whatever the two have in common."""
    fits = {
        run: pd.DataFrame(
            {**settings, **fit.row, "env": job.env, "seed": job.config["seed"]}
            # A share, as the values themselves differ with γ or the target.
            | {"error": float(ratio(fit.row["rmse"], job.outcome.size, 0))}
            for job in jobs
            if job.outcome
            for settings in [{f"={key}": str(value) for key, value in flat_settings(job).items()}]
            for fit in job.outcome.fits
        )
        for run, jobs in runs.items()
    }
    (_, first), *others = fits.items()
    found = []
    for run, other in others:
        if first.empty or other.empty:
            continue
        both = [
            each[each.env.isin(first.env) & each.env.isin(other.env)].astype({"ridge": float})
            for each in (first, other)
        ]
        swept = [
            key
            for key in first.columns.intersection(other.columns)
            if key.startswith("=") and any((each.groupby("env")[key].nunique() > 1).any() for each in both)
        ]
        keys = [*KEYS, *(key for key in swept if first[key].isin(other[key]).any())]
        before, after = (
            each[[*keys, "error"]].drop_duplicates().drop_duplicates(keys, keep=False) for each in both
        )
        groups: Any = before.merge(after, on=keys).groupby(METHOD, sort=False)
        for method, pairs in groups:
            ratios = ratio(pairs.error_y, pairs.error_x)
            counts = (np.abs(ratios - 1) <= ROUNDING).sum(), (ratios < 1 / HARM).sum(), (ratios > HARM).sum()
            found.append((run, *method, len(pairs), *counts, median(ratios)))
    return pd.DataFrame(found, columns=["run", *METHOD, "fits", "same", "lower", "higher", "median_ratio"])


def _found(data: pd.DataFrame, first: str) -> Table:
    rows = [
        Row(
            [run, method_title((features, estimator))],
            [*(Cell(f"{each:,}") for each in counts), Cell(f"{number(times)}×")],
        )
        for run, features, estimator, *counts, times in data.itertuples(index=False)
    ]
    header = ["Run", "Method", "Fits in both", "Same", "Clearly lower", "Clearly higher", "Median ratio"]
    note = (
        "Error is RMSE as a share of the value. Fits are paired by task, seed, mixture, λ and any key swept "
        f"in both. Clearly means by over {HARM}×."
    )
    return Table("changes", f"Error beside that of {first}", note, header, rows, data)
