"""A table's cells as numbers."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.readers.columns import FLAGS, HINTS, VECTORS, check_width

FLAG_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "wahr", "vrai", "verdadero"], "1"),
    **dict.fromkeys(["false", "f", "no", "n", "falsch", "faux", "falso"], "0"),
}
BLANKS = ["", "NA", "N/A", "None", "null"]
WRAPPERS = r"dtype=[\w.]+|device=\S+|(np|numpy|torch)\.\w+|array|tensor|[\[\]()]"


def episode_numbers(labels: pd.Series[Any]) -> Array:
    """Ids in their own order, so that the rows' order does not matter. 3 and 3.0 are one episode."""
    codes, distinct = pd.factorize(labels)
    text = pd.Series(distinct).astype(str).str.strip().str.replace(r"^(\d+)[.,]0$", r"\1", regex=True)
    ranks = (
        text.str.zfill(int(text.str.len().to_numpy().max(initial=0))).where(text != "").rank(method="dense")
    )
    return np.append(ranks.to_numpy(float), np.nan)[codes]


class Numbers:
    """Converts columns, and remembers which decimal marks the table has used."""

    def __init__(self, place: Callable[[int], str]) -> None:
        self.place = place
        self.examples: dict[str, str] = {}
        self.widths: dict[str, int] = {}

    def read(self, column: pd.Series[Any], name: str, role: str) -> Array:
        """(n,), or (n, k) if each cell holds a list. A blank is NaN."""
        present = column.notna()
        if pd.api.types.is_numeric_dtype(column):
            values = column.to_numpy(float, na_value=np.nan)
            if role not in FLAGS and "point" not in self.examples and pd.api.types.is_float_dtype(column):
                self._note("point", present & (values != np.round(values)), column, name)
                self._note("point", present, column, name)
            return values
        first = column.iloc[int(present.argmax())] if present.any() else None
        if isinstance(first, dict):
            return self._entries(column, present, name, role)
        if np.ndim(first) > 0 or (first is None and name in self.widths):
            return self._lists(column, present, name)
        cells = text = column.astype("string[pyarrow]").fillna("").str.strip()
        # A vector as Python or NumPy prints one; or bare, where two points show that it is not one number.
        if isinstance(first, str) and re.match(r"\s*([\w.]*[\[(]|.*\.\d+[,; ]+-?\d+\.\d)", first):
            text = text.str.replace(WRAPPERS, " ", regex=True).str.replace(r"[\s,;]+", " ", regex=True)
            text = text.str.strip()
            if role in VECTORS or role in HINTS:
                return self._printed(text, cells, name)
        if role in FLAGS:
            text = text.str.lower().replace(FLAG_WORDS)
        elif "point" not in self.examples:
            self._note("point", text.str.contains(".", regex=False), cells, name)
        if (commas := text.str.contains(",", regex=False)).any():
            if role not in FLAGS:
                self._note("comma", commas, cells, name)
                self._note(
                    "decimal comma", commas & ~text.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}"), cells, name
                )
            text = text.str.replace(",", ".")
        return self._parsed(text, cells, name, "true or false" if role in FLAGS else "a number")

    def hint(self, column: pd.Series[Any], name: str, role: str) -> Array:
        """Like `read`, but a time may be a date, and what cannot be read is blank."""
        if role == "time" and not pd.api.types.is_numeric_dtype(column):
            dates = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)
            if dates.notna().all():
                return np.asarray((dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds(), float)
        try:
            return Numbers(self.place).read(column, name, role)
        except InputError:
            return np.full(len(column), np.nan)

    def _parsed(self, text: pd.Series[str], cells: pd.Series[str], name: str, expected: str) -> Array:
        text = text.str.replace("−", "-").where(~text.isin(BLANKS))
        try:
            return text.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
        except ValueError:
            wrong = pd.to_numeric(text, errors="coerce").isna() & text.notna() & (text.str.lower() != "nan")
            raise InputError(f"{self._example(wrong, cells, name)}, which is not {expected}") from None

    def _printed(self, text: pd.Series[str], cells: pd.Series[str], name: str) -> Array:
        filled = text[~text.isin(BLANKS)]
        words = compute.split_pattern(pa.array(filled), " ")
        sizes = np.asarray(compute.list_value_length(words))
        flat = pd.Series(compute.list_flatten(words), filled.index.repeat(sizes), "string[pyarrow]")
        numbers = self._parsed(flat, cells, name, "a list of numbers")
        return self._block(numbers, sizes, ~text.isin(BLANKS), name)

    def _entries(self, column: pd.Series[Any], present: pd.Series[bool], name: str, role: str) -> Array:
        """A dict's entries side by side, in the order of their keys."""
        entries = pd.DataFrame(list(column[present]), column.index[present]).reindex(column.index)
        return np.column_stack([self.read(entries[key], f"{name}.{key}", role) for key in sorted(entries)])

    def _lists(self, column: pd.Series[Any], present: pd.Series[bool], name: str) -> Array:
        filled = column[present]
        if filled.empty:
            return np.full((len(column), self.widths[name]), np.nan)
        if np.ndim(filled.iloc[0]) > 1:
            raise InputError(f"{name} holds lists of lists; images and other grids are not supported")
        lists = pa.array(filled)
        lengths, values = np.asarray(compute.list_value_length(lists)), compute.list_flatten(lists)
        numbers = np.asarray(values)
        if numbers.dtype.kind not in "biuf":
            raise InputError(f"{name} holds lists of {values.type}, not of numbers")
        return self._block(numbers, lengths, present, name)

    def _block(self, numbers: Array, lengths: Array, present: pd.Series[bool], name: str) -> Array:
        width = self.widths.setdefault(name, int(lengths[0]))
        check_width(name, width)
        if len(odd := np.flatnonzero(lengths != width)):
            place = self.place(int(present.index[present][odd[0]]))
            raise InputError(f"{place}: {name} has {lengths[odd[0]]} numbers, and earlier rows have {width}")
        block = np.full((len(present), width), np.nan)
        block[present] = numbers.reshape(len(lengths), width)
        return block

    def check_marks(self) -> None:
        if "comma" in self.examples and ("point" in self.examples or "decimal comma" not in self.examples):
            beside = f", and {self.examples['point']}" if "point" in self.examples else ""
            raise InputError(
                f"{self.examples['comma']}{beside}: a mark there could be decimal or for thousands; "
                "save the numbers with decimal points and no thousands separators"
            )

    def _note(self, kind: str, found: pd.Series[bool], cells: pd.Series[Any], name: str) -> None:
        if kind not in self.examples and found.any():
            self.examples[kind] = self._example(found, cells, name)

    def _example(self, found: pd.Series[bool], cells: pd.Series[Any], name: str) -> str:
        row = int(found.index[found][0])
        return f"{self.place(row)}: {name.strip()} is {str(cells[row])[:40]!r}"
