"""Jobs' records as tables, split wherever a setting differs so that only seeds are ever averaged."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlab.reports.records import Outcome, Record, RecordError
from shiftlab.reports.study import chapter
from shiftlab.reports.study.oracle import CELL, at_oracle, positions, ratio, summarize

NOISY_MIXTURES = ("noisy", "noisy+2x_random")
NO_FEATURES = "none"
METHOD = ["features", "estimator"]
KEYS = ["env", "seed", "features", "dataset", "estimator", "ridge"]
ASSESSED = ["spectral_radius", "selected", "verdict"]
NOT_SETTINGS = {
    "objective",
    "seed",
    "ridge",
    "profile",
    "reproduce",
    "theory",
    "until",
    "every_policy",
    "store",
    "out",
    "collectors.random",
    "collectors.noisy",
    "train.save_minutes",
    "train.keep_state",
}
"""Keys that are columns of the results already, or that cannot change them."""

Method = tuple[str, str]
"""A feature map's name and an estimator's."""


@dataclass(frozen=True)
class Study:
    """Jobs that differ only in task and seed. `setting` holds their values of what was swept."""

    setting: Mapping[str, Any]
    records: Sequence[Record]

    @property
    def title(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in self.setting.items() if value is not None)

    @cached_property
    def envs(self) -> list[str]:
        return sorted({record.env for record in self.records})

    def finished(self, env: str) -> list[tuple[Record, Outcome]]:
        """One job for each of the task's seeds."""
        return [job for (task, _), job in self._jobs.items() if task == env]

    @cached_property
    def _jobs(self) -> dict[tuple[str, int], tuple[Record, Outcome]]:
        """A sweep over methods has several jobs a seed, and each knows only of its own feature maps."""
        done: dict[tuple[str, int], tuple[Record, Outcome]] = {}
        for record in self.records:
            if outcome := record.outcome:
                key, about = (record.env, record.config["seed"]), outcome.about
                other = done.get(key, (record, outcome))[1].about
                about = replace(
                    about,
                    floors={**other.floors, **about.floors},
                    bandwidths={**other.bandwidths, **about.bandwidths},
                    weaker_estimates=other.weaker_estimates or about.weaker_estimates,
                )
                done[key] = record, replace(outcome, about=about)
        return dict(sorted(done.items()))

    def seeds(self, env: str) -> int:
        """How many were asked for."""
        return len({record.config["seed"] for record in self.records if record.env == env})

    @cached_property
    def fits(self) -> pd.DataFrame:
        # A fit has its own λ, or none.
        beside = {key: value for key, value in self.setting.items() if key != "ridge"}
        rows = [
            {
                "env": record.env,
                "seed": record.config["seed"],
                **fit.row,
                "gamma": record.config["gamma"],
                "samples": record.config["samples"],
                **beside,
                "curve": fit.curve,
                "predictions": fit.predictions,
            }
            for record in sorted(self.records, key=_longest_sweep_first)
            if record.outcome
            for fit in record.outcome.fits
        ]
        frame = pd.DataFrame(rows)
        # Not every estimator has these.
        frame = frame.reindex(columns=list(dict.fromkeys([*frame, *ASSESSED])))
        frame = frame.assign(selected=frame.selected.eq(True)).astype(
            {"ridge": float, "spectral_radius": float}
        )
        distinct = frame.drop_duplicates([*KEYS, "rmse"])
        truths = frame.drop_duplicates(["env", "seed", "true_value"])
        clashes = pd.concat([distinct[distinct.duplicated(KEYS)], truths[truths.duplicated(["env", "seed"])]])
        if len(clashes):
            env, seed = clashes.iloc[0][["env", "seed"]]
            raise RecordError(
                f"two jobs for {env}, seed {seed} have the same settings and different results, as after "
                "a change of code, targets or machine; keep them in separate runs"
            )
        frame = distinct.reset_index(drop=True)
        # Runs with different λ lists have each made a choice.
        return frame.assign(selected=frame.selected & ~frame.duplicated(["seed", *CELL, "selected"]))

    def column(self, name: str) -> NDArray[Any]:
        """Of `fits`. A sweep looks up cells by the thousand, for which pandas is too slow."""
        return self._columns[name]

    @cached_property
    def _columns(self) -> dict[Any, NDArray[Any]]:
        return {name: column.to_numpy() for name, column in self.fits.items()}

    @cached_property
    def cells(self) -> dict[tuple[str, str, str, str], list[int]]:
        """The rows of `fits` for each (env, features, estimator, dataset)."""
        return positions(zip(*map(self.column, CELL), strict=True))

    @cached_property
    def sizes(self) -> NDArray[Any]:
        """For each fit, the root mean square of the true values."""
        found = {key: job.size for key, (_, job) in self._jobs.items()}
        return np.array([found[key] for key in zip(self.column("env"), self.column("seed"), strict=True)])

    @cached_property
    def errors(self) -> pd.DataFrame:
        """Each seed's RMSE as a share of the value, at the λ chosen `offline` and at the `oracle`'s."""
        case, rows = ["seed", *CELL], np.concatenate([self.oracle[key].rows for key in self.cells])
        offline = self.chosen.set_index(case).rmse
        errors = self.fits[KEYS[:-1]].take(rows).reset_index(drop=True)
        found = offline.reindex(pd.MultiIndex.from_frame(errors[case])), self.column("rmse")[rows]
        return errors.assign(
            offline=ratio(found[0], self.sizes[rows], 0), oracle=ratio(found[1], self.sizes[rows], 0)
        )

    @cached_property
    def by_ridge(self) -> pd.DataFrame:
        return summarize(self.fits)

    @cached_property
    def oracle(self) -> dict[tuple[str, ...], Any]:
        """The summary at the oracle λ of each (env, features, estimator, dataset)."""
        best: Any = at_oracle(self.by_ridge).itertuples()
        return {(row.env, row.features, row.estimator, row.dataset): row for row in best}

    @cached_property
    def chosen(self) -> pd.DataFrame:
        """Each seed's fit at the λ chosen offline. Where every λ diverges, its errors are infinite."""
        fits = self.fits.assign(selected=self.fits.selected | self.fits.ridge.isna())
        # In format 1 a plug-in has no verdict, as no λ was chosen for it.
        fits = fits[fits.verdict.notna() | fits.selected]
        first = fits.sort_values("selected", ascending=False, kind="stable").drop_duplicates(["seed", *CELL])
        errors = {name: first[name].where(first.selected, np.inf) for name in ("rmse", "start_rmse")}
        return first.assign(**errors).sort_index()

    @cached_property
    def methods(self) -> list[Method]:
        return list(dict.fromkeys(key[1:3] for key in self.cells))

    @cached_property
    def lead(self) -> Method:
        """The method that others are set beside: the chapter's, or the nearest to it that ran."""
        features, estimator = chapter.FQI
        return min(
            self.methods, key=lambda each: (each[1] != estimator, each[0] != features, each[0] == NO_FEATURES)
        )

    @cached_property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(key[3] for key in self.cells))

    @property
    def weaker_datasets(self) -> list[str]:
        return [name for name in self.datasets if name.removeprefix("target+weaker_").isdigit()]

    @property
    def random_shares(self) -> dict[str, float]:
        """The mixtures of D* and random data alone, from the least random."""
        found = (re.fullmatch(r"target\+([\d.e-]+)x_random", name) for name in self.datasets)
        return dict(sorted(((each[0], float(each[1])) for each in found if each), key=lambda item: item[1]))

    @property
    def random_datasets(self) -> list[str]:
        """D* and its random mixtures, and with them any of the user's own."""
        return [name for name in self.datasets if name not in (*self.weaker_datasets, *NOISY_MIXTURES)]


def _longest_sweep_first(record: Record) -> tuple[str, int, int]:
    return record.env, record.config["seed"], -len(record.config["ridge"])


def studies(records: Sequence[Record]) -> list[Study]:
    """One for each setting that has a finished job."""
    settings = _as_swept(records)
    values: dict[tuple[str, str], set[Any]] = {}
    for record, setting in zip(records, settings, strict=True):
        for key, value in setting.items():
            values.setdefault((key, record.env), set()).add(value)
    # Tasks differ in their own settings, but a page has one of each of these.
    shared = [key for key in ("gamma", "samples", "ridge") if len({each[key] for each in settings}) > 1]
    swept = list(dict.fromkeys([*shared, *(key for (key, _), seen in values.items() if len(seen) > 1)]))
    groups = positions(tuple(setting.get(key) for key in swept) for setting in settings)
    return [
        Study(dict(zip(swept, group, strict=True)), [records[index] for index in members])
        for group, members in groups.items()
        if any(records[index].outcome for index in members)
    ]


def _as_swept(records: Sequence[Record]) -> list[dict[str, Any]]:
    """With a key for each of a task's arguments, for a lone λ, and for each share of like mixtures."""
    configs, settings = [record.config for record in records], []
    arguments = dict.fromkeys(name for config in configs for name in config["env"]["kwargs"])
    lone = all(len(config["ridge"]) == 1 for config in configs)
    alike = len({repr([sorted(each) for each in config["mixtures"]]) for config in configs}) == 1
    for config in configs:
        setting = {f"env.kwargs.{name}": _single(config["env"]["kwargs"].get(name)) for name in arguments}
        setting |= _flatten({**config, "mixtures": dict(enumerate(config["mixtures"]))} if alike else config)
        del setting["env.kwargs"]
        settings.append(setting | {"ridge": config["ridge"][0] if lone else None})
    return settings


def flat_settings(record: Record) -> dict[str, Any]:
    """The settings that can change a result, by their dotted keys."""
    return dict(_flatten(record.config))


def _flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in config.items():
        key = f"{prefix}{name}"
        if key in NOT_SETTINGS:
            continue
        # A task's arguments count as one value, so that giving one differs from leaving it out.
        if isinstance(value, Mapping) and key != "env.kwargs":
            yield from _flatten(value, key + ".")
        else:
            yield key, _single(value)


def _single(value: Any) -> Any:
    return json.dumps(value, sort_keys=True) if isinstance(value, list | Mapping) else value


def task_title(env: str) -> str:
    return chapter.TITLES.get(env, env)


def estimator_title(estimator: str) -> str:
    return chapter.ESTIMATORS.get(estimator, estimator)


def method_title(method: Method) -> str:
    return estimator_title(method[1]) + ("" if method[0] == NO_FEATURES else f", {method[0]}")


def method_phrase(method: Method) -> str:
    return estimator_title(method[1]) + ("" if method[0] == NO_FEATURES else f" with {method[0]} features")


def dataset_title(dataset: str) -> str:
    """`target+2x_random` as `+2× random`, beside `D*` itself."""
    if dataset == "target":
        return "D*"
    if dataset.startswith(("target+", "noisy+")):
        return dataset.removeprefix("target").replace("x_", "× ").replace("_", " ")
    return dataset
