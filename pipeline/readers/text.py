"""A text file in any encoding, compressed or not."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable
from compression import zstd
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.readers.columns import check_size

HEAD_BYTES = 2**18
OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}


def open_text(path: Path) -> IO[str]:
    check_size(0, path.stat().st_size)
    opener = OPENERS.get(path.suffix.lower(), open)
    with opener(path, "rb") as file:
        head = file.read(HEAD_BYTES)
    if len(head) == HEAD_BYTES:
        # Half a character would rule out the true encoding. A line end at an even offset splits none.
        head = head[: 2 * head[::2].rfind(b"\n")]
    # A table of numbers has no words by which to tell UTF-8 from its rivals.
    matches = charset_normalizer.from_bytes(head, threshold=0.5)
    match = min(matches, key=lambda each: each.encoding != "utf_8", default=None)
    if match is None:
        raise InputError("not a log: it is neither text, HDF5, npz nor Parquet")
    return io.TextIOWrapper(opener(path, "rb"), match.encoding, "backslashreplace")
