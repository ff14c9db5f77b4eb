"""Matplotlib's figures as files, and the pens that every figure may use."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.6,
    "axes.titlesize": 10,
    # A fixed height spares Matplotlib a slow search for one.
    "axes.titley": 1,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}
# Okabe and Ito's colour-blind safe palette, with Tol's wine for its pale yellow.
COLOURS = ("#000000", "#56B4E9", "#009E73", "#D55E00", "#0072B2", "#E69F00", "#CC79A7", "#882255")
DASHES = SOLID, DOTTED, DASHED = "-", (0, (1.5, 1.2)), (0, (5, 1.5))
MARKERS = "osDvPX<"

Pen = Mapping[str, Any]
"""Matplotlib's keywords for a line. A dash or a marker repeats what the colour says."""


@dataclass(frozen=True)
class Drawing:
    name: str
    title: str
    note: str
    figure: Figure

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.figure.savefig(folder / f"{self.name}.png", dpi=160)
        self.figure.savefig(folder / f"{self.name}.pdf", metadata={"CreationDate": None})


def ordered_pens(keys: Sequence[Hashable]) -> dict[Hashable, Pen]:
    shades = colormaps["viridis"](np.linspace(0, 0.88, len(keys)))
    return {
        key: {"color": to_hex(shade), "linestyle": dash}
        for key, shade, dash in zip(keys, shades, cycle(DASHES))
    }


def save_drawings(drawings: Iterable[Drawing], folder: Path) -> list[dict[str, str]]:
    """Write each figure and let it go, keeping what the page says of it."""
    captions = []
    for drawing in drawings:
        drawing.write(folder)
        captions.append({"name": drawing.name, "title": drawing.title, "note": drawing.note})
    return captions
