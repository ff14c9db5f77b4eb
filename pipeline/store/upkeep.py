"""`shiftlab store`."""

from collections.abc import Sequence
from pathlib import Path

from shiftlab.pipeline.store.inventory import entries, prune
from shiftlab.reports.render.layout import aligned
from shiftlab.reports.render.text import counted, size_text


def list_store(root: Path, each: bool) -> None:
    groups: dict[tuple[str, str], list[int]] = {}
    for entry in entries(root):
        name = str(entry.path.relative_to(root)) if each else entry.path.parent.name
        groups.setdefault((name, entry.kind), []).append(entry.size)
    groups["total", ""] = [size for sizes in groups.values() for size in sizes]
    rows = [[*key, f"{len(sizes):,}", size_text(sum(sizes))] for key, sizes in groups.items()]
    print(aligned([["Stage", "State", "Folders", "Size"], *rows], labels=2))


def prune_store(root: Path, stages: Sequence[str], resumable: bool) -> None:
    found = list(prune(root, stages, resumable))
    sizes = [entry.size for entry, removed in found if removed]
    print(f"Removed {counted(len(sizes), 'folder')}, {size_text(sum(sizes))}.")
    if kept := len(found) - len(sizes):
        print(f"Kept {counted(kept, 'folder')} that running jobs use.")
