"""A table's cells as numbers."""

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
BLANKS = ["", "NA", "N/A", "None", "null", "```"]
WRAPPERS = r"dtype=[\w.]+|device=\S+|(np|numpy|torch)\.\w+|array|tensor|[\[\]()]"


def _are_printed(cells: pd.Series[str]) -> bool:
    """Whether they are vectors as Python or NumPy prints them; or bare, with two points to show it."""
    filled = cells[~cells.isin(BLANKS)]
    negative = filled.str.fullmatch(r"\((\d{1,3}(,\d{3})+|\d+)(\.\d+)?\)")
    wrapped = filled.str.match(r"[\w.]*[\[(]") & ~negative
    return (
        bool(wrapped.mean() > 0.99 or filled.str.contains(r"^\[|\.\d+[,; ]+-?\d+\.\d").any())
        if len(filled)
        else False
    )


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
        if pd.api.types.is_numeric_dtype(column):
            return column.to_numpy(float, na_value=np.nan)
        present = column.notna()
        first: Any = column.iloc[int(present.argmax())] if present.any() else None
        if isinstance(first, dict):
            return self._entries(column, present, name, role)
        if np.ndim(first) > 0 or (first is None and name in self.widths):
            return self._lists(column, present, name)
        cells = text = column.astype("string[pyarrow]").fillna("").str.strip()
        if _are_printed(cells[:1000]):
            text = text.str.replace(WRAPPERS, " ", regex=True).str.replace(r"[\s,;]+", " ", regex=True)
            text = text.str.strip()
            if role in VECTORS or role in HINTS:
                return self._printed(text, cells, name)
        if role in FLAGS:
            text = text.str.lower().replace(FLAG_WORDS).str.replace(",", ".")
            return self._parsed(text, cells, name, "true or false")
        return self._parsed(self._with_points(text, cells, name), cells, name, "a number")

    def survey(self, column: pd.Series[Any], name: str) -> None:
        """Note the points of a column that arrived as floats."""
        if pd.api.types.is_float_dtype(column) and "decimal point" not in self.examples:
            parts = column.abs().fillna(0)
            self._note("point", parts % 1 > 0, column, name)
            self._note("point", column.notna(), column, name)
            self._note("decimal point", ((parts > 0) & (parts < 1)) | (parts.round(3) != parts), column, name)

    def _with_points(self, text: pd.Series[str], cells: pd.Series[str], name: str) -> pd.Series[str]:
        """As a spreadsheet shows numbers, to plain ones."""
        if text.str.contains(r"[^\d.,eE+-]|\d-$|[.,]\d{3}[.,]").any():
            text = text.str.normalize("NFKC").str.replace("−", "-")
            text = text.str.replace(r"^\((\d.*)\)$|^(\d.*)-$", r"-\1\2", regex=True)
            for marks, rest in ((" '’", "([.,]\\d+)?"), (",", r"(\.\d+|,\d{3})"), (".", r"(,\d+|\.\d{3})")):
                grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{marks}]\d{{3}})+{rest}")
                text = text.mask(grouped, text[grouped].str.replace(f"[{marks}]", "", regex=True))
        for mark, kind in ((".", "point"), (",", "comma")):
            if (marked := text.str.contains(mark, regex=False)).any():
                either = text.str.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
                if kind == "comma" and "decimal point" in self.examples and either[marked].all():
                    return text.str.replace(",", "")
                self._note(kind, marked, cells, name)
                self._note(f"decimal {kind}", marked & ~either, cells, name)
        return text.str.replace(",", ".")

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
        return np.column_stack(
            [self.read(entries[key], f"{name}.{key}", role) for key in sorted(entries.columns)]
        )

    def _lists(self, column: pd.Series[Any], present: pd.Series[bool], name: str) -> Array:
        filled = column[present]
        if filled.empty:
            return np.full((len(column), self.widths[name]), np.nan)
        if np.ndim(filled.iloc[0]) > 1:
            raise InputError(f"{name} holds lists of lists; images and other grids are not supported")
        lists = pa.array(filled)
        lengths, values = np.asarray(compute.list_value_length(lists)), compute.list_flatten(lists)
        numbers = np.asarray(values)
        if numbers.dtype == object and pa.types.is_string(values.type):
            words = pd.Series(values, filled.index.repeat(lengths), "string[pyarrow]")
            numbers = self._parsed(words, column, name, "a list of numbers")
        if numbers.dtype.kind not in "biuf":
            raise InputError(f"{name} holds lists of {values.type}, not of numbers")
        return self._block(numbers, lengths, present, name)

    def _block(self, numbers: Array, lengths: Array, present: pd.Series[bool], name: str) -> Array:
        width = self.widths.setdefault(name, int(lengths[0]))
        check_width(name, width)
        if len(odd := np.flatnonzero(lengths != width)):
            place = self.place(int(present.index[present][int(odd[0])]))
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
