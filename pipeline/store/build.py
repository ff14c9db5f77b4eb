"""Folders named by what went into them, built once and published by a rename."""

import json
import logging
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from shiftlab.pipeline.config.provenance import reads_behind
from shiftlab.pipeline.errors import InputError, NotStoredError
from shiftlab.pipeline.folders import drafted, locked
from shiftlab.pipeline.store.artifacts import MANIFEST, Artifact, Content, digest, digest_of, write_json
from shiftlab.pipeline.store.leases import lease

FORMAT = 2
"""Since 2, rows are compressed."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    """All that an artifact depends on. Raise `version` when a stage's results change."""

    stage: str
    version: int
    label: str
    settings: Mapping[str, Any]
    inputs: Mapping[str, Content]

    @property
    def ingredients(self) -> dict[str, Any]:
        inputs = {name: content.digest for name, content in self.inputs.items()}
        return {"stage": self.stage, "version": self.version, "settings": self.settings, "inputs": inputs}


class Store:
    def __init__(self, root: Path, building: bool = True) -> None:
        self.root, self.building = root, building
        self.built = self.reused = 0
        self.given: dict[Path, str] = {}
        """The digest of each artifact that `get` has returned."""
        self._lease: Path | None = None

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Until the block ends, no prune removes what `get` has given."""
        if self.root.exists() and not os.access(self.root, os.W_OK):
            yield
            return
        try:
            with lease(self.root) as self._lease:
                yield
        finally:
            self._lease = None

    def path(self, recipe: Recipe) -> Path:
        label = re.sub(r"[^A-Za-z0-9_-]", "_", recipe.label)[:100]
        return self.root / recipe.stage / f"{label}-{digest(recipe.ingredients)[:20]}"

    def get(self, recipe: Recipe, build: Callable[[Path], None]) -> Artifact:
        """The artifact, which `build` writes into an empty folder unless the store has it whole."""
        path = self.path(recipe)
        if self._lease:
            with self._lease.open("a", encoding="utf-8") as file:
                print(path.name, file=file)
        # A prune that began before the lease named the artifact holds this lock until it is done.
        if self._lease or not (artifact := opened(path)):
            if not self.building:
                raise NotStoredError(path)
            with locked(path.with_suffix(".lock")):
                if not (artifact := opened(path)):
                    return self._build(recipe, build, path)
        # What a user's code reads is known only once it has run, so a change leads on to a further key.
        if (reads := {name: digest_of(Path(name)) for name in artifact.reads}) != artifact.reads:
            return self.get(replace(recipe, settings={"of": recipe.settings, "reads": reads}), build)
        self.reused += 1
        self.given[path] = artifact.digest
        return artifact

    def _build(self, recipe: Recipe, build: Callable[[Path], None], path: Path) -> Artifact:
        if path.exists():
            log.warning("%s is damaged; building it again", path)
            shutil.rmtree(path, ignore_errors=True)
        try:
            with drafted(path) as draft:
                _fill(draft, recipe, build)
        except OSError:
            # Where locks do not work, another job may have finished first.
            if not opened(path):
                raise
        self.built += 1
        artifact = opened(path)
        assert artifact is not None
        self.given[path] = artifact.digest
        return artifact


def _fill(draft: Path, recipe: Recipe, build: Callable[[Path], None]) -> None:
    started = time.perf_counter()
    draft.mkdir()
    build(draft)
    files = {
        file.relative_to(draft).as_posix(): _describe(file)
        for file in sorted(draft.rglob("*"))
        if file.is_file()
    }
    seconds = round(time.perf_counter() - started, 3)
    manifest = {"format": FORMAT, **recipe.ingredients, "seconds": seconds, "files": files}
    manifest["digest"] = digest({name: entry["sha256"] for name, entry in files.items()})
    if reads := reads_behind(recipe.settings):
        manifest["reads"] = reads
    write_json(draft / MANIFEST, manifest)


def _describe(file: Path) -> dict[str, Any]:
    stat = file.stat()
    return {"sha256": Content.of_file(file).digest, "size": stat.st_size, "ctime_ns": stat.st_ctime_ns}


def opened(path: Path) -> Artifact | None:
    """The artifact at `path`, unless it is missing or damaged."""
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            raise InputError(f"{path} has store format {manifest['format']}; this shiftlab reads {FORMAT}")
        files = {name: entry["sha256"] for name, entry in manifest["files"].items()}
        present = {file.relative_to(path).as_posix() for file in path.rglob("[!.]*") if file.is_file()}
        if digest(files) != manifest["digest"] or present != {*files, MANIFEST}:
            return None
        if not all(_intact(path / name, entry) for name, entry in manifest["files"].items()):
            return None
    except FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError:
        return None
    reads = manifest.get("reads", {})
    return Artifact(path, digest([files, reads]) if reads else manifest["digest"], files, reads)


def _intact(file: Path, entry: Mapping[str, Any]) -> bool:
    """Only a file that was touched since it was written is read. No program can set its ctime back."""
    stat = file.stat()
    untouched = (stat.st_size, stat.st_ctime_ns) == (entry["size"], entry["ctime_ns"])
    return untouched or bool(Content.of_file(file).digest == entry["sha256"])
