"""What a theorem predicts beside what was measured, and its page."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from shiftlab.reports.render.chart import Axis, Chart, Line, Panel, dots
from shiftlab.reports.render.drawing import COLOURS, DASHED, MARKERS, Pen
from shiftlab.reports.render.layout import Cell, Row, Table
from shiftlab.reports.render.page import write_page
from shiftlab.reports.render.text import number

PREDICTED = {"color": "#777777", "linestyle": DASHED, "linewidth": 1}


class Point(NamedTuple):
    series: str
    x: float
    measured: float
    predicted: float = math.nan


class Check(NamedTuple):
    claim: str
    measured: float
    least: float = -math.inf
    most: float = math.inf

    @property
    def holds(self) -> bool:
        return self.least - 1e-9 <= self.measured <= self.most + 1e-9


@dataclass(frozen=True)
class Result:
    title: str
    note: str
    x_label: str
    y_label: str
    points: Sequence[Point]
    checks: Sequence[Check] = ()
    log_x: bool = False
    log_y: bool = True

    def tables(self, name: str) -> list[Table]:
        rows = [
            Row([each.series, f"{each.x:g}"], [Cell(number(each.measured)), Cell(number(each.predicted))])
            for each in sorted(self.points, key=lambda each: self.series.index(each.series))
        ]
        header = [self.y_label, self.x_label, "Measured", "Predicted"]
        made = [Table(name, self.title, self.note, header, rows, pd.DataFrame(self.points))]
        if self.checks:
            rows = [Row([each.claim], _cells(each)) for each in self.checks]
            data = pd.DataFrame(self.checks).assign(holds=[each.holds for each in self.checks])
            header = ["Property", "Measured", "Stated", "Holds"]
            made.append(Table(f"{name}_checks", "Checked exactly", "", header, rows, data))
        return made

    @property
    def series(self) -> list[str]:
        return list(dict.fromkeys(each.series for each in self.points))

    def chart(self, name: str) -> Chart:
        data = pd.DataFrame(self.points).replace(math.inf, math.nan)
        legend: dict[str, Pen] = {}
        marks = []
        for series, colour, marker in zip(self.series, cycle(COLOURS[2:]), cycle(MARKERS)):
            own, pen = data[data.series == series], {"color": colour, "marker": marker, "markersize": 4}
            found, legend[series] = own.dropna(subset="measured"), pen
            marks += [Line(own.x, own.predicted, PREDICTED | {"color": colour})]
            marks += [Line(found.x, found.measured, each) for each in ({"color": colour}, dots(pen))]
        x = _axis(self.x_label, data.x, self.log_x)
        y = _axis(self.y_label, pd.concat([data.measured, data.predicted]), self.log_y)
        legend["Predicted"] = PREDICTED
        return Chart(name, self.title, "", legend, [Panel("", x, y, marks)], height=260)


def write_results(results: Mapping[str, Result], settings: Mapping[str, str], out: Path) -> str:
    """Write the page with its tables and figures, and return the tables as text."""
    sections = {name: (result.chart(name), result.tables(name)) for name, result in results.items()}
    (out / "tables").mkdir()
    for chart, tables in sections.values():
        chart.write(out / "figures")
        for table in tables:
            table.write(out / "tables")
    write_page("theory.html", out / "index.html", sections=sections, settings=settings)
    return "\n\n".join(table.terminal().rstrip() for _, tables in sections.values() for table in tables)


def _cells(check: Check) -> list[Cell]:
    stated = f"at least {number(check.least)}" if check.most == math.inf else f"at most {number(check.most)}"
    verdict = Cell("yes") if check.holds else Cell("NO", style="failure")
    return [Cell(number(check.measured)), Cell(stated), verdict]


def _axis(label: str, values: pd.Series[float], log: bool) -> Axis:
    # Nothing is finite where every learner gave up.
    low, high = (values.min(), values.max()) if values.notna().any() else (1, 10)
    if log:
        return Axis.between(label, low / 1.3, high * 1.3, log=True)
    margin = (high - low or 1) / 20
    return Axis.between(label, low - margin, high + margin)
