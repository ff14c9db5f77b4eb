"""Whether the mixed-in data that breaks the lead hurts the estimators that take no features, or helps."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from shiftlab.reports.render.layout import Cell, Row, Table
from shiftlab.reports.render.text import counted, number
from shiftlab.reports.study.claims import AGREEMENT, MIN_SEEDS, Evidence, NotRunError
from shiftlab.reports.study.findings import HARM
from shiftlab.reports.study.oracle import CELL, median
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
    """For each mixture that holds D*, the median of the seeds' RMSE on it over theirs on D* alone."""
    found, methods = [], [method for method in study.methods if method[0] == NO_FEATURES]
    mixed = [name for name in study.datasets if methods and name.startswith("target+")]
    for env, method, dataset in product(study.envs, dict.fromkeys([study.lead, *methods]), mixed):
        try:
            ratios = np.array([*Evidence(study, env).harm(method, [dataset]).values()])
        except NotRunError:
            continue
        if not len(ratios):
            continue
        shares = {"hurts": (ratios > HARM).mean(), "helps": (ratios < 1 / HARM).mean()}
        effect = next((name for name, share in shares.items() if share >= AGREEMENT), "unclear")
        found.append((env, *method, dataset, len(ratios), median(ratios), effect))
    return pd.DataFrame(found, columns=[*CELL, "seeds", "ratio", "effect"])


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
        alone = brief_cell(study.oracle[env, *method, "target"], study.seeds(env))
        labels = [task_title(env), method_title(tuple(method))]
        rows.append(Row(labels, [alone, *(cells.get(name, MISSING) for name in datasets)]))
    note = (
        "Each seed's RMSE with the data mixed in, over its RMSE on D* alone: the median across seeds. It "
        f"hurts if at least {AGREEMENT:.0%} of the seeds are over {HARM}×, and helps if as many are under "
        f"{1 / HARM}×. Any λ is the oracle's. An estimator that is poor on D* has little to lose."
    )
    header = ["Task", "Method", "RMSE on D*", *map(dataset_title, datasets)]
    yield Table("mixing", "What mixed-in data does to the error", note, header, rows, data)


def findings(study: Study, made: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    """From the data of the tables."""
    if "mixing" not in made:
        return
    data = made["mixing"].set_index(["env", "dataset"])
    ours, cases = data[data.features == NO_FEATURES], "in which data was mixed in"
    broken = data.index[(data.features != NO_FEATURES) & (data.effect == "hurts")]
    if ours.index.isin(broken).any():
        ours, cases = (
            ours[ours.index.isin(broken)],
            f"in which mixed-in data hurt {method_phrase(study.lead)}",
        )
    elif study.lead[0] != NO_FEATURES:
        yield f"No mixture clearly hurt {method_phrase(study.lead)}, so every mixture is counted."
    for estimator, own in ours.groupby("estimator", sort=False):
        hurt, helped, unclear = ((own.effect == name).sum() for name in STYLES)
        yield (
            f"Of {counted(len(own), 'case')} {cases}, it hurt {estimator} in "
            f"{hurt}, helped in {helped}, and had no clear effect in {unclear}. At the median it multiplied "
            f"the error by {number(median(own.ratio))}."
        )
    if data.seeds.min() < MIN_SEEDS:
        yield f"With only {counted(data.seeds.min(), 'seed')}, any of this may be chance."
