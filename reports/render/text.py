"""Numbers as text, and text that stays text in each format."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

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
    "…": r"\dots{}",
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


def percent(share: float) -> str:
    return number(100 * float(share)) + "%" * math.isfinite(100 * float(share))


def tick_text(value: float) -> str:
    """Short enough for an axis: 0.001, 1e-4, 25k, 1M."""
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e3 * size:
            return f"{value / size:.4g}{suffix}"
    text = f"{value:.4g}" if not 0 < abs(value) < 1e-3 else f"{value:.3e}"
    return re.sub(r"\.?0*e\+?(-?)0*", r"e\1", text)


def listed(words: Iterable[object], most: int = 8) -> str:
    """As in `a, b and c`. A long list keeps its ends."""
    *rest, last = [*map(str, words)] or ["none"]
    if len(rest) >= most:
        return f"{', '.join(rest[:3])}, …, {last} ({len(rest) + 1} in all)"
    return f"{', '.join(rest)} and {last}" if rest else last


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
    _guarded(frame).to_csv(path, index=False, lineterminator="\n")


def write_large_csv(frame: pd.DataFrame, path: Path) -> None:
    """Arrow writes numbers ten times as fast as pandas, but puts all text in quotes."""
    write_csv(frame[:0], path)
    texts = dict.fromkeys(frame.select_dtypes(exclude="number"), "str")
    with path.open("ab") as file:
        csv.write_csv(pa.table(_guarded(frame.astype(texts))), file, csv.WriteOptions(include_header=False))


def _guarded(frame: pd.DataFrame) -> pd.DataFrame:
    """A spreadsheet would run text that begins like a formula, so that gets an apostrophe."""

    def risky(cell: object) -> bool:
        return isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))

    def guard(cell: object) -> object:
        return f"'{cell}" if risky(cell) else cell

    texts = [name for name, kind in frame.dtypes.items() if kind.kind == "O"]
    unsafe = {str(name): frame[name].map(guard) for name in texts if any(map(risky, frame[name].tolist()))}
    return frame.assign(**unsafe).rename(columns=guard) if unsafe or any(map(risky, frame)) else frame
