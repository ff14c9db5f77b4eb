"""Feature map × mixture × task, beside each map's floor."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from shiftlab.reports.render.chart import Chart
from shiftlab.reports.render.layout import Cell, Row, Table
from shiftlab.reports.render.text import number
from shiftlab.reports.study.figures import DOTS, dot_chart
from shiftlab.reports.study.oracle import median
from shiftlab.reports.study.results import Study, dataset_title, estimator_title, task_title
from shiftlab.reports.study.tables import DAGGER, MISSING, brief_cell

SHOWN = {"spectral_radius": "radius", "shift_constant": "shift", "risk": "risk"}
KEPT = [*SHOWN, "min_singular_value", "coverage", "effective_rank", "ridge_loss", "bellman_residual"]


def floors(study: Study) -> dict[tuple[str, str], float]:
    """By task and feature map, as means across seeds."""
    found: dict[tuple[str, str], list[float]] = {}
    for env in study.envs:
        for _, outcome in study.finished(env):
            for features, floor in outcome.about.floors.items():
                found.setdefault((env, features), []).append(floor)
    return {key: float(np.mean(seeds)) for key, seeds in found.items()}


def tables(study: Study) -> Iterator[Table]:
    estimator, lows, rows, data = study.lead[1], floors(study), [], []
    if not lows:
        return
    diagnostics = study.fits.reindex(columns=KEPT).to_numpy(float).T
    for (env, features), floor in lows.items():
        cells = [Cell(number(floor))]
        for dataset in study.datasets:
            if (summary := study.oracle.get((env, features, estimator, dataset))) is None:
                cells.append(MISSING)
                continue
            middle = dict(zip(KEPT, map(median, diagnostics[:, summary.rows]), strict=True))
            shown = [
                f"{word} {number(middle[name])}" for name, word in SHOWN.items() if not np.isnan(middle[name])
            ]
            cells.append(replace(brief_cell(summary, study.seeds(env)), detail=", ".join(shown)))
            key = {"env": env, "features": features, "dataset": dataset, "oracle_ridge": summary.ridge}
            data.append(key | {"floor": floor, "rmse_mean": summary.rmse_mean} | middle)
        rows.append(Row([task_title(env), features], cells))
    title = f"Each feature map's floor, and {estimator_title(estimator)}'s mean RMSE at the oracle λ"
    note = f"Diagnostics are medians across seeds; the CSV has all of them. {DAGGER}"
    header = ["Task", "Features", "Floor", *map(dataset_title, study.datasets)]
    yield Table("representations", title, note, header, rows, pd.DataFrame(data))


def figure(study: Study) -> Iterator[Chart]:
    if lows := floors(study):
        methods = [method for method in study.methods if method[1] == study.lead[1]]
        title = "Each feature map's error beside its floor"
        yield dot_chart(study, methods, lows, "representations", title, f"Grey lines are the floors. {DOTS}")
