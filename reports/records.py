"""What a job leaves in its folder of a run. A report needs nothing else."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

FORMAT = 1
RECORD, ARRAYS = "job.json", "arrays.safetensors"
THEORY = "theory.json"


class RecordError(ValueError):
    pass


@dataclass(frozen=True)
class FitRecord:
    """A row of results, the RMSE by round, and final predictions shaped like the true values."""

    row: Mapping[str, Any]
    curve: NDArray[Any]
    predictions: NDArray[Any]


@dataclass(frozen=True)
class Outcome:
    """`true_values` and their standard errors are (start states, evaluation states) by episode."""

    about: Mapping[str, Any]
    fits: Sequence[FitRecord]
    true_values: NDArray[Any]
    true_errors: NDArray[Any]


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


def record_files(folder: Path) -> list[Path]:
    return [folder / name for name in (RECORD, ARRAYS) if (folder / name).exists()]


def write(folder: Path, record: Record) -> None:
    folder.mkdir(parents=True, exist_ok=True)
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
        (folder / ARRAYS).write_bytes(save(arrays))
        described |= {"about": outcome.about, "fits": [fit.row for fit in outcome.fits]}
    # The record comes last and whole, as it vouches for the arrays.
    draft = folder / f"{RECORD}.draft"
    draft.write_text(json.dumps(described, indent=1), encoding="utf-8")
    draft.replace(folder / RECORD)


def read(folder: Path) -> Record:
    with _described(folder / RECORD) as described:
        outcome = None
        if "fits" in described:
            arrays = load_file(folder / ARRAYS)
            fits = [
                FitRecord(row, arrays[f"curve_{index}"], arrays[f"predictions_{index}"])
                for index, row in enumerate(described["fits"])
            ]
            outcome = Outcome(described["about"], fits, arrays["true_values"], arrays["true_errors"])
        return Record(described["config"], described["versions"], outcome, described["error"])


def read_theory(path: Path) -> dict[str, Any]:
    with _described(path) as described:
        return {name: described[name] for name in ("settings", "rows")}


@contextmanager
def _described(path: Path) -> Iterator[Any]:
    try:
        described = json.loads(path.read_bytes())
        if described["format"] > FORMAT:
            raise RecordError(f"{path} has run format {described['format']}; this shiftlab reads {FORMAT}")
        yield described
    except (OSError, KeyError, TypeError, UnicodeDecodeError, json.JSONDecodeError, SafetensorError) as error:
        raise RecordError(f"{path.parent} is damaged ({type(error).__name__}: {error})") from error
