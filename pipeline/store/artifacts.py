"""Files and folders known by their content."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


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

    def file(self, name: str) -> Content:
        return Content(self.path / name, self.files[name])

    def read_json(self, name: str) -> Any:
        return json.loads((self.path / name).read_text(encoding="utf-8"))


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1), encoding="utf-8")
