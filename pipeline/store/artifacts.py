"""Files and folders known by their content."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Content:
    """A file or folder, and the digest that stands for it in the keys of what is built from it."""

    path: Path
    digest: str

    @classmethod
    def of_file(cls, path: Path) -> Content:
        with path.open("rb") as file:
            return cls(path, hashlib.file_digest(file, "sha256").hexdigest())


@dataclass(frozen=True)
class Artifact(Content):
    files: Mapping[str, str]
    reads: Mapping[str, str | None] = field(default_factory=dict)
    """The files that a user's code read in making it, as they then were."""

    def file(self, name: str) -> Content:
        return Content(self.path / name, self.files[name])

    def read_json(self, name: str) -> Any:
        return json.loads((self.path / name).read_text(encoding="utf-8"))


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def digest_of(path: Path) -> str | None:
    """None unless `path` is a file. A large one is read once, until it is touched."""
    if not path.is_file():
        return None
    stat = path.stat()
    return _digest_at(path.absolute(), stat.st_size, stat.st_ctime_ns)


@cache
def _digest_at(path: Path, *_: int) -> str:
    return Content.of_file(path).digest


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1), encoding="utf-8")
