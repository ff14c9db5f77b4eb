"""The page of `shiftlab evaluate --out`."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from shiftlab.offline.transitions import Array, Transitions
from shiftlab.reports.evaluation.result import Evaluation, PolicyResult, linear_sweep
from shiftlab.reports.render.chart import Axis, Chart, Label, Line, Mark, Panel, bars, dots
from shiftlab.reports.render.drawing import COLOURS, DASHED, Pen
from shiftlab.reports.render.page import write_page
from shiftlab.reports.render.text import ridge_text

MODEL: Pen = {"color": COLOURS[0], "marker": "o"}
LOGGED: Pen = {"color": COLOURS[1]}
TRUE: Pen = {"color": COLOURS[3], "marker": "D"}
LINEAR: Pen = {"color": COLOURS[4], "marker": "s"}
PATH: Pen = {"color": COLOURS[0], "linestyle": DASHED, "linewidth": 1}
EPISODES, COORDINATES, STEPS, DRAWN_POLICIES = 6, 3, 200, 12


def write_evaluation(evaluation: Evaluation, rows: Transitions, out: Path) -> None:
    for folder in ("tables", "figures"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    (out / "evaluation.json").write_text(json.dumps(evaluation.as_dict(), indent=1), encoding="utf-8")
    for table in filter(None, (evaluation.table, evaluation.diagnostics)):
        table.write(out / "tables")
    traced = [each for each in evaluation.ranked if each.trace]
    swept = [each for each in evaluation.ranked if linear_sweep(each)]
    charts = {
        "ranking": [_ranking(evaluation.ranked)],
        "rollouts": [_rollouts(place, each, rows) for place, each in enumerate(traced[:DRAWN_POLICIES], 1)],
        "coverage": [_coverage(traced)] if traced else [],
        "sweep": [_sweep(swept)] if swept else [],
    }
    for each in charts.values():
        for chart in each:
            chart.write(out / "figures")
    write_page("evaluation.html", out / "index.html", evaluation=evaluation, charts=charts)


def _around(label: str, values: Sequence[float] | Array) -> Axis:
    shown = np.asarray(values, float)
    low, high = (shown.min(), shown.max()) if len(shown := shown[np.isfinite(shown)]) else (0, 0)
    room = (high - low) / 20 or abs(low) / 20 or 1
    return Axis.between(label, low - room, high + room)


def _ranking(ranked: Sequence[PolicyResult]) -> Chart:
    spans = np.array([(each.interval or (np.nan,) * 2) for each in ranked], float).T
    values = np.array([each.value for each in ranked], float)
    truths = np.array([each.truth and each.truth.value for each in ranked], float)
    axis, places = _around("Value", [*spans.ravel(), *truths]), -np.arange(len(ranked))
    pen, given = LINEAR if ranked[0].features else MODEL, np.isfinite(values)
    marks: list[Mark] = [*bars(places[given], np.stack([spans[0], values, spans[1]])[:, given], axis, pen)]
    marks += [Label(place + 0.6, each.policy[-60:]) for place, each in zip(places, ranked, strict=True)]
    legend = {"estimate and 95% interval": pen}
    if ranked[0].truth:
        marks.append(Line(truths, places, legend.setdefault("true value at fresh starts", dots(TRUE))))
    panel = Panel("", axis, Axis("", 0.6 - len(ranked), 0.7, {}), marks)
    note = "Two intervals may overlap while the policies' paired difference still tells them apart."
    return Chart("ranking", "The ranking", note, legend, [panel], 1, 30 + 36 * len(ranked))


def _rollouts(place: int, result: PolicyResult, rows: Transitions) -> Chart:
    assert result.trace
    firsts = np.flatnonzero(rows.starts)
    ends, chosen = (
        np.append(firsts[1:], len(rows)),
        np.unique(np.linspace(0, len(firsts) - 1, EPISODES, dtype=int)),
    )
    logged = [rows.observations[firsts[each] : ends[each]][:STEPS] for each in chosen]
    paths = [each[:STEPS] for each in result.trace.paths]
    seen, played = np.concatenate(logged), np.concatenate(paths)
    apart = np.abs(played.mean(axis=0) - seen.mean(axis=0)) / (seen.std(axis=0) + 1e-12)

    def panels() -> Iterator[Panel]:
        for column in np.sort(np.argsort(-apart)[:COORDINATES]):
            marks = [
                Line(np.arange(len(each)), each[:, column], pen)
                for some, pen in ((logged, LOGGED), (paths, PATH))
                for each in some
            ]
            steps = Axis.between("Step", 0, max(map(len, logged + paths)))
            yield Panel(
                f"Observation {column}", steps, _around("", [*seen[:, column], *played[:, column]]), marks
            )

    note = "The observations in which the two differ most."
    legend = {"logged episodes": LOGGED, "the policy in the model": PATH}
    return Chart(f"policy_{place}", result.policy, note, legend, list(panels()), height=130)


def _coverage(traced: Sequence[PolicyResult]) -> Chart:
    panels = []
    for result in traced:
        assert result.trace
        steps = np.unique(np.linspace(0, len(result.trace.covered) - 1, 100, dtype=int))
        axes = Axis.between("Step", 0, steps[-1] + 1), Axis.between("Covered", 0, 1.05)
        panels.append(Panel(result.policy[-40:], *axes, [Line(steps, result.trace.covered[steps], PATH)]))
    note = "The share of a policy's episodes that the logs still vouch for. What is lost widens the interval."
    return Chart("coverage", "Coverage by step", note, {"the policy in the model": PATH}, panels, height=110)


def _sweep(swept: Sequence[PolicyResult]) -> Chart:
    panels = []
    for result in swept:
        fits = linear_sweep(result)
        values = np.array([fit.values.mean() if fit.status == "ok" else np.nan for fit in fits])
        chosen = np.flatnonzero([fit.selected and fit.status == "ok" for fit in fits])
        ticks = {float(place): ridge_text(fit.ridge or 0) for place, fit in enumerate(fits)}
        usable = np.flatnonzero(np.isfinite(values))
        marks = [Line(usable, values[usable], dots(LINEAR)), Line(chosen, values[chosen], dots(TRUE))]
        panels.append(
            Panel(
                result.policy[-40:], Axis("λ", -0.5, len(fits) - 0.5, ticks), _around("Value", values), marks
            )
        )
    legend = {"a usable fit": dots(LINEAR), "chosen offline": dots(TRUE)}
    return Chart(
        "sweep", "The linear estimator at each λ", "A gap is a fit that cannot be used.", legend, panels
    )
