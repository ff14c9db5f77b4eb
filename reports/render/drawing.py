"""What the figures share: their colours, panels, and curves that may leave the plot."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from numpy.typing import NDArray

from shiftlab.reports.render.text import plain_label
from shiftlab.reports.study import chapter
from shiftlab.reports.study.oracle import mean

STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.6,
    "axes.titlesize": 10,
    "axes.titley": 1.03,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}
# Okabe and Ito's colour-blind safe palette, with Tol's wine for its pale yellow. Dashes say it twice.
COLOURS = ("#000000", "#56B4E9", "#009E73", "#D55E00", "#0072B2", "#E69F00", "#CC79A7", "#882255")
DASHES = (
    "-",
    (0, (1.5, 1.2)),
    (0, (5, 1.5)),
    "-",
    (0, (1.5, 1.2)),
    (0, (5, 1.5)),
    (0, (5, 1.2, 1.2, 1.2)),
    "-",
)
SPARE_COLOURS = ("#777777", "#332288", "#999933", "#44AA99")
PANEL_INCHES = (3.1, 2.35)
POINTS = 250
HEADROOM = 30

Pen = Mapping[str, Any]


@dataclass(frozen=True)
class Drawing:
    name: str
    title: str
    note: str
    figure: Figure

    def write(self, folder: Path) -> None:
        self.figure.savefig(folder / f"{self.name}.png", dpi=160)
        self.figure.savefig(folder / f"{self.name}.pdf", metadata={"CreationDate": None})


def dataset_pens(datasets: Sequence[str]) -> dict[str, Pen]:
    """The protocol's mixtures keep their colours in every report."""
    known = (*chapter.RANDOM_MIXTURES, *chapter.WEAKER_MIXTURES)
    pens: dict[str, Pen] = {
        name: {"color": colour, "linestyle": dash}
        for name, colour, dash in zip(known, COLOURS, DASHES, strict=True)
    }
    own = [name for name in datasets if name not in known]
    return pens | {
        name: {"color": colour, "linestyle": dash}
        for name, colour, dash in zip(own, cycle(SPARE_COLOURS), cycle(DASHES[:3]))
    }


def ordered_pens(keys: Sequence[Hashable]) -> dict[Hashable, Pen]:
    shades = colormaps["viridis"](np.linspace(0, 0.88, len(keys)))
    return {
        key: {"color": shade, "linestyle": dash} for key, shade, dash in zip(keys, shades, cycle(DASHES[:3]))
    }


def panels(
    titles: Sequence[str], columns: int, x_label: str, legend: Mapping[str, Pen], stretch: float = 1
) -> tuple[Figure, list[Axes]]:
    """A grid of log-scale RMSE panels under one legend. Margins are fixed: solving them is slow."""
    columns = min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    width = max(PANEL_INCHES[0] * stretch * columns, 4.6)
    across = min(len(legend), int(width / (0.75 + 0.075 * max(map(len, legend))))) or 1
    top = 0.42 + 0.2 * math.ceil(len(legend) / across)
    height = PANEL_INCHES[1] * rows + top
    figure = Figure(figsize=(width, height))
    margins = {
        "left": 0.72 / width,
        "right": 1 - 0.2 / width,
        "bottom": 0.55 / height,
        "top": 1 - top / height,
    }
    grid = figure.add_gridspec(rows, columns, wspace=0.24, hspace=0.48, **margins)
    axes = [figure.add_subplot(grid[index]) for index in range(len(titles))]
    for index, (panel, title) in enumerate(zip(axes, titles, strict=True)):
        panel.set(title=plain_label(title), yscale="log")
        panel.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        panel.yaxis.set_minor_locator(NullLocator())
        if index % columns == 0:
            panel.set_ylabel("RMSE")
        if index + columns >= len(titles):
            panel.set_xlabel(plain_label(x_label))
    handles = [Line2D([], [], linewidth=1.6, **pen) for pen in legend.values()]
    figure.legend(handles, list(map(plain_label, legend)), loc="upper center", ncols=across, handlelength=2.6)
    return figure, axes


def set_limits(panel: Axes, errors: Sequence[NDArray[Any]], value_scale: float) -> None:
    """Fit the curves, but cut off errors far above the values themselves."""
    shown = np.concatenate([each.ravel() for each in errors])
    ceiling = HEADROOM * max(value_scale, 1e-12)
    low = shown[shown > 0].min(initial=ceiling / HEADROOM) / 1.5
    high = min(max(shown.max() * 1.5 if shown.max() < ceiling else ceiling, 4 * low), ceiling)
    panel.set_ylim(max(low, high * 1e-9), high)
    panel.yaxis.set_major_locator(LogLocator(subs=(1,) if high / low > 60 else (1, 2, 5), numticks=7))


def draw(panel: Axes, x: NDArray[Any], errors: NDArray[Any], pen: Pen) -> None:
    """The mean of `errors` (seeds, x) in a band from the best seed to the worst, on fixed limits."""
    kept = np.unique(np.linspace(0, len(x) - 1, POINTS).round().astype(int))
    errors = errors[:, kept]
    draw_span(panel, x[kept], np.stack([errors.min(axis=0), mean(errors), errors.max(axis=0)]), pen)


def draw_span(panel: Axes, x: NDArray[Any], span: NDArray[Any], pen: Pen) -> None:
    """`span` is (lowest, mean, highest) by x."""
    top = panel.get_ylim()[1]
    low, middle, high = np.clip(span, 1e-300, top * 1e3)
    panel.fill_between(x, low, high, color=pen["color"], alpha=0.14, linewidth=0)
    panel.plot(x, middle, linewidth=1.4, **pen)
    above = middle > top
    for leaves in np.flatnonzero(above & ~np.append(False, above[:-1]))[-1:]:
        mark_off_scale(panel, x[leaves], pen)


def mark_off_scale(panel: Axes, x: float, pen: Pen) -> None:
    top = panel.get_ylim()[1]
    panel.plot([x], [top], marker="^", markersize=6, color=pen["color"], clip_on=False, zorder=5)


def mark_missing(panel: Axes) -> None:
    panel.text(0.5, 0.5, "missing", ha="center", color="#777777", transform=panel.transAxes)


def save_drawings(drawings: Iterable[Drawing], folder: Path) -> list[dict[str, str]]:
    """Write each figure and let it go, keeping what the page says of it."""
    folder.mkdir(parents=True, exist_ok=True)
    captions = []
    for drawing in drawings:
        name = drawing.name
        # Users' names can differ only in characters that a file name drops.
        while (folder / f"{name}.png").exists():
            name += "_"
        replace(drawing, name=name).write(folder)
        captions.append({"name": name, "title": drawing.title, "note": drawing.note})
    return captions
