"""The one colour that a method or a mixture has in every figure."""

import zlib
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import chain, count, cycle, product

from shiftlab.reports.render.drawing import COLOURS, DASHES, MARKERS, SOLID, Pen
from shiftlab.reports.study import chapter
from shiftlab.reports.study.results import NO_FEATURES, Method

MIXTURE_DASHES = (*DASHES, SOLID, *DASHES[1:], (0, (5, 1.2, 1.2, 1.2)), SOLID)
SPARE_COLOURS = ("#777777", "#332288", "#999933", "#44AA99")
BUILT_IN = (
    *product(("last_layer", "fourier"), ("fqi", "lstd", "reweighted")),
    *product([NO_FEATURES], ("model", "fqe", "importance", "doubly_robust", "dice")),
)
# Tol's muted palette with black and grey, then three of his vibrant one for all other methods.
METHOD_COLOURS = (
    *("#CC6677", "#332288", "#117733", "#882255", "#88CCEE", "#999933"),
    *("#000000", "#AA4499", "#44AA99", "#DDCC77", "#888888"),
    *("#EE7733", "#0077BB", "#CC3311"),
)


def dataset_pens(datasets: Sequence[str]) -> dict[str, Pen]:
    """The protocol's mixtures keep theirs in every report."""
    known = (*chapter.RANDOM_MIXTURES, *chapter.WEAKER_MIXTURES)
    own = [name for name in datasets if name not in known]
    styles = chain(
        zip(known, COLOURS, MIXTURE_DASHES, strict=True), zip(own, cycle(SPARE_COLOURS), cycle(DASHES))
    )
    return {name: {"color": colour, "linestyle": dash} for name, colour, dash in styles}


def method_pens(methods: Iterable[Method]) -> dict[Method, Pen]:
    """A built-in method's never changes. Another's follows from its name, unless that one is taken."""
    wanted, colours = list(methods), len(METHOD_COLOURS)
    places = {method: BUILT_IN.index(method) for method in wanted if method in BUILT_IN}
    for method in sorted(wanted):
        spare = deque(range(len(BUILT_IN), colours))
        spare.rotate(zlib.crc32(repr(method).encode()) % len(spare))
        places.setdefault(method, next(each for each in chain(spare, count()) if each not in places.values()))
    # Once the colours have run out, a colour comes back with another marker.
    return {
        method: {
            "color": METHOD_COLOURS[place % colours],
            "marker": MARKERS[(place + place // colours) % len(MARKERS)],
            "markersize": 4,
        }
        for method in wanted
        for place in [places[method]]
    }
