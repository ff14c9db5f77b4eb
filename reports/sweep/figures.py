"""Error against the swept keys, with every method on the same axes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlab.reports.render.chart import Axis, Chart, Mark, Panel, curve, distinct
from shiftlab.reports.render.drawing import DOTTED, Pen
from shiftlab.reports.render.text import listed, slug, tick_text
from shiftlab.reports.study.oracle import median, positions
from shiftlab.reports.study.ranking import ERROR, RULES, iqm
from shiftlab.reports.study.results import METHOD, dataset_title, method_title, task_title
from shiftlab.reports.sweep.grid import FEW_VALUES, Grid, is_number, value_text

ORACLE_PEN = {"linestyle": DOTTED, "marker": "", "linewidth": 1.2}
RULE_PENS: dict[str, Pen] = {
    "λ chosen offline": {"color": "#555555"},
    "oracle's λ": {"color": "#555555", **ORACLE_PEN},
}
PARTS = {"env": ("task", task_title), "dataset": ("mixture", dataset_title)}
MOST_PANELS, TICK_CHARACTERS = 12, 40

type Lines = dict[Any, tuple[NDArray[Any], NDArray[Any]]]
"""For each method its places along the key, and at each (lowest seed, offline, highest seed, oracle)."""


def charts(grid: Grid) -> list[Chart]:
    """The figure of the first screen, any other view of two keys, then one by task and one by mixture."""
    first, *others = grid.keys
    if not others:
        main = [against(grid, first)]
    elif len(others) == 1 and len(grid.levels(others[0])) <= FEW_VALUES:
        main = [against(grid, first, others[0])]
        if len(grid.levels(first)) <= FEW_VALUES:
            main.append(against(grid, others[0], first))
    else:
        main = [effects(grid)]
    parts = {
        "env": grid.compared.env.nunique(),
        "dataset": grid.errors.dataset.nunique() * (not grid.over_mixtures),
    }
    return distinct(
        [*main, *(against(grid, first, by) for by, count in parts.items() if 1 < count <= MOST_PANELS)]
    )


def against(grid: Grid, key: str, by: str | None = None) -> Chart:
    errors = grid.errors if by == "dataset" else grid.compared
    axis, places, key_note = _key_axis(grid, key)
    if by in PARTS:
        word, titled = PARTS[by]
        parts = {titled(str(name)): part for name, part in errors.groupby(by, sort=False)}
    elif by:
        word, where = f"value of {by}", positions(study.setting[by] for study in grid.studies)
        parts = {
            f"{by} = {value_text(value)}": errors[(errors.setting - 1).isin(where[value])]
            for value in grid.levels(by)
        }
    else:
        word, parts = "", {"": errors}
    pooled = _pooled(errors, by)
    rest = [other for other, along in grid.keys.items() if not {key, by} & {other, *along}]
    pooled += [f"value of {other} ({grid.levels_text(other)})" for other in rest]
    name = f"sweep_{key}" + f"_by_{word}" * (by in PARTS)
    title = f"Error against {key}" + f", for each {word}" * bool(by)
    panels = [(label, axis, _lines(part, places[part.setting - 1])) for label, part in parts.items()]
    return _chart(grid, slug(name), title, pooled, key_note, panels)


def against_random_data(grid: Grid) -> Iterator[Chart]:
    """The question of a run with one setting, if it has enough mixtures to draw a curve."""
    shares = {"target": 0.0} | grid.studies[0].random_shares
    errors = grid.errors[grid.errors.dataset.isin(shares)]
    if errors.dataset.nunique() > 2:
        ticks: dict[float, str] = dict(enumerate(map(tick_text, shares.values())))
        axis = Axis("Random rows for each row of D*", -0.4, len(shares) - 0.6, ticks)
        panels = [
            (task_title(str(env)), axis, _lines(part, part.dataset.map(list(shares).index).to_numpy()))
            for env, part in errors.groupby("env")
        ]
        yield _chart(grid, "random_share", "Error against the amount of random data", [], "", panels)


def effects(grid: Grid) -> Chart:
    axes = [_key_axis(grid, key) for key in grid.keys]
    panels = [
        ("", axis, _lines(grid.compared, places[grid.compared.setting - 1])) for axis, places, _ in axes
    ]
    note = "".join(note for *_, note in axes)
    return _chart(
        grid,
        "sweep_effects",
        "Each key's effect on the error",
        [*_pooled(grid.compared), "other key"],
        note,
        panels,
    )


def _pooled(errors: pd.DataFrame, by: str | None = None) -> list[str]:
    most = errors.groupby("setting")[list(PARTS)].nunique().max()
    return [word for name, (word, _) in PARTS.items() if name != by and most[name] > 1]


def _chart(
    grid: Grid, name: str, title: str, pooled: list[str], note: str, parts: Sequence[tuple[str, Axis, Lines]]
) -> Chart:
    shown = [100 * np.minimum(span, 1e300) for *_, lines in parts for _, span in lines.values()]
    errors = Axis.of_errors("Error, % of the value", shown, 100)
    panels = [
        Panel(label, axis, errors, list(_marks(grid, lines, axis, errors))) for label, axis, lines in parts
    ]
    note = (
        f"{ERROR} Lines are its interquartile mean over every {listed([*pooled, 'seed'])}. Bands run from "
        f"the best seed to the worst, at the λ chosen offline. Methods are nudged apart sideways, and ▲ is "
        f"above the plot.{note}"
    )
    legend = {method_title(method): pen for method, pen in grid.pens.items()} | RULE_PENS
    columns = 3 if len(panels) in (5, 6, 9) else 4
    return Chart(name, title, note, legend, panels, columns, 240 if len(panels) <= columns else 150)


def _marks(grid: Grid, lines: Lines, across: Axis, errors: Axis) -> Iterator[Mark]:
    # Methods often agree, as FQI and LSTD do, and one would hide the other.
    step = min(0.02, 0.08 / len(grid.pens))
    nudges = {method: (index - (len(grid.pens) - 1) / 2) * step for index, method in enumerate(grid.pens)}
    for method, (places, span) in lines.items():
        x = across.at(across.share(places) + nudges[method])
        span, pen = 100 * np.minimum(span, 1e300), grid.pens[method]
        # A line of one point shows nothing without a marker.
        alone = {"marker": pen["marker"], "alpha": 0.4} if len(x) == 1 else {}
        yield from curve(x, span[[3, 3, 3]], errors, {**pen, **ORACLE_PEN, **alone})
        if (made := ~np.isnan(span).any(axis=0)).any():
            yield from curve(x[made], span[:3, made], errors, pen)


def _lines(errors: pd.DataFrame, places: NDArray[Any]) -> Lines:
    offline, oracle, seeds = (errors[name].to_numpy() for name in (*RULES, "seed"))
    keys = zip(*(errors[name].tolist() for name in METHOD), places, strict=True)
    found: dict[Any, dict[float, list[float]]] = {}
    for (*method, x), rows in positions(keys).items():
        own, middle = offline[rows], iqm(offline[rows])
        each = [middle, *(iqm(own[seed]) for seed in positions(seeds[rows]).values())]
        found.setdefault(tuple(method), {})[x] = [min(each), middle, max(each), iqm(oracle[rows])]
    return {
        method: (np.array(sorted(points)), np.transpose([points[x] for x in sorted(points)]))
        for method, points in found.items()
    }


def _key_axis(grid: Grid, key: str) -> tuple[Axis, NDArray[Any], str]:
    """With each setting's place along it, and what the caption must add."""
    values, levels, note = [study.setting[key] for study in grid.studies], grid.levels(key), ""
    if along := grid.keys.get(key):
        note += f" With {key} changed {listed(along)}."
    numeric = all(map(is_number, levels))
    if numeric and len(levels) > 1:
        log = levels[0] > 0 and levels[-1] >= 4 * levels[0]
        room = (levels[-1] / levels[0]) ** 0.07 if log else (levels[-1] - levels[0]) * 0.07
        ends = (levels[0] / room, levels[-1] * room) if log else (levels[0] - room, levels[-1] + room)
        axis = Axis.between(key, *ends, log)
        if len(levels) > FEW_VALUES:
            # A search seldom tries a value twice, so single points would mostly show the other keys.
            if len(grid.keys) > 1 and 2 * len(levels) > len(values):
                groups = np.array_split(levels, min(FEW_VALUES, len(levels) // 3))
                middles = {value: median(group) for group in groups for value in group}
                values = [middles[value] for value in values]
                note += f" The values of {key} are gathered into {len(groups)} groups."
            return axis, np.array(values, float), note
        if np.diff(axis.share(levels)).min() > 0.15:
            return (
                replace(axis, ticks={each: tick_text(each) for each in levels}),
                np.array(values, float),
                note,
            )
    labels = list(map(tick_text if numeric else value_text, levels))
    if len(labels) * max(map(len, labels)) > TICK_CHARACTERS or len(set(labels)) < len(labels):
        note += (
            f" Along {key}: {'; '.join(f'{n} is {value_text(each)}' for n, each in enumerate(levels, 1))}."
        )
        labels = [str(number) for number in range(1, len(levels) + 1)]
    ticks: dict[float, str] = dict(list(enumerate(labels))[:: 1 + len(labels) // 13])
    return Axis(key, -0.4, len(levels) - 0.6, ticks), np.array([*map(levels.index, values)], float), note
