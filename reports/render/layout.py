"""A table as it is shown, and its Markdown, LaTeX and terminal forms."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from shiftlab.reports.render.text import latex, markdown, write_csv


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""
    style: str = ""
    order: float = math.nan
    """What a page sorts it by."""

    @property
    def line(self) -> str:
        return f"{self.text} ({self.detail})" if self.detail else self.text


@dataclass(frozen=True)
class Row:
    labels: Sequence[str]
    cells: Sequence[Cell]
    published: bool = False
    link: str = ""


@dataclass(frozen=True)
class Table:
    """`rows` are for people, and `data` holds the same at full precision, one record a line."""

    name: str
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Row]
    data: pd.DataFrame

    @property
    def labels(self) -> int:
        return len(self.rows[0].labels)

    def grid(self, details: bool = True) -> list[list[str]]:
        body = [
            [*row.labels, *(cell.line if details else cell.text for cell in row.cells)] for row in self.rows
        ]
        return [list(self.header), *body]

    def write(self, folder: Path) -> None:
        write_csv(self.data, folder / f"{self.name}.csv")
        (folder / f"{self.name}.md").write_text(self.markdown(), encoding="utf-8")
        (folder / f"{self.name}.tex").write_text(self.latex(), encoding="utf-8")

    def markdown(self) -> str:
        header, *body = ([markdown(text) for text in line] for line in self.grid())
        rule = [":--" if column < self.labels else "--:" for column in range(len(header))]
        lines = [f"| {' | '.join(line)} |" for line in (header, rule, *body)]
        return "\n".join([f"**{markdown(self.title)}**", "", *lines, "", markdown(self.note), ""])

    def latex(self) -> str:
        def stacked(cell: Cell) -> str:
            if not cell.detail:
                return latex(cell.text)
            lines = rf"{latex(cell.text)}\\{{\scriptsize {latex(cell.detail)}}}"
            return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{lines}\end{{tabular}}"

        body = [" & ".join([*map(latex, row.labels), *map(stacked, row.cells)]) + r" \\" for row in self.rows]
        columns = "l" * self.labels + "r" * (len(self.header) - self.labels)
        return "\n".join(
            [
                "% Needs the packages booktabs and adjustbox.",
                r"\begin{table}",
                r"\centering",
                rf"\caption{{{latex(self.title)}. {latex(self.note)}}}",
                r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.8\textheight}",
                rf"\begin{{tabular}}{{{columns}}}",
                r"\toprule",
                " & ".join(map(latex, self.header)) + r" \\",
                r"\midrule",
                *body,
                r"\bottomrule",
                r"\end{tabular}",
                r"\end{adjustbox}",
                r"\end{table}",
                "",
            ]
        )

    def terminal(self, details: bool = False) -> str:
        note = [textwrap.fill(line, 100) for line in self.note.splitlines()]
        return "\n".join([self.title, aligned(self.grid(details), self.labels), *note])


def aligned(grid: Sequence[Sequence[str]], labels: int) -> str:
    """Columns of text: the first `labels` flush left, and the rest flush right."""
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return "\n".join(
        "  ".join(
            text.ljust(width) if column < labels else text.rjust(width)
            for column, (text, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in grid
    )
