"""What a job leaves in its folder of a run. A report needs nothing else."""

import io
import json
import lzma
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

FORMAT = 1
RECORD, ARRAYS = "job.json", "arrays.safetensors"
THEORY = "theory.json"
UNREADABLE = (
    UnicodeDecodeError,
    json.JSONDecodeError,
    SafetensorError,
    zipfile.BadZipFile,
    lzma.LZMAError,
    EOFError,
)


class RecordError(ValueError):
    pass


@dataclass(frozen=True)
class FitRecord:
    """A row of results, the RMSE by round, and final predictions shaped like the true values."""

    row: Mapping[str, Any]
    curve: NDArray[Any]
    predictions: NDArray[Any]


@dataclass(frozen=True)
class Picked:
    """A policy's value on the episodes that picked it. The random policy has no training step."""

    value: float
    step: int | None = None


@dataclass(frozen=True)
class Gap:
    """The target's mean value less a weaker policy's, with its paired standard error."""

    gap: float
    gap_se: float


@dataclass(frozen=True)
class WeakerEstimates:
    """Each weaker policy's value by one method, or None where that diverges."""

    features: str
    values: Mapping[str, float | None]
    estimator: str = "reweighted"
    """Format 1 does not name it."""


@dataclass(frozen=True)
class About:
    """The policies behind a job's fits. `bandwidths` and `floors` are by feature map."""

    algorithm: str
    train_steps: int | None
    mean_return: float | None
    picked: Mapping[str, Picked]
    gaps: Mapping[str, Gap]
    bandwidths: Mapping[str, float]
    floors: Mapping[str, float]
    weaker_estimates: WeakerEstimates | None = None
    target: str | None = None
    """The digest of the target's weights."""
    shipped: bool = False
    every_policy: Sequence[Mapping[str, Any]] = ()
    """If asked for, the rows of results of the weaker policies too, each with its `policy` and `rows`."""


@dataclass(frozen=True)
class Outcome:
    """`true_values` and their standard errors are (start states, evaluation states) by episode."""

    about: About
    fits: Sequence[FitRecord]
    true_values: NDArray[Any]
    true_errors: NDArray[Any]

    @property
    def size(self) -> float:
        """The root mean square of the evaluation states' values, of which errors are given as shares."""
        return float((self.true_values[1] ** 2).mean() ** 0.5)


@dataclass(frozen=True)
class Record:
    """A job with neither an outcome nor an error has not finished."""

    config: Mapping[str, Any]
    versions: Mapping[str, str]
    outcome: Outcome | None = None
    error: str | None = None

    @property
    def env(self) -> str:
        return str(self.config["env"]["name"])

    @property
    def label(self) -> str:
        return f"{self.env}/{self.config['seed']}"


def jobs_of(run: Path) -> list[Path]:
    found = [path.parent for path in run.glob(f"jobs/**/{RECORD}")]
    return sorted(found, key=lambda job: (len(job.name), job)) + sorted(run.glob("jobs/[!.]*.zip"))


def record_files(job: Path) -> list[Path]:
    return [file for file in (job, job / RECORD, job / ARRAYS) if file.is_file()]


def write(folder: Path, record: Record) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in _contents(record).items():
        (folder / name).write_bytes(content)


def packed(record: Record) -> bytes:
    """A zip of the job's folder, which `read` takes in its place."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in _contents(record).items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_LZMA)
    return buffer.getvalue()


def _contents(record: Record) -> dict[str, bytes]:
    contents = {}
    described = {
        "format": FORMAT,
        "config": record.config,
        "versions": record.versions,
        "error": record.error,
    }
    if outcome := record.outcome:
        arrays = {"true_values": outcome.true_values, "true_errors": outcome.true_errors}
        for index, fit in enumerate(outcome.fits):
            arrays |= {f"curve_{index}": fit.curve, f"predictions_{index}": fit.predictions}
        contents[ARRAYS] = save(arrays)
        described |= {"about": asdict(outcome.about), "fits": [fit.row for fit in outcome.fits]}
    return contents | {RECORD: json.dumps(described, indent=1).encode()}


def read(job: Path) -> Record:
    with _whole(job):
        folder = zipfile.Path(io.BytesIO(job.read_bytes())) if job.is_file() else job
        described, outcome = _described((folder / RECORD).read_bytes(), job / RECORD), None
        if "fits" in described:
            arrays = load((folder / ARRAYS).read_bytes())
            fits = [
                FitRecord(row, arrays[f"curve_{index}"], arrays[f"predictions_{index}"])
                for index, row in enumerate(described["fits"])
            ]
            outcome = Outcome(_about(described["about"]), fits, arrays["true_values"], arrays["true_errors"])
        return Record(described["config"], described["versions"], outcome, described["error"])


def _about(described: dict[str, Any]) -> About:
    weaker = described["weaker_estimates"]
    parts: dict[str, Any] = {
        "picked": {role: Picked(**each) for role, each in described["picked"].items()},
        "gaps": {name: Gap(**each) for name, each in described["gaps"].items()},
        "weaker_estimates": WeakerEstimates(**weaker) if weaker else None,
    }
    return About(**described | parts)


def read_theory(path: Path) -> dict[str, Any]:
    with _whole(path.parent):
        described = _described(path.read_bytes(), path)
        return {name: described[name] for name in ("settings", "rows")}


def _described(content: bytes, path: Path) -> Any:
    described = json.loads(content)
    if described["format"] > FORMAT:
        raise RecordError(f"{path} has run format {described['format']}; this shiftlab reads {FORMAT}")
    return described


@contextmanager
def _whole(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, TypeError, *UNREADABLE) as error:
        raise RecordError(f"{path} is damaged ({type(error).__name__}: {error})") from error
