"""Tables with a row for each step: CSV, and data frames."""

import csv
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.readers.cells import Numbers, episode_numbers
from shiftlab.pipeline.readers.columns import (
    FLAGS,
    HINTS,
    LABELS,
    REQUIRED,
    VECTORS,
    check_size,
    find_roles,
    match_roles,
    role_names,
)
from shiftlab.pipeline.readers.rows import Rows, compact
from shiftlab.pipeline.readers.text import open_text

HEAD_CHARACTERS = 2**19
HEAD_LINES, SCORED_CHARACTERS = 100, 4000
CHUNK_CELLS = 2_000_000
NUMBER = r"(^|[\[(])[-−+.,\s]*\d"
SUMMARY = r"(?i)\s*((grand )?totals?|sum|mean|average)\W*"
TOO_WIDE = "it has more cells than the header"


def read_csv(path: Path, given: Mapping[str, str]) -> Rows:
    with open_text(path) as text, warnings.catch_warnings():
        lines = text.read(HEAD_CHARACTERS).split("\n", HEAD_LINES)
        line, delimiter, names = _header(lines, given)
        roles = find_roles(names, given)
        below = dict(enumerate(_cells("".join(lines[line : line + 1]), delimiter)))
        # A row of units.
        line += not any(re.search(NUMBER, below.get(at, "")) for role in REQUIRED for at in roles[role])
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
                dtype={roles[role][0]: str for role in LABELS if role in roles},
                dtype_backend="numpy_nullable",
                low_memory=False,
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                chunksize=CHUNK_CELLS // len(names) + 1,
            )
            return read_chunks(_within(chunks, line), names, given, lambda row: f"line {row + line + 1}")
        except pd.errors.ParserWarning:
            raise InputError(f"line {line + 1}: {TOO_WIDE}") from None
        except pd.errors.ParserError as error:
            if wide := re.search(r"fields in line (\d+)", str(error)):
                raise InputError(f"line {line + int(wide[1])}: {TOO_WIDE}") from None
            raise


def _header(lines: Sequence[str], given: Mapping[str, str]) -> tuple[int, str, list[str]]:
    """The line, and the delimiter, that name the most of the columns we need."""
    # Lines of numbers name nothing, and are many.
    worded = [at for at, line in enumerate(lines[:HEAD_LINES]) if at == 0 or re.search(r"[^\W\d_eE]", line)]
    at, delimiter = max(
        product(worded, ",;\t|"),
        key=lambda each: len(match_roles(_cells(lines[each[0]][:SCORED_CHARACTERS], each[1]), given)),
    )
    return at + 1, delimiter, _cells(lines[at], delimiter)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line.lstrip("\ufeff")], delimiter=delimiter, skipinitialspace=True), [])


def _within(chunks: Iterable[pd.DataFrame], header_line: int) -> Iterator[pd.DataFrame]:
    for chunk in chunks:
        if (spare := chunk.iloc[:, -1].notna()).any():
            raise InputError(f"line {int(spare.index[spare][0]) + header_line + 1}: {TOO_WIDE}")
        if len(chunk) and re.fullmatch(SUMMARY, str(chunk.iloc[-1, 0])):
            chunk.iloc[-1] = None
        yield chunk


def read_frame(frame: pd.DataFrame, given: Mapping[str, str]) -> Rows:
    # An index with a name is a column that was set aside.
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    return read_chunks([frame], list(map(str, frame.columns)), given)


def read_chunks(
    chunks: Iterable[pd.DataFrame],
    names: Sequence[str],
    given: Mapping[str, str],
    place: Callable[[int], str] = lambda row: f"row {row}",
) -> Rows:
    """From frames that each have these columns, in this order."""
    roles, numbers = find_roles(names, given), Numbers(place)
    parts: dict[str, list[Any]] = {role: [] for role in roles}
    count, size = 0, 0
    for chunk in chunks:
        if chunk.empty:
            continue
        check_size(count := count + len(chunk), size)
        chunk = chunk.set_axis(range(count - len(chunk), count))
        for index in (at for role in roles if role not in (*FLAGS, *HINTS, *LABELS) for at in roles[role]):
            numbers.survey(chunk.iloc[:, index], names[index])
        for role, found in roles.items():
            if role in LABELS:
                parts[role].append(chunk.iloc[:, found[0]])
                continue
            read = numbers.hint if role in HINTS else numbers.read
            block = np.column_stack([read(chunk.iloc[:, index], names[index], role) for index in found])
            parts[role].append(compact(block) if role in VECTORS else block)
            size += parts[role][-1].nbytes
    if count == 0:
        raise InputError("there are no rows")
    numbers.check_marks()
    columns = {
        role: episode_numbers(pd.concat(parts.pop(role)))
        if role in LABELS
        else np.concatenate(parts.pop(role))
        for role in roles
    }
    blank = np.isnan(columns["reward"][:, 0])
    for column in columns.values():
        blank[blank] = np.isnan(column.reshape(count, -1)[blank]).all(axis=1)
    return Rows(columns, place, role_names(names, roles)).without(blank)
