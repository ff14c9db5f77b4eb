"""What a sweep's front page says: what varied, what was fixed and what won."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from shiftlab.reports.render.layout import Cell, Row, Table
from shiftlab.reports.render.text import counted, listed, percent, ridge_text
from shiftlab.reports.study.claims import MIN_SEEDS
from shiftlab.reports.study.oracle import positions
from shiftlab.reports.study.ranking import ERROR, RULES, iqm, shared_cases
from shiftlab.reports.study.results import (
    METHOD,
    dataset_title,
    flat_settings,
    method_phrase,
    method_title,
    task_title,
)
from shiftlab.reports.sweep.grid import Grid, value_text
from shiftlab.reports.sweep.runs import Runs

PROMINENT = ("gamma", "samples")


def page_of(folder: str) -> str:
    return f"settings/{folder.removesuffix('/')}.html"


def varied(grid: Grid) -> str:
    return "; ".join(f"{key} = {grid.levels_text(key)}" for key in grid.values) + "."


def fixed_settings(runs: Runs) -> dict[str, str]:
    """Those with one value in all the jobs that have them."""
    values: dict[str, set[Any]] = {}
    for record in runs.jobs.values():
        for key, value in flat_settings(record).items():
            values.setdefault(key, set()).add(value)
    return {
        key: value_text(*seen)
        for key, seen in values.items()
        if len(seen) == 1 and key not in runs.grid.values
    }


def fixed(runs: Runs) -> str:
    grid, settings = runs.grid, fixed_settings(runs)
    parts = [listed(map(task_title, grid.errors.env.unique())), counted(grid.errors.seed.nunique(), "seed")]
    if not grid.over_mixtures:
        names = list(map(dataset_title, grid.compared.dataset.unique()))
        parts.append(f"the data {listed(names)}" if len(names) < 5 else f"{len(names)} mixtures")
    parts += [f"{key} = {settings[key]}" for key in PROMINENT if key in settings]
    if "ridge" not in grid.values and (ridges := sorted(runs.fits.ridge.dropna().unique(), reverse=True)):
        parts.append(f"λ {'among' if len(ridges) > 1 else '='} {listed(map(ridge_text, ridges))}")
    return "; ".join(parts) + "."


def headline(runs: Runs) -> str:
    ranked, keys = runs.ranking, listed(runs.grid.values, 4)
    if len(ranked) == 1 or not ranked.behind[1:].all():
        return f"A sweep over {keys}"
    return f"Across {keys}, {method_phrase(_method(ranked.iloc[0]))} had the lowest error"


def _method(line: Any) -> tuple[str, str]:
    return line["features"], line["estimator"]


def _rule(runs: Runs) -> str:
    """In format 1 a plug-in has no offline choice of λ."""
    return "offline" if runs.ranking.offline.notna().any() else "oracle"


def won(runs: Runs) -> str:
    ranked, errors, rule = runs.ranking, shared_cases(runs.grid.compared), _rule(runs)
    if not np.isfinite(ranked[rule][0]):
        return "No method: each diverged in over a quarter of the cases."
    if errors.empty or len(ranked) == 1:
        return ""
    names = [method_phrase(_method(line)) for _, line in ranked.iterrows()]
    first, second = map(percent, ranked[rule][:2])
    if errors.groupby("env").seed.nunique().min() < MIN_SEEDS:
        rest = f"Next was {names[1]} ({second}), and with under {MIN_SEEDS} seeds the order may be chance"
    elif close := [
        f"{names[row]} ({percent(ranked[rule][row])})" for row in ranked.index[~ranked.behind][1:]
    ]:
        rest = f"It was not clearly ahead of {listed(close)}"
    else:
        rest = f"It was clearly ahead of the next, {names[1]} ({second})"
    return f"{names[0]}, whose error over all settings was {first} of the value. {rest}."


def best_setting(runs: Runs) -> str:
    scores: Any = runs.grid.compared.groupby(["setting", *METHOD], sort=False)[_rule(runs)].agg(iqm)
    if not np.isfinite(scores.min()):
        return ""
    number, *method = scores.idxmin()
    setting = runs.studies[number - 1].setting
    where = listed(f"{key} = {value_text(setting[key])}" for key in runs.grid.values)
    return (
        f"{where} (setting {number}), where {method_phrase(tuple(method))} reached {percent(scores.min())}. "
        "True errors chose it, so it is an oracle's choice."
    )


def caveats(grid: Grid) -> Iterator[str]:
    for name, title in (("env", task_title), ("dataset", dataset_title)):
        if left := [each for each in grid.errors[name].unique() if each not in set(grid.compared[name])]:
            yield f"So that settings compare fairly, the summary leaves out {listed(map(title, left))}."
    repetitions = grid.compared.drop_duplicates(["setting", "env", "seed"])
    if repetitions.groupby(["env", "seed"]).size().min() < len(grid.studies):
        yield "The settings differ in their tasks or seeds, which may explain some of the other differences."


def table(runs: Runs) -> Table:
    errors, rows, data = runs.grid.errors, [], []
    offline, oracle, seeds = (errors[name].to_numpy() for name in (*RULES, "seed"))
    keys = zip(*(errors[name].tolist() for name in ("setting", "env", *METHOD)), strict=True)
    for (number, env, features, estimator), own in positions(keys).items():
        section = runs.sections[number - 1]
        setting = {key: section.study.setting[key] for key in runs.grid.values}
        shares = {"offline": iqm(offline[own]), "oracle": iqm(oracle[own]), "worst": offline[own].max()}
        counts = {"seeds": len(set(seeds[own])), "diverged": int(np.isinf(offline[own]).sum())}
        labels = [
            str(number),
            *map(value_text, setting.values()),
            task_title(env),
            method_title((features, estimator)),
        ]
        cells = [Cell(percent(share), order=share) for share in shares.values()]
        cells += [Cell(str(count), order=count) for count in counts.values()]
        rows.append(Row(labels, cells, link=page_of(section.folder)))
        data.append(
            {"setting": number, **setting, "env": env, "features": features, "estimator": estimator}
            | shares
            | counts
        )
    header = [
        "Setting",
        *runs.grid.values,
        "Task",
        "Method",
        "λ chosen offline",
        "Oracle's λ",
        "Worst",
        "Seeds",
        "Diverged",
    ]
    note = (
        f"{ERROR} The first two figures are its interquartile mean over mixtures and seeds. Worst is the "
        "largest of those errors at the λ chosen offline, and Diverged counts those that are infinite."
    )
    return Table("sweep", "Every setting, task and method", note, header, rows, pd.DataFrame(data))
