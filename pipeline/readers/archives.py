"""Opening users' files, so that a damaged or oversized one gives one line."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from shiftlab.pipeline.errors import InputError


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Whatever a parser raises on a damaged file becomes one line that names the file."""
    try:
        if not path.exists():
            raise InputError("no such file")
        if path.is_file() and path.stat().st_size == 0:
            raise InputError("the file is empty")
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise InputError(f"{path}: cut off, damaged or not {kind} ({cause})") from error


def open_zip(file: Path | IO[bytes], limit: int) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(file)
    if (size := sum(member.file_size for member in archive.infolist())) > limit:
        archive.close()
        raise InputError(f"it unzips to {size / 2**30:.1f} GiB; the limit is {limit / 2**30:g} GiB")
    return archive
