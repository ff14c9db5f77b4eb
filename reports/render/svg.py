"""A chart's marks as SVG that stretches to any width.

Paths lie in a square that the page stretches. Text and markers are placed by percentages, so keep their size.
"""

from collections.abc import Iterator

import numpy as np
from markupsafe import Markup, escape
from numpy.typing import ArrayLike

from shiftlab.reports.render.chart import Band, Label, Line, Panel
from shiftlab.reports.render.drawing import Pen

SIDE = 1000
SHAPES = {
    "o": "M-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
    "s": "M-2.7-2.7h5.4v5.4h-5.4z",
    "D": "M0-4l4 4-4 4-4-4z",
    "v": "M-4-3h8l-4 7z",
    "P": "M-1.3-4h2.6v2.7h2.7v2.6h-2.7v2.7h-2.6v-2.7h-2.7v-2.6h2.7z",
    "X": "M-3.7-1.9l1.8-1.8 1.9 1.9 1.9-1.9 1.8 1.8-1.9 1.9 1.9 1.9-1.8 1.8-1.9-1.9-1.9 1.9-1.8-1.8 1.9-1.9z",
    "<": "M3-4v8l-7-4z",
    "^": "M-5 4h10l-5-9z",
    ">": "M-4-5v10l9-5z",
}
"""By Matplotlib's names for them."""
_IDS = {marker: f"marker-{index}" for index, marker in enumerate(SHAPES)}


def shapes() -> Markup:
    """What a page must hold once, for its charts' markers."""
    paths = "".join(f'<path id="{_IDS[marker]}" d="{shape}"/>' for marker, shape in SHAPES.items())
    return Markup(f'<svg class="shapes" aria-hidden="true"><defs>{paths}</defs></svg>')


def swatch(pen: Pen) -> Markup:
    line = "" if pen.get("linestyle") == "" else f'<path d="M0 6h28" {_stroke(pen)}/>'
    return Markup(f'<svg class="swatch" aria-hidden="true">{line}{_markers([(50, 50)], pen)}</svg>')


def plot(panel: Panel) -> Markup:
    stretched, placed = [], list(_ticks(panel))
    for mark in panel.marks:
        match mark:
            case Line(x, y, pen) if pen.get("linestyle") == "":
                points = np.column_stack([panel.x.share(x), 1 - panel.y.share(y)]) * 100
                # Dots that would cover each other are drawn once.
                placed.append(_markers(list(dict.fromkeys(map(tuple, points.round(1).tolist()))), pen))
            case Line(x, y, pen):
                stretched.append(f'<path d="{_path(panel, x, y)}" {_stroke(pen)}/>')
            case Band(x, low, high, colour):
                outline = _path(panel, np.append(x, np.flip(x)), np.append(low, np.flip(high)))
                stretched.append(f'<path d="{outline}" fill="{colour}" opacity=".14"/>')
            case Label(y, text):
                placed.append(f'<text x="4" y="{1 - panel.y.share(y):.1%}" dy="13">{escape(text)}</text>')
    if not panel.marks:
        placed.append('<text x="50%" y="50%" text-anchor="middle">missing</text>')
    grid = [f"M{share * SIDE:.0f} 0v{SIDE}" for share in panel.x.share(list(panel.x.ticks))]
    grid += [f"M0 {(1 - share) * SIDE:.0f}h{SIDE}" for share in panel.y.share(list(panel.y.ticks))]
    return Markup(
        f'<svg viewBox="0 0 {SIDE} {SIDE}" preserveAspectRatio="none" fill="none">'
        f'<path d="{"".join(grid)}" stroke="#e8e8e8"/>{"".join(stretched)}</svg>{"".join(placed)}'
    )


def _ticks(panel: Panel) -> Iterator[str]:
    for share, text in zip(panel.x.share(list(panel.x.ticks)), panel.x.ticks.values(), strict=True):
        yield f'<text x="{share:.1%}" y="100%" dy="15" text-anchor="middle">{escape(text)}</text>'
    for share, text in zip(panel.y.share(list(panel.y.ticks)), panel.y.ticks.values(), strict=True):
        yield f'<text x="-5" y="{1 - share:.1%}" dy="4" text-anchor="end">{escape(text)}</text>'


def _path(panel: Panel, x: ArrayLike, y: ArrayLike) -> str:
    points = (np.column_stack([panel.x.share(x), 1 - panel.y.share(y)]) * SIDE).round()
    gaps, level = np.isnan(points).any(axis=1), np.diff(points[:, 1]) == 0
    # Most curves converge, and a level stretch needs only its ends.
    kept = (
        ~gaps
        & ~np.concatenate([[False], level[1:] & level[:-1] & ~gaps[2:] & ~gaps[:-2], [False]])[: len(gaps)]
    )
    moves = np.append(True, gaps[:-1])[kept].tolist()
    across, down = points[kept].astype(int).T.tolist()
    return "".join(f"{' M'[move]}{a} {b}" for move, a, b in zip(moves, across, down, strict=True))


def _stroke(pen: Pen) -> str:
    width, style = 1.25 * pen.get("linewidth", 1.4), pen.get("linestyle", "-")
    dashes = (
        "" if style == "-" else f' stroke-dasharray="{" ".join(f"{each * width:g}" for each in style[1])}"'
    )
    return f'stroke="{pen["color"]}" stroke-width="{width:g}"{dashes}'


def _markers(points: list[tuple[float, ...]], pen: Pen) -> str:
    if not pen.get("marker"):
        return ""
    uses = "".join(f'<use href="#{_IDS[pen["marker"]]}" x="{x}%" y="{y}%"/>' for x, y in points)
    return f'<g fill="{pen["color"]}" fill-opacity="{pen.get("alpha", 1)}">{uses}</g>'
