"""A figure as data: panels of lines and bands. Pages show it as SVG, and Matplotlib draws its files."""

import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import Locator, LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike, NDArray

from shiftlab.reports.render.drawing import STYLE, Drawing, Pen
from shiftlab.reports.render.text import plain_label, tick_text

PIXELS_AN_INCH, PANEL_INCHES = 100, 3.1
HEADROOM = 30


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    ticks: Mapping[float, str]
    log: bool = False

    @classmethod
    def between(cls, label: str, low: float, high: float, log: bool = False) -> Axis:
        locator: Locator = MaxNLocator(5, steps=[1, 2, 5, 10])
        if log and high >= 6 * low:
            steps = (1,) if high > 1000 * low else (1, 3) if high > 60 * low else (1, 2, 5)
            locator = LogLocator(subs=steps, numticks=7)
        ticks = {tick: tick_text(tick) for tick in locator.tick_values(low, high) if low <= tick <= high}
        return cls(label, low, high, ticks, log)

    @classmethod
    def of_errors(cls, label: str, errors: Sequence[NDArray[Any]], value_scale: float) -> Axis:
        """Fits the curves, but cuts off errors far above the values themselves."""
        shown = np.concatenate([np.zeros(1), *(each.ravel() for each in errors)])
        ceiling = HEADROOM * max(value_scale, 1e-12)
        low = shown[shown > 0].min(initial=ceiling / HEADROOM) / 1.5
        high = min(max(min(np.nanmax(shown), ceiling) * 1.5, 4 * low), ceiling)
        return cls.between(label, max(low, high * 1e-9), high, log=True)

    def share(self, values: ArrayLike) -> NDArray[Any]:
        """How far along the axis, from 0 to 1."""
        scale: Any = np.log if self.log else np.asarray
        low, high = scale([self.low, self.high])
        return np.asarray((scale(values) - low) / (high - low))

    def at(self, shares: NDArray[Any]) -> NDArray[Any]:
        if self.log:
            return np.asarray(self.low * (self.high / self.low) ** shares)
        return self.low + (self.high - self.low) * shares


@dataclass(frozen=True)
class Line:
    """It breaks at NaN. A pen with no line style draws only its markers."""

    x: ArrayLike
    y: ArrayLike
    pen: Pen


@dataclass(frozen=True)
class Band:
    x: ArrayLike
    low: ArrayLike
    high: ArrayLike
    colour: str


@dataclass(frozen=True)
class Label:
    """Text at the left edge, below the height `y`."""

    y: float
    text: str


type Mark = Line | Band | Label


@dataclass(frozen=True)
class Panel:
    title: str
    x: Axis
    y: Axis
    marks: Sequence[Mark]


@dataclass(frozen=True)
class Chart:
    """At most `columns` panels stand abreast, each `height` pixels tall."""

    name: str
    title: str
    note: str
    legend: Mapping[str, Pen]
    panels: Sequence[Panel]
    columns: int = 3
    height: int = 170

    def figure(self) -> Figure:
        """The margins are fixed, as solving for them is slow."""
        columns = min(self.columns, len(self.panels))
        rows, inches = math.ceil(len(self.panels) / columns), self.height / PIXELS_AN_INCH
        width, longest = max(PANEL_INCHES * columns, 5.6), max(map(len, self.legend), default=0)
        across = max(min(len(self.legend), int(width / (0.75 + 0.075 * longest))), 1)
        top, gap = 0.42 + 0.2 * math.ceil(len(self.legend) / across), 0.8
        height = top + (inches + gap) * rows - 0.25
        with rc_context(STYLE):  # type: ignore[arg-type]
            figure = Figure(figsize=(width, height))
            figure.subplots_adjust(0.72 / width, 0.55 / height, 1 - 0.2 / width, 1 - top / height)
            grid = figure.add_gridspec(rows, columns, wspace=0.24, hspace=gap / inches)
            for index, panel in enumerate(self.panels):
                _plot(panel, figure.add_subplot(grid[index]))
            handles = [Line2D([], [], **{"linewidth": 1.6, **pen}) for pen in self.legend.values()]
            labels = list(map(plain_label, self.legend))
            figure.legend(handles, labels, loc="upper center", ncols=across, handlelength=2.6)
        return figure

    def write(self, folder: Path) -> None:
        """As PNG and PDF."""
        with rc_context(STYLE):  # type: ignore[arg-type]
            Drawing(self.name, self.title, self.note, self.figure()).write(folder)

    def _repr_png_(self) -> bytes:
        """How a notebook shows it."""
        self.figure().savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def _plot(panel: Panel, drawn: Any) -> None:
    drawn.set_title(plain_label(panel.title + " (missing)" * (not panel.marks)))
    for name, axis in (("x", panel.x), ("y", panel.y)):
        drawn.set(**{f"{name}scale": "log" if axis.log else "linear", f"{name}lim": (axis.low, axis.high)})
        ruler = getattr(drawn, f"{name}axis")
        ruler.set_ticks(list(axis.ticks), list(map(plain_label, axis.ticks.values())))
        ruler.set_minor_locator(NullLocator())
        if name == "x" or drawn.get_subplotspec().is_first_col():
            ruler.set_label_text(plain_label(axis.label))
    for mark in panel.marks:
        match mark:
            case Line(x, y, pen):
                drawn.plot(x, y, **{"linewidth": 1.4, "clip_on": pen.get("linestyle") != "", **pen})
            case Band(x, low, high, colour):
                drawn.fill_between(x, low, high, color=colour, alpha=0.14, linewidth=0)
            case Label(y, text):
                drawn.annotate(
                    plain_label(text), (panel.x.low, y), (3, -9), textcoords="offset points", size=8
                )


def dots(pen: Pen, **changes: Any) -> Pen:
    return {**pen, "linestyle": "", **changes}


def curve(x: NDArray[Any], span: NDArray[Any], axis: Axis, pen: Pen) -> Iterator[Mark]:
    """`span` is (lowest, middle, highest) by x. A triangle marks where the line last leaves the plot."""
    low, middle, high = np.clip(span, axis.low, axis.high * 1e3)
    if (low < high).any():
        yield Band(x, low, high, pen["color"])
    line, above = Line(x, middle, pen), middle > axis.high
    yield replace(line, pen={**pen, "marker": ""})
    if pen.get("marker"):
        yield Line(x[~above], middle[~above], dots(pen))
    leaves = above if pen.get("marker") else above & ~np.append(False, above[:-1])
    if leaves.any():
        at = x[leaves] if pen.get("marker") else x[leaves][-1:]
        yield Line(at, np.full(len(at), axis.high), dots(pen, marker="^", markersize=6))


def bars(y: NDArray[Any], span: NDArray[Any], axis: Axis, pen: Pen) -> Iterator[Mark]:
    """Dots on level bars, from `span`, which is (lowest, middle, highest) by y."""
    (low, middle, high), gaps = np.clip(span, axis.low, axis.high), np.full(len(y), np.nan)
    yield Line(np.stack([low, high, gaps]).T.ravel(), y.repeat(3), {"color": pen["color"], "linewidth": 1})
    beyond = span[1] > axis.high
    yield Line(middle[~beyond], y[~beyond], dots(pen))
    if beyond.any():
        yield Line(middle[beyond], y[beyond], dots(pen, marker=">", markersize=6))


def distinct(charts: Iterable[Chart]) -> list[Chart]:
    """Users' names can differ only in characters that a file name drops."""
    named: dict[str, Chart] = {}
    for chart in charts:
        name = chart.name
        while name.lower() in named:
            name += "_"
        named[name.lower()] = replace(chart, name=name)
    return list(named.values())
