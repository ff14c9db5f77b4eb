"""Whether the mixed-in data that breaks the lead hurts the estimators that take no features, or helps."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from shiftlab.reports.render.layout import Cell, Row, Table
from shiftlab.reports.render.text import counted, number, percent
from shiftlab.reports.study.claims import AGREEMENT, MIN_SEEDS, Evidence, NotRunError
from shiftlab.reports.study.findings import HARM
from shiftlab.reports.study.oracle import CELL, median, ratio
from shiftlab.reports.study.results import (
    NO_FEATURES,
    Study,
    dataset_title,
    method_phrase,
    method_title,
    task_title,
)
from shiftlab.reports.study.tables import MISSING, brief_cell

STYLES = {"hurts": "failure", "helps": "told-apart", "unclear": ""}


def effects(study: Study) -> pd.DataFrame:
    """For each mixture, the seeds' RMSE on it over theirs on its first source alone. Figures are medians."""
    found, methods = [], [method for method in study.methods if method[0] == NO_FEATURES]
    mixed = [name for name in study.datasets if methods and "+" in name]
    for env, method, dataset in product(study.envs, dict.fromkeys([study.lead, *methods]), mixed):
        task = Evidence(study, env)
        try:
            alone, errors = (
                task.by_seed("rmse", method, name) for name in (dataset.partition("+")[0], dataset)
            )
        except NotRunError:
            continue
        if not len(
            ratios := np.array([ratio(errors[seed], alone[seed]) for seed in errors if seed in alone])
        ):
            continue
        shares = {"hurts": (ratios > HARM).mean(), "helps": (ratios < 1 / HARM).mean()}
        effect = next((name for name, share in shares.items() if share >= AGREEMENT), "unclear")
        rows = study.oracle[env, *method, dataset].rows
        error = median(ratio(study.column("rmse")[rows], study.sizes[rows], 0))
        found.append((env, *method, dataset, len(ratios), median(ratios), effect, error))
    return pd.DataFrame(found, columns=[*CELL, "seeds", "ratio", "effect", "error"])


def tables(study: Study) -> Iterator[Table]:
    if (data := effects(study)).empty:
        return
    rows, datasets = [], list(data.dataset.unique())
    groups: Any = data.groupby(CELL[:3], sort=False)
    for (env, *method), group in groups:
        cells = {
            each.dataset: Cell(each.effect, f"{number(each.ratio)}×", STYLES[each.effect])
            for each in group.itertuples()
        }
        summary = study.oracle.get((env, *method, "target"))
        alone = brief_cell(summary, study.seeds(env)) if summary else MISSING
        labels = [task_title(env), method_title(tuple(method))]
        rows.append(Row(labels, [alone, *(cells.get(name, MISSING) for name in datasets)]))
    note = (
        "Each seed's RMSE with the data mixed in, over its RMSE on D* (or on the noisy data) alone: the "
        "median across seeds. It "
        f"hurts if at least {AGREEMENT:.0%} of the seeds are over {HARM}×, and helps if as many are under "
        f"{1 / HARM}×. Any λ is the oracle's. An estimator that is poor on D* has little to lose."
    )
    header = ["Task", "Method", "RMSE on D*", *map(dataset_title, datasets)]
    yield Table("mixing", "What mixed-in data does to the error", note, header, rows, data)


def findings(study: Study, made: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    """From the data of the tables."""
    if "mixing" not in made:
        return
    data, lead = made["mixing"].set_index(["env", "dataset"]), method_phrase(study.lead)
    ours, theirs = data[data.features == NO_FEATURES], data[data.features != NO_FEATURES]
    broken, cases = ours.index.isin(theirs.index[theirs.effect == "hurts"]), "in which data was mixed in"
    if broken.any():
        ours, cases = ours[broken], f"in which mixed-in data hurt {lead}"
    elif len(theirs):
        yield f"No mixture clearly hurt {lead}, so every mixture is counted."
    for estimator, own in ours.groupby("estimator", sort=False):
        hurt, helped, unclear = ((own.effect == name).sum() for name in STYLES)
        beside = theirs.error[theirs.index.isin(own.index)]
        yield (
            f"Of {counted(len(own), 'case')} {cases}, it hurt {estimator} in {hurt}, helped in {helped}, and "
            f"had no clear effect in {unclear}. At the median it multiplied the error by "
            f"{number(median(own.ratio))}, and left it at {percent(median(own.error))} of the value"
            + (f", against {percent(median(beside))} for {lead}." if len(beside) else ".")
        )
    if data.seeds.min() < MIN_SEEDS:
        yield f"With only {counted(data.seeds.min(), 'seed')}, any of this may be chance."
