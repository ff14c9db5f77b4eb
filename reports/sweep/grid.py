"""What a sweep varied, and which of its errors may be compared."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from shiftlab.reports.render.drawing import Pen
from shiftlab.reports.render.text import listed
from shiftlab.reports.study.oracle import positions
from shiftlab.reports.study.pens import method_pens
from shiftlab.reports.study.results import Method, Study

FEW_VALUES = 8


@dataclass(frozen=True)
class Grid:
    studies: Sequence[Study]

    @cached_property
    def values(self) -> dict[str, list[Any]]:
        """For each key that differs between the settings, its value in each."""
        found = {key: [study.setting[key] for study in self.studies] for key in self.studies[0].setting}
        return {key: values for key, values in found.items() if len(set(values)) > 1}

    @cached_property
    def keys(self) -> dict[str, list[str]]:
        """Each key that varies on its own, with those that only ever change along with it.

        The first has the most values. Under a search every key has as many as there are trials.
        """
        groups: dict[Any, list[str]] = {}
        for key, values in self.values.items():
            parts = tuple(map(tuple, positions(values).values()))
            groups.setdefault(parts if len(parts) <= FEW_VALUES else key, []).append(key)
        ordered = sorted(groups.values(), key=lambda keys: -len(self.levels(keys[0])))
        return {first: rest for first, *rest in ordered}

    def levels(self, key: str) -> list[Any]:
        return in_order(study.setting[key] for study in self.studies)

    def levels_text(self, key: str) -> str:
        levels = self.levels(key)
        if len(levels) > FEW_VALUES and all(map(is_number, levels)):
            return f"{len(levels)} values from {value_text(levels[0])} to {value_text(levels[-1])}"
        return listed(map(value_text, levels))

    @cached_property
    def errors(self) -> pd.DataFrame:
        """Every study's, with its number as `setting`."""
        found = {number: study.errors for number, study in enumerate(self.studies, 1)}
        return pd.concat(found, names=["setting"]).reset_index("setting").reset_index(drop=True)

    @cached_property
    def compared(self) -> pd.DataFrame:
        """The errors on the tasks and mixtures of all settings, so that none wins by having the easy ones."""
        errors = self.errors
        for name in ("env", "dataset"):
            shared = errors.groupby(name).setting.transform("nunique") == len(self.studies)
            if name == "dataset" and self.over_mixtures:
                errors = errors[~shared | shared.groupby(errors.setting).transform("all")]
            elif shared.any():
                errors = errors[shared]
        return errors

    @cached_property
    def over_mixtures(self) -> bool:
        """Whether the mixtures were the question, so that a setting is judged on those that set it apart."""
        swept = [key.partition(".")[0] == "mixtures" for key in self.values]
        common = set.intersection(*(set(study.datasets) for study in self.studies))
        return any(swept) and (all(swept) or all(set(study.datasets) - common for study in self.studies))

    @cached_property
    def pens(self) -> dict[Method, Pen]:
        return method_pens(dict.fromkeys(method for study in self.studies for method in study.methods))


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def in_order(values: Iterable[Any]) -> list[Any]:
    distinct = list(dict.fromkeys(values))
    return sorted(distinct) if all(map(is_number, distinct)) else distinct


def value_text(value: Any) -> str:
    """Much as it is typed on the command line."""
    if value is None:
        return "unset"
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, str):
        return value.replace('"', "") if value.startswith(("[", "{")) else value
    return json.dumps(value)
