"""Numbers as text, and text that stays text in each format."""

import math
import re
from pathlib import Path

import pandas as pd

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line break LaTeX would read these as the break's own arguments.
    "[": "{[}",
    "*": "{*}",
    "\n": " ",
    **{
        symbol: f"${command}$"
        for symbol, command in {
            "±": r"\pm",
            "×": r"\times",
            "λ": r"\lambda",
            "γ": r"\gamma",
            "†": r"\dagger",
            "∞": r"\infty",
            "≥": r"\geq",
            "−": "-",
            "✓": r"\surd",
            "✗": r"\times",
        }.items()
    },
    "–": "--",
}


def number(value: float) -> str:
    """Three significant figures, and whole numbers up to 99,999."""
    if math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if 99.95 <= abs(value) < 99_999.5:
        text = f"{value:,.0f}"
    elif 1e-3 <= abs(value) < 99.95:
        text = f"{value:#.3g}"
    else:
        return re.sub(r"e\+?(-?)0*", r"e\1", f"{value:.1e}") if value else "0"
    return text.replace("-", "−")


def ridge_text(ridge: float) -> str:
    if math.isnan(ridge):
        return "none"
    return f"{ridge:g}" if not 0 < ridge < 0.01 else re.sub(r"\.?0*e-0*", "e-", f"{ridge:.3e}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size_text(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)


def markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", lambda match: "\\" + match[0], text).replace("\n", " ")


def plain_label(text: str) -> str:
    """Matplotlib would set what stands between dollar signs as mathematics."""
    return text.replace("$", r"\$")


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.=-]+", "_", text).strip("._")[:80]


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """A spreadsheet would run text that begins like a formula, so that gets an apostrophe."""

    def guard(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    guarded = {str(name): frame[name].map(guard) for name in frame.select_dtypes(exclude="number")}
    frame.assign(**guarded).rename(columns=guard).to_csv(path, index=False, lineterminator="\n")
