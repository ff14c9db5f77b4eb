"""Which mixtures of equal size serve all of a task's policies, and not only its target."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from shiftlab.reports.render.layout import Cell, Row, Table
from shiftlab.reports.render.text import number, percent
from shiftlab.reports.study.results import Study, method_phrase, method_title, task_title

PEERS = ["env", "features", "estimator", "rows"]
"""Mixtures are compared where these agree."""
ERRORS = ["error", "worst_error", "oracle_error"]
DIAGNOSTICS = ["shift_constant", "coverage"]


def by_seed(study: Study) -> pd.DataFrame:
    """Each mixture's errors over the policies, as shares of the target's value, and its diagnostics."""
    fits = pd.DataFrame(
        {**row, "env": env, "seed": record.config["seed"], "scale": np.abs(outcome.true_values[0]).mean()}
        for env in study.envs
        for record, outcome in study.finished(env)
        for row in outcome.about.every_policy
    )
    if fits.empty:
        return fits
    keys = [*PEERS, "dataset", "seed", "policy"]
    fits = fits.reindex(columns=[*keys, "ridge", "selected", "start_rmse", "scale", *DIAGNOSTICS])
    fits = fits.assign(oracle_error=fits.start_rmse / fits.scale).sort_values("ridge")
    fits["error"] = fits.oracle_error.where(fits.selected, np.inf)
    # The diagnostics depend on λ, so all mixtures are read at the same one.
    middle = fits.groupby(keys).cumcount() == fits.groupby(keys).policy.transform("size") // 2
    fits[DIAGNOSTICS] = fits[DIAGNOSTICS].where(middle, axis=0)
    policies = fits.groupby(keys)[["error", "oracle_error", *DIAGNOSTICS]].min().groupby(keys[:-1])
    extremes = {"shift_constant": policies.shift_constant.max(), "coverage": policies.coverage.min()}
    return policies.mean().assign(worst_error=policies.error.max(), **extremes).reset_index()


def tables(study: Study) -> Iterator[Table]:
    if (seeds := by_seed(study)).empty:
        return
    seeds["lowest"] = np.isfinite(seeds.error) & (
        seeds.error == seeds.groupby([*PEERS, "seed"]).error.transform("min")
    )
    mixtures = seeds.groupby([*PEERS, "dataset"])
    data = (
        mixtures[[*ERRORS, *DIAGNOSTICS]].median().assign(lowest=mixtures.lowest.sum(), seeds=mixtures.size())
    )
    data = data.reset_index().sort_values([*PEERS, "error"])
    rows = [
        Row(
            [
                task_title(line["env"]),
                method_title((line["features"], line["estimator"])),
                f"{line['rows']:,}",
                line["dataset"],
            ],
            [
                *(Cell(percent(line[name])) for name in ERRORS),
                Cell(f"{line['lowest']} of {line['seeds']}"),
                *(Cell(number(line[name])) for name in DIAGNOSTICS),
            ],
        )
        for line in data.to_dict("records")
    ]
    header = ["Task", "Method", "Rows", "Mixture", "Error", "Worst policy", "At the oracle λ", "Lowest in"]
    note = (
        "The error is the RMSE at the start states, at the λ chosen offline, as a share of the target's "
        "value: the mean over the target and its weaker policies. The shift constant and coverage are the "
        "worst among those policies, at the middle λ. Each is the median across seeds; “lowest in” counts "
        "the seeds in which no mixture of that size had a lower error."
    )
    yield Table(
        "sources", "Error over every policy", note, [*header, "Shift constant", "Coverage"], rows, data
    )


def findings(made: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    groups: Any = made["sources"].groupby(PEERS) if "sources" in made else ()
    for (env, features, estimator, rows), peers in groups:
        best = ", then ".join(f"{each.dataset} ({percent(each.error)})" for each in peers[:3].itertuples())
        yield (
            f"{task_title(env)}, {rows:,} rows, {method_phrase((features, estimator))}: the lowest error "
            f"came from {best}."
        )
