"""The jobs of one run or several, as tidy tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftlab.reports import records
from shiftlab.reports.records import Record, RecordError
from shiftlab.reports.render.chart import Chart
from shiftlab.reports.render.text import slug
from shiftlab.reports.study.ranking import ranking
from shiftlab.reports.study.results import KEYS, Study, studies
from shiftlab.reports.study.section import Section
from shiftlab.reports.sweep.figures import against
from shiftlab.reports.sweep.grid import Grid


@dataclass(frozen=True, repr=False)
class Runs:
    """`jobs` are by their paths, which lie in `RUN/jobs`."""

    jobs: Mapping[Path, Record]

    @classmethod
    def read(cls, jobs: Iterable[Path]) -> Runs:
        return cls({job: records.read(job) for job in jobs})

    def __repr__(self) -> str:
        return f"<Runs: {len(self.jobs)} jobs, {len(self.studies)} settings>"

    @cached_property
    def by_run(self) -> dict[str, list[Record]]:
        """A run is named by as much of its path as tells it from the others."""
        paths = {job: _run_of(job) for job in self.jobs}
        distinct, length = set(paths.values()), 1
        while len({path.parts[-length:] for path in distinct}) < len(distinct):
            length += 1
        found: dict[str, list[Record]] = {}
        for job, path in paths.items():
            found.setdefault(Path(*path.parts[-length:]).as_posix(), []).append(self.jobs[job])
        return found

    @cached_property
    def studies(self) -> list[Study]:
        """Where runs have equal settings and different results, the run counts as a setting."""
        try:
            found = studies(list(self.jobs.values()))
            _ = [study.fits for study in found]
        except RecordError:
            runs = self.by_run.items()
            found = studies(
                [replace(job, config={"run": run, **job.config}) for run, own in runs for job in own]
            )
        return found

    @cached_property
    def sections(self) -> list[Section]:
        swept = len(self.studies) > 1
        return [
            Section(study, f"{number}_{slug(study.title)}/" * swept)
            for number, study in enumerate(self.studies, 1)
        ]

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.studies)

    @property
    def settings(self) -> pd.DataFrame:
        """A row for each setting, numbered from 1, and a column for each swept key."""
        numbers = pd.RangeIndex(1, len(self.studies) + 1, name="setting")
        return pd.DataFrame([study.setting for study in self.studies], numbers)

    @cached_property
    def fits(self) -> pd.DataFrame:
        """The rows of `results.csv`."""
        fits = pd.concat([study.fits for study in self.studies], ignore_index=True)
        return fits.drop(columns=["curve", "predictions"])

    @property
    def errors(self) -> pd.DataFrame:
        """RMSE as a share of the value, at the λ chosen `offline` and at the `oracle`'s."""
        return self.grid.errors.join(self.settings, "setting")

    @cached_property
    def ranking(self) -> pd.DataFrame:
        return ranking(self.grid.compared)

    @property
    def predictions(self) -> pd.DataFrame:
        """The rows of `predictions.csv`."""
        values = [each for study in self.studies for each in study.column("predictions")]
        return _by_state(self.fits[list(dict.fromkeys([*KEYS, *self.settings]))], values)

    @property
    def true_values(self) -> pd.DataFrame:
        """The rows of `true_values.csv`."""
        jobs = [
            ({"env": env, "seed": record.config["seed"], **study.setting}, outcome.true_values)
            for study in self.studies
            for env in study.envs
            for record, outcome in study.finished(env)
        ]
        keys, values = zip(*jobs, strict=True)
        return _by_state(pd.DataFrame(keys), values)

    def against(self, key: str, by: str | None = None) -> Chart:
        """Error against a swept key, with a panel for each value of `by`: another key, `env` or `dataset`."""
        if key not in self.settings or by not in (None, "env", "dataset", *self.settings):
            raise ValueError(f"the swept keys are {list(self.settings)}; `by` may also be env or dataset")
        return against(self.grid, key, by)

    def figures(self, setting: int = 1) -> dict[str, Chart]:
        """The figures of one setting's report, by their file names."""
        if setting not in self.settings.index:
            raise ValueError(f"the settings are numbered from 1 to {len(self.studies)}")
        return self.sections[setting - 1].figures


def _run_of(job: Path) -> Path:
    return next((each for each in job.parents if each.name == "jobs"), job).parent.resolve()


def _by_state(keys: pd.DataFrame, values: Sequence[Any]) -> pd.DataFrame:
    """Beside `keys`, a column for each evaluation state and then each start state."""
    padded = np.full((2, len(values), max(each.shape[1] for each in values)), np.nan)
    for row, each in enumerate(values):
        padded[:, row, : each.shape[1]] = each
    starts, states = map(pd.DataFrame, padded)
    return pd.concat([keys, states.add_prefix("state_"), starts.add_prefix("start_")], axis=1)
