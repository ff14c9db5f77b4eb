"""Writing safely: every file whole, and only over what shiftlab itself made.

A command claims its folder before any work, and publishes into it afterwards:

    folder = claim(out, EVALUATION, "--out")
    ...
    with folder.drafting() as draft:
        (draft / "index.html").write_text(...)
"""

import errno
import hashlib
import html
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from shiftlab.pipeline.errors import InputError

LEDGERS = ".shiftlab"
NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS)

type Ledger = dict[str, list[str] | None]
"""For each path, the digests that shiftlab gave it; None where a job writes as it goes."""


@dataclass(frozen=True)
class Output:
    """A kind of output, and glob patterns for all the files that it may write."""

    name: str
    patterns: tuple[str, ...]


PAGE = (
    "index.html",
    *(f"tables/**/*.{suffix}" for suffix in ("csv", "md", "tex")),
    *(f"figures/**/*.{suffix}" for suffix in ("png", "pdf")),
)
REPORT_DATA = ("results.csv", "true_values.csv", "predictions.csv", "summary.txt")
RUN_FILES = (
    "run.json", "run.log", "multirun.yaml", "optimization_results.yaml", ".hydra", ".submitit",
)  # fmt: skip
JOB_FILES = ("job.json", "arrays.safetensors", "job.log", ".hydra")

EVALUATION = Output("evaluation", (*PAGE, "evaluation.json"))
INSPECTION = Output("inspection", (*PAGE, "inspection.json"))
REPORT = Output("report", (*PAGE, *REPORT_DATA, "settings/*.html"))
THEORY = Output("theory", ("theory.json",))
RUN = Output("run", (*RUN_FILES, "jobs/*.zip", *(f"jobs/*/{name}" for name in JOB_FILES)))


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Where to write the file or folder that becomes `path`. A kill or a fault never leaves part of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.draft-{uuid.uuid4().hex[:8]}")
    try:
        yield draft
        draft.replace(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            draft.unlink()


def copy_files(source: Path, destination: Path, names: Iterable[str]) -> None:
    for name in names:
        with drafted(destination / name) as draft:
            shutil.copyfile(source / name, draft)


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[bool]:
    """Hold a lock, or raise `filelock.Timeout`. False where the file system has no locks."""
    with ExitStack() as stack:
        try:
            held = bool(stack.enter_context(FileLock(path, blocking=wait, fallback_to_soft=False)))
        except OSError as error:
            if error.errno not in NO_LOCKS:
                raise
            held = False
        yield held


def claim(path: Path, output: Output, subject: str) -> Folder:
    """The folder, unless writing `output` there could touch anything but an earlier one. Writes nothing."""
    folder = Folder(path := path.expanduser(), output, subject)
    nearest = next(each for each in (path, *path.parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{subject}: {nearest} is not a folder that can be written to")
    patterns = list(output.patterns)
    if not ((path / LEDGERS).exists() or any(map(folder._of_format_1, (RUN, REPORT, THEORY, EVALUATION)))):
        # In a folder that is all the user's, their `figures` is not ours to add to.
        patterns += [pattern.partition("/")[0] for pattern in patterns]
    folder._refuse_others(each for pattern in patterns for each in path.glob(pattern))
    return folder


@dataclass(frozen=True)
class Folder:
    """One kind of output in a folder. `subject` is the flag or key that named it."""

    path: Path
    output: Output
    subject: str

    @property
    def files(self) -> list[Path]:
        """What shiftlab wrote here earlier, and nobody has changed."""
        return [
            file
            for name, digests in self._ledger().items()
            if (file := self.path / name).exists()
            and not file.is_symlink()
            and (digests is None or (file.is_file() and _digest(file) in digests))
        ]

    @contextmanager
    def drafting(self, adding: bool = False) -> Iterator[Path]:
        """An empty folder, published if the block ends well."""
        with TemporaryDirectory() as draft:
            yield Path(draft)
            self.publish(Path(draft), adding=adding)

    def publish(self, source: Path, names: Iterable[str] | None = None, adding: bool = False) -> None:
        """Copy in the files of `source`, or those named. Unless `adding`, the earlier output goes."""
        if names is None:
            names = (each.relative_to(source).as_posix() for each in source.rglob("*") if each.is_file())
        new = {name: _digest(source / name) for name in names}
        with locked(self.path / LEDGERS / "ledger.lock"):
            places = {self.path / name: digest for name, digest in new.items()}
            self._refuse_others(
                file for file, digest in places.items() if not (file.is_file() and _digest(file) == digest)
            )
            old, stale = self._ledger(), [] if adding else set(self.files) - set(places)
            # Both contents count as ours until all is in place, as a kill may leave either.
            self._record(old | {name: [*(old.get(name) or ()), digest] for name, digest in new.items()})
            # These two say that the rest is there.
            copy_files(source, self.path, sorted(new, key=("index.html", "results.csv").__contains__))
            for file in stale:
                file.unlink()
                self._tidy(file)
            self._record((old if adding else {}) | {name: [digest] for name, digest in new.items()})

    def reserve(self, paths: Iterable[Path]) -> None:
        """Take files or folders that jobs will write themselves."""
        self._refuse_others(paths := list(paths))
        self._record(self._ledger() | {path.relative_to(self.path).as_posix(): None for path in paths})

    def _ledger(self) -> Ledger:
        file = self.path / LEDGERS / f"{self.output.name}.json"
        if not file.exists():
            found = self._of_format_1(self.output)
            return {each.relative_to(self.path).as_posix(): None for each in found}
        try:
            ledger = dict(json.loads(file.read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(f"{self.subject}: {file} is damaged; choose another folder") from error
        # A folder may have come from someone else, and its ledger speaks for nothing outside it.
        root = self.path.resolve()
        return {name: each for name, each in ledger.items() if root in (root / name).resolve().parents}

    def _record(self, ledger: Ledger) -> None:
        with drafted(self.path / LEDGERS / f"{self.output.name}.json") as draft:
            draft.write_text(json.dumps(ledger, indent=1, sort_keys=True), encoding="utf-8")

    def _refuse_others(self, paths: Iterable[Path]) -> None:
        if others := set(filter(os.path.lexists, paths)) - set(self.files):
            raise InputError(
                f"{self.subject}: {min(others)} is your own, was edited, or belongs to other results; "
                "move it, or choose another folder"
            )

    def _tidy(self, gone: Path) -> None:
        with suppress(OSError):
            for parent in gone.relative_to(self.path).parents[:-1]:
                (self.path / parent).rmdir()

    def _of_format_1(self, output: Output) -> list[Path]:
        """Format 1 kept no ledger, so its files are told by what they hold and by its pages' links."""

        def matches(name: str, pattern: str) -> list[str]:
            file = self.path / name
            return re.findall(pattern, file.read_text("utf-8", "replace")) if file.is_file() else []

        names = []
        if output == RUN and matches("run.json", r'\A\{\s*"versions": \{\s*"shiftlab"'):
            names = ["run.json", "run.log", "jobs/.submitit"]
            names += [
                f"jobs/{job.name}/{name}" for job in self.path.glob("jobs/[0-9]*") for name in JOB_FILES
            ]
        if output == THEORY and matches("theory.json", r'\A\{\s*"format": 1,\s*"settings"'):
            names = ["theory.json"]
        if output == EVALUATION and matches("evaluation.json", r'"dropped_rows": \d+,\s*"start_states"'):
            names = ["evaluation.json"]
        if output == REPORT and matches("results.csv", r"\Aenv,seed,.*,rmse,start_rmse,true_value,"):
            # A pack may keep its data and the chapter's figures without the page.
            figures = self.path.glob("figures/figure_6_*.png")
            names = [*REPORT_DATA, "figures/growth.png", *(f"figures/{each.name}" for each in figures)]
        if matches("index.html", f"<title>shiftlab {output.name}</title>"):
            links = matches("index.html", r'href="((?:tables|figures)(?:/[^"/.][^"/]*)+)"')
            names += ["index.html", *map(html.unescape, links), *["summary.txt"] * (output == REPORT)]
        return [self.path / name for name in names if (self.path / name).exists()]


def set_aside(*folders: Folder) -> None:
    """Move earlier outputs, which share one folder, to the next `earlier/N` in it."""
    root = folders[0].path
    earlier = next(path for number in count(1) if not (path := root / "earlier" / str(number)).exists())
    for folder in folders:
        if files := folder.files:
            Folder(earlier, folder.output, folder.subject)._record(folder._ledger())
            for file in files:
                (moved := earlier / file.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
                file.rename(moved)
                folder._tidy(file)
            folder._record({})


def _digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
