"""The page of `shiftlab inspect --out`."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from shiftlab.offline.transitions import Array
from shiftlab.reports.inspection.summary import Inspection
from shiftlab.reports.render.drawing import STYLE, Drawing, save_drawings
from shiftlab.reports.render.page import write_page
from shiftlab.reports.render.text import plain_label

WIDTH, COLOUR = 9.3, "#0072B2"
BINS, POINTS = 30, 5000
TRACED_ROWS, TRACED_EPISODES = 1000, 6


def write_inspection(inspection: Inspection, out: Path) -> None:
    (out / "tables").mkdir()
    (out / "inspection.json").write_text(json.dumps(inspection.as_dict(), indent=1), encoding="utf-8")
    inspection.ranges.write(out / "tables")
    with rc_context(STYLE):  # type: ignore[arg-type]
        drawn = save_drawings((draw(inspection) for draw in (_episodes, _trace, _spreads)), out / "figures")
    write_page("inspection.html", out / "index.html", inspection=inspection, drawn=drawn)


def _bins(values: Array) -> Array:
    """One for each whole number, if there are few."""
    low, high = (float(values.min()), float(values.max())) if len(values) else (0, 0)
    if high - low < BINS and not (values % 1).any():
        return np.arange(low - 0.5, high + 1)
    room = max(1e-9 * abs(low), 0.5 * (low == high))
    return np.linspace(low - room, high + room, BINS + 1)


def _chosen(inspection: Inspection, most: int) -> tuple[Sequence[tuple[str, Array]], str]:
    """The first observations, and then the last actions and the reward."""
    series = inspection.series
    if len(series) <= most:
        return series, ""
    return [*series[: most - 3], *series[-3:]], f" {most} of the {len(series):,} columns are shown."


def _episodes(inspection: Inspection) -> Drawing:
    figure = Figure(figsize=(WIDTH, 2.6), layout="constrained")
    lengths, returns, in_turn = figure.subplots(1, 3)
    for panel, name, values in (
        (lengths, "Length", inspection.lengths),
        (returns, "Return", inspection.returns),
    ):
        panel.hist(values, _bins(values), color=COLOUR)
        panel.set(xlabel=name, ylabel="Episodes")
    at = np.arange(0, len(inspection.returns), len(inspection.returns) // POINTS + 1)
    in_turn.plot(at, inspection.returns[at], ".", color=COLOUR, markersize=3)
    in_turn.set(xlabel="Episode", ylabel="Return")
    note = "A spike at the greatest length is usually a time limit, at which episodes should not terminate."
    return Drawing("episodes", "Episodes", note, figure)


def _trace(inspection: Inspection) -> Drawing:
    series, rest = _chosen(inspection, 7)
    rows = inspection.rows[:TRACED_ROWS]
    episodes = np.split(np.arange(len(rows)), np.flatnonzero(rows.starts)[1:])[:TRACED_EPISODES]
    figure = Figure(figsize=(WIDTH, 0.6 + 0.9 * len(series)), layout="constrained")
    for panel, (name, values) in zip(figure.subplots(len(series), sharex=True), series, strict=True):
        for at in episodes:
            panel.plot(at, values[at], ".-", color=COLOUR, linewidth=0.8, markersize=2)
            fell = at[rows.terminated[at]]
            panel.plot(fell, values[fell], "x", color="#D55E00")
            panel.axvline(at[0], color="#999999", linewidth=0.8)
        panel.set_title(plain_label(name[:80]), loc="left", fontsize=9)
    panel.set_xlabel("Transition")
    note = f"A grey line begins an episode, and a cross is a termination. Resets belong at the lines.{rest}"
    return Drawing("trace", "The first episodes", note, figure)


def _spreads(inspection: Inspection) -> Drawing:
    series, rest = _chosen(inspection, 16)
    lines = -(-len(series) // 4)
    figure = Figure(figsize=(WIDTH, 1.7 * lines), layout="constrained")
    for index, (name, values) in enumerate(series, start=1):
        panel = figure.add_subplot(lines, 4, index, title=plain_label(name[:24]))
        panel.stairs(*np.histogram(values, _bins(values)), fill=True, color=COLOUR)
    return Drawing("columns", "Columns", f"How many transitions have each value.{rest}", figure)
