"""The page of `shiftlab evaluate --out`."""

import json
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from shiftlab.reports.evaluation.result import Evaluation, PolicyResult
from shiftlab.reports.render.drawing import STYLE, Drawing, ordered_pens, save_drawings
from shiftlab.reports.render.page import write_page
from shiftlab.reports.render.text import ridge_text


def write_evaluation(evaluation: Evaluation, out: Path) -> None:
    (out / "tables").mkdir(parents=True, exist_ok=True)
    (out / "evaluation.json").write_text(json.dumps(evaluation.as_dict(), indent=1), encoding="utf-8")
    for table in (evaluation.table, evaluation.diagnostics):
        table.write(out / "tables")
    with rc_context(STYLE):  # type: ignore[arg-type]
        drawings = (_drawing(index, result) for index, result in enumerate(evaluation.policies))
        drawn = save_drawings(drawings, out / "figures")
    write_page("evaluation.html", out / "index.html", evaluation=evaluation, drawn=drawn)


def _drawing(index: int, result: PolicyResult) -> Drawing:
    sweep, truth = result.estimate.sweep, result.truth
    figure = Figure(figsize=(9.3, 3.1), layout="constrained")
    by_ridge, by_round = figure.subplots(1, 2, sharey=True)
    sane = [0, *(each.value for each in sweep if each.status == "ok"), *([truth.value] if truth else [])]
    room = 0.25 * (max(sane) - min(sane)) or 1
    low, high = min(sane) - room, max(sane) + room
    pens = ordered_pens([each.ridge for each in sweep])
    for x, each in enumerate(sweep):
        pen = pens[each.ridge]
        marker = (
            "^" if each.value > high else "v" if each.value < low else "o" if each.status == "ok" else "x"
        )
        by_ridge.plot(x, np.clip(each.value, low, high), marker, color=pen["color"], clip_on=False)
        if each is result.estimate.chosen:
            by_ridge.plot(x, each.value, "o", markersize=13, markerfacecolor="none", color="black")
        curve = np.clip(each.curve, low - 100 * room, high + 100 * room)
        by_round.plot(np.arange(1, len(curve) + 1), curve, label=f"λ = {ridge_text(each.ridge)}", **pen)
    if truth:
        for panel in (by_ridge, by_round):
            panel.axhline(truth.value, color="#D55E00", linewidth=1, label="true value", zorder=1)
    labels = [f"{ridge_text(each.ridge)}\n{each.status.replace('_', ' ')}" for each in sweep]
    by_ridge.set_xticks(range(len(sweep)), labels, fontsize=7.5)
    by_ridge.set(
        title="The fixed point at each λ", xlabel="λ", ylabel="Value at the start states", ylim=(low, high)
    )
    by_round.set(title="FQI by round, on the weighted rows", xlabel="Round")
    by_round.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    note = (
        "The ring marks the value given, if any. A cross is a fit that cannot be used, "
        "and a triangle is off the plot."
    )
    return Drawing(f"policy_{index + 1}", result.policy, note, figure)
