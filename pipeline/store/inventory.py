"""What a store holds, and removing some of it."""

import re
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.folders import locked
from shiftlab.pipeline.store.leases import leased

STAGES = (
    "train", "pick", "truth", "collect", "features", "moments", "assess", "estimate", "rank", "floor",
    "job", "theory", "report",
)  # fmt: skip
NAME = re.compile(r"[\w-]+-[0-9a-f]{20}(?:\.(partial|draft)(?:-[0-9a-f]{8})?)?")
KINDS = {None: "finished", "partial": "resumable", "draft": "leftover"}


@dataclass(frozen=True)
class Entry:
    path: Path
    kind: str
    size: int


def entries(root: Path) -> Iterator[Entry]:
    """Only what the store itself made, as `root` may be any folder."""
    if not root.is_dir():
        raise InputError(f"store: there is no folder {root}")
    for stage in STAGES:
        for path in sorted((root / stage).glob("*")):
            if (match := NAME.fullmatch(path.name)) and path.is_dir() and not path.is_symlink():
                yield Entry(path, KINDS[match[1]], sum(map(_size, path.rglob("*"))))


def prune(root: Path, stages: Collection[str], resumable: bool) -> Iterator[tuple[Entry, bool]]:
    """Remove `stages` and what killed jobs left. Each comes with whether it went: a running job's stay."""
    if unknown := set(stages) - set(STAGES):
        raise InputError(f"store: no stage {min(unknown)!r}; allowed: {', '.join(STAGES)}")
    for entry in list(entries(root)):
        wanted = {"finished": entry.path.parent.name in stages, "resumable": resumable, "leftover": True}
        if wanted[entry.kind]:
            yield entry, _remove(entry.path, root)


def _remove(path: Path, root: Path) -> bool:
    try:
        with locked(path.with_suffix(".lock"), wait=False):
            if path.stem in leased(root):
                return False
            shutil.rmtree(path)
    except Timeout, FileNotFoundError:
        return False
    return True


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
