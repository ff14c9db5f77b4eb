"""CSV and Parquet tables, and data frames."""

import csv
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd
from pyarrow import parquet

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.readers.columns import FLAGS, REQUIRED, VECTORS, check_size, find_roles, match_roles
from shiftlab.pipeline.readers.episodes import Rows

TABLE_REQUIRED = ("episode", *REQUIRED)
HEAD_BYTES = 2**18
HEAD_LINES = 100
CHUNK_CELLS = 2_000_000
FLAG_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "wahr", "vrai", "verdadero"], "1"),
    **dict.fromkeys(["false", "f", "no", "n", "falsch", "faux", "falso"], "0"),
}


def read_csv(path: Path, given: Mapping[str, str]) -> Rows:
    check_size(0, path.stat().st_size)
    with path.open("rb") as file:
        match = charset_normalizer.from_bytes(file.read(HEAD_BYTES)).best()
    if match is None:
        raise InputError("not a log: it is neither text, HDF5, npz nor Parquet")
    with path.open(encoding=match.encoding, errors="backslashreplace") as text, warnings.catch_warnings():
        line, delimiter, names = _header(text.read(HEAD_BYTES).split("\n"), given)
        roles = find_roles(names, given, TABLE_REQUIRED)
        text.seek(0)
        list(islice(text, line))
        # pandas only warns when it drops cells that have no column.
        warnings.simplefilter("error", pd.errors.ParserWarning)
        chunks = pd.read_csv(
            text,
            sep=delimiter,
            names=range(len(names) + 1),
            index_col=False,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=CHUNK_CELLS // len(names) + 1,
        )
        return _rows(_within(chunks, line), names, roles, lambda row: f"line {row + line + 1}")


def _header(lines: Sequence[str], given: Mapping[str, str]) -> tuple[int, str, list[str]]:
    """The line, and the delimiter, that name the most of the columns we need."""
    candidates = [
        (
            number,
            delimiter,
            next(csv.reader([line.lstrip("\ufeff")], delimiter=delimiter, skipinitialspace=True), []),
        )
        for number, line in enumerate(lines[:HEAD_LINES], start=1)
        for delimiter in ",;\t|"
    ]
    return max(candidates, key=lambda candidate: len(match_roles(candidate[2], given)))


def _within(chunks: Iterable[pd.DataFrame], header_line: int) -> Iterator[pd.DataFrame]:
    for chunk in chunks:
        if (spare := chunk.iloc[:, -1].str.strip() != "").any():
            raise InputError(
                f"line {int(spare.index[spare][0]) + header_line + 1}: it has more cells than the header"
            )
        yield chunk


def read_parquet(path: Path, given: Mapping[str, str]) -> Rows:
    with path.open("rb") as opened:
        file = parquet.ParquetFile(opened)
        every = file.schema_arrow.names
        names = [
            every[index] for found in find_roles(every, given, TABLE_REQUIRED).values() for index in found
        ]
        check_size(file.metadata.num_rows, 4 * file.metadata.num_rows * len(names))
        return read_frame(file.read(names).to_pandas(ignore_metadata=True), given)


def read_frame(frame: pd.DataFrame, given: Mapping[str, str]) -> Rows:
    names = list(map(str, frame.columns))
    roles = find_roles(names, given, TABLE_REQUIRED)
    return _rows([frame.reset_index(drop=True)], names, roles, lambda row: f"row {row}")


def _rows(
    chunks: Iterable[pd.DataFrame],
    names: Sequence[str],
    roles: Mapping[str, list[int]],
    place: Callable[[int], str],
) -> Rows:
    numbers = _Numbers(place)
    parts: dict[str, list[Array]] = {role: [] for role in roles}
    labels, count = [], 0
    for chunk in chunks:
        check_size(count := count + len(chunk))
        labels.append(chunk.iloc[:, roles["episode"][0]])
        for role, found in roles.items():
            if role != "episode":
                block = np.column_stack(
                    [numbers.read(chunk.iloc[:, index], names[index], role) for index in found]
                )
                with np.errstate(over="ignore"):
                    parts[role].append(block.astype(np.float32) if role in VECTORS else block)
    if count == 0:
        raise InputError("there are no rows")
    numbers.check_marks()
    columns = {role: np.concatenate(parts.pop(role)) for role in roles if role != "episode"}
    columns["episode"] = _episode_numbers(pd.concat(labels))
    blank = np.all([np.isnan(column).reshape(count, -1).all(axis=1) for column in columns.values()], axis=0)
    rows = Rows(columns, place)
    return rows[np.flatnonzero(~blank)] if blank.any() else rows


def _episode_numbers(labels: "pd.Series[str]") -> Array:
    """Ids in their own order, so that the rows' order does not matter. 3 and 3.0 are one episode."""
    codes, distinct = pd.factorize(labels)
    text = pd.Series(distinct).astype(str).str.strip().str.replace(r"^(\d+)[.,]0$", r"\1", regex=True)
    ranks = (
        text.str.zfill(int(text.str.len().to_numpy().max(initial=0))).where(text != "").rank(method="dense")
    )
    return np.append(ranks.to_numpy(float), np.nan)[codes]


class _Numbers:
    """Converts columns, and remembers which decimal marks the table has used."""

    def __init__(self, place: Callable[[int], str]) -> None:
        self.place = place
        self.examples: dict[str, str] = {}

    def read(self, column: "pd.Series[str]", name: str, role: str) -> Array:
        if pd.api.types.is_numeric_dtype(column):
            return column.to_numpy(float, na_value=np.nan)
        cells = text = column.astype(str).str.strip()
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
        text = text.str.replace("−", "-").where(~text.isin(["", "NA", "N/A", "None", "null"]))
        try:
            return text.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
        except ValueError:
            wrong = pd.to_numeric(text, errors="coerce").isna() & text.notna() & (text.str.lower() != "nan")
            expected = "true or false" if role in FLAGS else "a number"
            raise InputError(f"{self._example(wrong, cells, name)}, which is not {expected}") from None

    def check_marks(self) -> None:
        if "comma" in self.examples and ("point" in self.examples or "decimal comma" not in self.examples):
            beside = f", and {self.examples['point']}" if "point" in self.examples else ""
            raise InputError(
                f"{self.examples['comma']}{beside}: a mark there could be decimal or for thousands; "
                "save the numbers with decimal points and no thousands separators"
            )

    def _note(self, kind: str, found: "pd.Series[bool]", cells: "pd.Series[str]", name: str) -> None:
        if kind not in self.examples and found.any():
            self.examples[kind] = self._example(found, cells, name)

    def _example(self, found: "pd.Series[bool]", cells: "pd.Series[str]", name: str) -> str:
        row = int(found.index[found][0])
        return f"{self.place(row)}: {name.strip()} is {cells[row][:40]!r}"
