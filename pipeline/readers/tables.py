"""CSV and Parquet tables, and data frames."""

import csv
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.readers.cells import Numbers, episode_numbers
from shiftlab.pipeline.readers.columns import REQUIRED, VECTORS, check_size, find_roles, match_roles
from shiftlab.pipeline.readers.episodes import Rows

TABLE_REQUIRED = ("episode", *REQUIRED)
HEAD_BYTES = 2**18
HEAD_LINES = 100
CHUNK_CELLS = 2_000_000
TOO_WIDE = "it has more cells than the header"


def read_csv(path: Path, given: Mapping[str, str]) -> Rows:
    check_size(0, path.stat().st_size)
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if len(head) == HEAD_BYTES:
        # Half a character would rule out the true encoding. A line end at an even offset splits none.
        head = head[: 2 * head[::2].rfind(b"\n")]
    match = charset_normalizer.from_bytes(head).best()
    if match is None:
        raise InputError("not a log: it is neither text, HDF5, npz nor Parquet")
    with path.open(encoding=match.encoding, errors="backslashreplace") as text, warnings.catch_warnings():
        line, delimiter, names = _header(text.read(HEAD_BYTES).split("\n"), given)
        roles = find_roles(names, given, TABLE_REQUIRED)
        text.seek(0)
        list(islice(text, line))
        # pandas only warns when it drops cells that have no column.
        warnings.simplefilter("error", pd.errors.ParserWarning)
        try:
            chunks = pd.read_csv(
                text,
                sep=delimiter,
                names=range(len(names) + 1),
                index_col=False,
                # A column that is not plainly numbers arrives as text, and one with a point as floats.
                dtype={roles["episode"][0]: str},
                dtype_backend="numpy_nullable",
                low_memory=False,
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                chunksize=CHUNK_CELLS // len(names) + 1,
            )
            return _rows(_within(chunks, line), names, roles, lambda row: f"line {row + line + 1}")
        except pd.errors.ParserWarning:
            raise InputError(f"line {line + 1}: {TOO_WIDE}") from None
        except pd.errors.ParserError as error:
            if wide := re.search(r"fields in line (\d+)", str(error)):
                raise InputError(f"line {line + int(wide[1])}: {TOO_WIDE}") from None
            raise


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
        if (spare := chunk.iloc[:, -1].notna()).any():
            raise InputError(f"line {int(spare.index[spare][0]) + header_line + 1}: {TOO_WIDE}")
        yield chunk


def read_parquet(path: Path, given: Mapping[str, str]) -> Rows:
    with path.open("rb") as opened:
        file = parquet.ParquetFile(opened)
        every = file.schema_arrow.names
        names = [
            every[index] for found in find_roles(every, given, TABLE_REQUIRED).values() for index in found
        ]
        check_size(file.metadata.num_rows, 4 * file.metadata.num_rows * len(names))
        chunks = (
            # Lists stay in Arrow, where pandas would make an object of each.
            batch.to_pandas(
                ignore_metadata=True,
                types_mapper=lambda kind: pd.ArrowDtype(kind) if pa.types.is_nested(kind) else None,
            )
            for batch in file.iter_batches(columns=names)
        )
        return _rows(chunks, names, find_roles(names, given, TABLE_REQUIRED), lambda row: f"row {row}")


def read_frame(frame: pd.DataFrame, given: Mapping[str, str]) -> Rows:
    names = list(map(str, frame.columns))
    roles = find_roles(names, given, TABLE_REQUIRED)
    return _rows([frame], names, roles, lambda row: f"row {row}")


def _rows(
    chunks: Iterable[pd.DataFrame],
    names: Sequence[str],
    roles: Mapping[str, list[int]],
    place: Callable[[int], str],
) -> Rows:
    numbers = Numbers(place)
    parts: dict[str, list[Array]] = {role: [] for role in roles}
    labels, count, size = [], 0, 0
    for chunk in chunks:
        if chunk.empty:
            continue
        check_size(count := count + len(chunk), size)
        chunk = chunk.set_axis(range(count - len(chunk), count))
        labels.append(chunk.iloc[:, roles["episode"][0]])
        for role, found in roles.items():
            if role != "episode":
                block = np.column_stack(
                    [numbers.read(chunk.iloc[:, index], names[index], role) for index in found]
                )
                with np.errstate(over="ignore"):
                    parts[role].append(block.astype(np.float32) if role in VECTORS else block)
                size += parts[role][-1].nbytes
    if count == 0:
        raise InputError("there are no rows")
    numbers.check_marks()
    columns = {role: np.concatenate(parts.pop(role)) for role in roles if role != "episode"}
    columns["episode"] = episode_numbers(pd.concat(labels))
    blank = np.all([np.isnan(column).reshape(count, -1).all(axis=1) for column in columns.values()], axis=0)
    rows = Rows(columns, place)
    return rows[np.flatnonzero(~blank)] if blank.any() else rows
