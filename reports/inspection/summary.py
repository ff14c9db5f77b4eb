"""A log as it was understood, in words and tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shiftlab.offline.transitions import Array, Transitions
from shiftlab.reports.render.layout import Cell, Row, Table, aligned
from shiftlab.reports.render.text import counted, listed, number

TERMINAL_ROWS = 40
STATISTICS: dict[str, Callable[[Array], Any]] = {
    "least": np.min,
    "median": np.median,
    "mean": np.mean,
    "greatest": np.max,
}


@dataclass(frozen=True)
class Inspection:
    """`lengths` and `returns` are of the episodes that are logged from their start."""

    log: str
    names: Mapping[str, Sequence[str]]
    rows: Transitions
    lengths: Array
    returns: Array
    cut_short: int
    dropped: int
    notes: Sequence[str]
    checks: Sequence[str]

    @property
    def counts(self) -> list[str]:
        return [
            f"{counted(len(self.rows), 'transition')}; {counted(self.dropped, 'row')} without a next state "
            "left out.",
            f"{counted(len(self.lengths), 'episode')} logged from the start: "
            f"{len(self.lengths) - self.cut_short:,} terminated, {self.cut_short:,} timed out or cut off.",
        ]

    @property
    def roles(self) -> list[list[str]]:
        return [[role, listed(names)] for role, names in self.names.items() if names]

    @cached_property
    def series(self) -> list[tuple[str, Array]]:
        """Each number of a row, under its column's name if it has one to itself."""
        found: list[tuple[str, Array]] = []
        for role, block in (("obs", self.rows.observations), ("action", self.rows.actions)):
            names = self.names[role]
            if len(names) != block.shape[1]:
                stem = names[0] if len(names) == 1 else role
                names = [f"{stem}[{index}]" for index in range(block.shape[1])]
            found += zip(names, block.T, strict=True)
        return [*found, (self.names["reward"][0], self.rows.rewards)]

    @cached_property
    def ranges(self) -> Table:
        logs = self.rows.log_probabilities
        every = [
            ("episode length", self.lengths),
            ("episode return", self.returns),
            ("log-probability", logs[~np.isnan(logs)]),
            *self.series,
        ]
        records: list[list[Any]] = [
            [name, *(float(each(values.astype(float))) for each in STATISTICS.values())]
            for name, values in every
            if len(values)
        ]
        return Table(
            "ranges",
            "Ranges",
            "Returns are not discounted.",
            ["", *STATISTICS],
            [Row([name], [Cell(_shown(value, values)) for value in values]) for name, *values in records],
            pd.DataFrame(records, columns=["of", *STATISTICS]),
        )

    def as_dict(self) -> dict[str, Any]:
        return {
            "log": self.log,
            "columns": {role: list(names) for role, names in self.names.items()},
            "transitions": len(self.rows),
            "dropped_rows": self.dropped,
            "start_states": len(self.lengths),
            "episodes_cut_short": self.cut_short,
            "ranges": self.ranges.data.to_dict("records"),
            "notes": list(self.notes),
            "checks": list(self.checks),
        }

    def __str__(self) -> str:
        grid = self.ranges.grid()
        more = [f"… and {len(grid) - TERMINAL_ROWS:,} more, in --json"] * (len(grid) > TERMINAL_ROWS)
        parts = {
            self.log: self.counts,
            "Columns": aligned(self.roles, 2).splitlines(),
            "Ranges (returns are not discounted)": [*aligned(grid[:TERMINAL_ROWS], 1).splitlines(), *more],
            "Notes": self.notes or ["Nothing was changed."],
            "Checks passed": self.checks,
        }
        return "\n\n".join("\n  ".join([title, *lines]) for title, lines in parts.items() if lines)


def _shown(value: float, beside: Sequence[float]) -> str:
    """With more figures where three would hide the range, as a large offset does."""
    if 0 < max(beside) - min(beside) < abs(value) / 100 or (value.is_integer() and abs(value) < 1e10):
        return f"{value:,.10g}".replace("-", "−")
    return number(value)
