"""What running jobs read, so that pruning leaves it. A lease is a list of names that counts while locked."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from shiftlab.pipeline.folders import locked

LEASES = ".leases"


@contextmanager
def lease(root: Path) -> Iterator[Path]:
    """A file in which to list artifacts, a name a line."""
    file = root / LEASES / f"{uuid.uuid4().hex}.txt"
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with locked(file.with_suffix(".lock")):
            yield file
    finally:
        _end(file)


def leased(root: Path) -> set[str]:
    """Where the file system has no locks, a killed job's lease cannot be told from a live one, and stays."""
    names: set[str] = set()
    for file in (root / LEASES).glob("*.txt"):
        with suppress(Timeout), locked(file.with_suffix(".lock"), wait=False) as abandoned:
            if abandoned:
                _end(file)
        with suppress(FileNotFoundError):
            names.update(file.read_text(encoding="utf-8").splitlines())
    return names


def _end(file: Path) -> None:
    for each in (file, file.with_suffix(".lock")):
        each.unlink(missing_ok=True)
