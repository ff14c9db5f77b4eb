"""JSON, Parquet and Arrow, whose records are steps, or whole batches as RLlib and imitation write them."""

import base64
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import batched, chain
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.policies.pickles import unpickle_inert
from shiftlab.pipeline.readers.arrays import read_batches, read_imitation
from shiftlab.pipeline.readers.columns import ReadOptions, check_size, find_roles, match_roles, role_names
from shiftlab.pipeline.readers.rows import Rows
from shiftlab.pipeline.readers.tables import read_chunks
from shiftlab.pipeline.readers.text import open_text

CHUNK_ROWS = 50_000
PACKED = "BCJNG"
"""How an LZ4 frame begins, in base 64."""

type Record = dict[str, Any]


def read_json(paths: Sequence[Path], options: ReadOptions) -> Rows:
    return _read_records(chain.from_iterable(_json_records(path, options.columns) for path in paths), options)


def _json_records(path: Path, given: Mapping[str, str]) -> Iterator[Record]:
    with open_text(path) as text:
        lines = ((number, line.strip("\ufeff \t\n")) for number, line in enumerate(text, start=1))
        lines = (each for each in lines if each[1] and not each[1].startswith(("//", "```")))
        for index, (number, line) in enumerate(lines):
            try:
                document = json.loads(line)
            except json.JSONDecodeError:
                # One document over many lines, unless others came before it.
                document = _document([(number, line), *(() if index else lines)])
            yield from _unwrapped(document, given)


def _document(lines: Sequence[tuple[int, str]]) -> Any:
    try:
        return json.loads("\n".join(line for _, line in lines))
    except json.JSONDecodeError as error:
        raise InputError(f"line {lines[error.lineno - 1][0]}: cut off, or not JSON ({error.msg})") from None


def _unwrapped(document: Any, given: Mapping[str, str]) -> Iterator[Record]:
    if isinstance(document, list):
        yield from chain.from_iterable(_unwrapped(each, given) for each in document)
    elif not isinstance(document, dict):
        raise InputError(
            f"not a log: it has {str(document)[:40]!r} where an object with named values belongs"
        )
    elif all(isinstance(each, dict) and "0" in each for each in document.values()):
        # pandas writes a column as an object with the row numbers for keys.
        yield {name: list(column.values()) for name, column in document.items()}
    else:
        yield document


def read_parquet(paths: Sequence[Path], options: ReadOptions) -> Rows:
    files = [parquet.ParquetFile(path) for path in paths]
    every, count = files[0].schema_arrow.names, sum(file.metadata.num_rows for file in files)
    check_size(count)
    if every == ["item"]:
        items = (item for file in files for batch in file.iter_batches(64) for item in batch[0].to_pylist())
        return read_batches(map(_rllib_episode, items), options.columns, "record")
    roles = find_roles(every, options.columns)
    names = [every[index] for found in roles.values() for index in found]
    check_size(count, 4 * count * len(names))
    batches = (batch for file in files for batch in file.iter_batches(columns=names))
    first = next(files[0].iter_batches(1, columns=names), None)
    if first is not None and _is_packed_or_batch(first.to_pylist()[0], options.columns):
        return _read_records((record for batch in batches for record in batch.to_pylist()), options)
    chunks = (
        # Lists stay in Arrow, where pandas would make an object of each.
        batch.to_pandas(
            ignore_metadata=True,
            types_mapper=lambda kind: pd.ArrowDtype(kind) if pa.types.is_nested(kind) else None,
        )[names]
        for batch in batches
    )
    return replace(read_chunks(chunks, names, options.columns), names=role_names(every, roles))


def read_arrow(paths: Sequence[Path], options: ReadOptions) -> Rows:
    check_size(0, sum(path.stat().st_size for path in paths))

    def records(path: Path) -> Iterator[Record]:
        with path.open("rb") as file:
            whole = file.read(6) == b"ARROW1"
        table = (pa.ipc.open_file if whole else pa.ipc.open_stream)(path).read_all()
        return (record for batch in table.to_batches(256) for record in batch.to_pylist())

    return _read_records(chain.from_iterable(map(records, paths)), options)


def _is_packed_or_batch(record: Record, given: Mapping[str, str]) -> bool:
    return any(map(_is_packed, record.values())) or _is_batch(record, given)


def _is_packed(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(PACKED)


def _is_batch(record: Record, given: Mapping[str, str]) -> bool:
    """Whether it has a list of rewards. A list of one is a step's, unless the observation is in one too."""
    names = list(record)
    roles = find_roles(names, given)
    reward, seen = (_unpacked(record[names[roles[role][0]]]) for role in ("reward", "obs"))
    return np.ndim(reward) > 0 and (len(reward) > 1 or np.ndim(seen) > 1 or "type" in record)


def _read_records(records: Iterable[Record], options: ReadOptions) -> Rows:
    given = options.columns
    records = map(_one_agent, records)
    if (first := next(records, None)) is None:
        raise InputError("there are no rows")
    names = list(first)
    roles = match_roles(names, given)
    nested = [
        each for each in first.values() if isinstance(each, list) and each and isinstance(each[0], dict)
    ]
    if "reward" not in roles and len(nested) == 1:
        # Steps or episodes in a list, beside what holds for all of them.
        (key,) = (name for name, each in first.items() if each is nested[0])
        inner = (
            {name: value for name, value in outer.items() if name != key} | each
            for outer in chain([first], records)
            for each in outer[key]
        )
        return _read_records(inner, options)
    used = [names[index] for found in roles.values() for index in found]
    whole = (
        record | {name: _unpacked(record[name]) for name in used if _is_packed(record.get(name))}
        for record in chain([first], records)
    )
    if not _is_batch(first, given):
        return _read_steps(whole, given)
    if {"obs", "acts", "infos", "terminal"} <= set(first):
        if "TimeLimit.truncated" in first["infos"][-1]:
            whole = (each | {"truncated": _timed_out(each)} for each in whole)
        return read_imitation(whole, options)
    return read_batches(whole, given, "record")


def _timed_out(trajectory: Record) -> bool:
    return bool(json.loads(trajectory["infos"][-1]).get("TimeLimit.truncated"))


def _read_steps(steps: Iterator[Record], given: Mapping[str, str]) -> Rows:
    chunks = (pd.DataFrame(chunk) for chunk in batched(steps, CHUNK_ROWS, strict=False))
    first = next(chunks)
    names = list(first.columns)
    return read_chunks((each.reindex(columns=names) for each in chain([first], chunks)), names, given)


def _one_agent(record: Record) -> Record:
    batches = record.get("policy_batches", {"": record})
    if len(batches) > 1:
        raise InputError(f"it logs several policies ({', '.join(batches)}); only one agent is supported")
    return dict(*batches.values())


def _unpacked(value: Any) -> Any:
    """RLlib's compressed arrays are pickles, which are read as data only."""
    if not _is_packed(value):
        return value
    stream, parts = pa.input_stream(pa.py_buffer(base64.b64decode(value)), compression="lz4"), []
    while part := stream.read(2**16):
        parts.append(part)
        check_size(0, 2**16 * len(parts))
    found = unpickle_inert(b"".join(parts))
    return (
        {key: np.asarray(each) for key, each in found.items()}
        if isinstance(found, dict)
        else np.asarray(found)
    )


def _rllib_episode(packed: bytes) -> Record:
    """A stretch of an episode, as RLlib's recorder packs it."""

    def decoded(found: dict[Any, Any]) -> Any:
        # An array of objects is a pickle, and only holds `infos`.
        if b"nd" not in found or found.get(b"kind"):
            return found
        return np.frombuffer(found[b"data"], found[b"type"]).reshape(found.get(b"shape", ()))

    state = msgpack.unpackb(packed, object_hook=decoded)
    buffers = {name: state[name] for name in ("observations", "actions", "rewards")}
    buffers |= {
        name: each for name, each in (state["extra_model_outputs"] or {}).items() if name == "action_logp"
    }
    record = {name: each["data"][each["lookback"] :] for name, each in buffers.items()}
    flags = {"terminateds": state["is_terminated"], "truncateds": state["is_truncated"]}
    return (
        record
        | flags
        | {"eps_id": state["id_"], "step": state["t_started"] + np.arange(len(record["rewards"]))}
    )
