"""The result of `shiftlab evaluate`, as data and as text."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from shiftlab.offline.estimates import Estimate
from shiftlab.offline.fits import Fit, Trace
from shiftlab.offline.linear.assessment import Assessment
from shiftlab.offline.linear.diagnostics import Diagnostics
from shiftlab.reports.render.layout import Cell, Row, Table, aligned
from shiftlab.reports.render.text import counted, listed, number, ridge_text

PAIRS_IN_FULL = 6


@dataclass(frozen=True)
class Truth:
    """The mean value at fresh start states from the simulator, and the estimate at those same states."""

    value: float
    standard_error: float
    estimate: float | None

    @property
    def error(self) -> float | None:
        return None if self.estimate is None else self.estimate - self.value


@dataclass(frozen=True, repr=False)
class PolicyResult:
    """`estimate` is `estimator`'s, on `features` if it takes any. `others` are by estimator."""

    policy: str
    estimator: str
    features: str | None
    estimate: Estimate
    others: Mapping[str, Estimate]
    truth: Truth | None
    assumed_raw: bool
    notes: Sequence[str]
    trace: Trace | None

    @property
    def value(self) -> float | None:
        return self.estimate.value

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.estimate.interval

    def rank(self) -> float:
        return math.inf if self.value is None else -self.value

    def as_dict(self) -> dict[str, Any]:
        chosen, truth = self.estimate.chosen, self.truth
        described = {"policy": self.policy, **_described(self.estimate), "estimator": self.estimator}
        described |= {"rows_fitted": self.estimate.sweep[0].rows, "features": self.features}
        described["ridge"] = chosen and chosen.ridge
        for field in fields(Assessment):
            if field.name != "selected":
                described[field.name] = _finite(getattr(chosen and chosen.assessment, field.name, None))
        if truth:
            described |= {
                "true_value": truth.value,
                "true_value_standard_error": truth.standard_error,
                "value_at_env_starts": truth.estimate,
                "error": truth.error,
            }
        others = {name: _described(each) for name, each in self.others.items()}
        return described | {"others": others, "notes": list(self.notes)}

    def __repr__(self) -> str:
        value, interval, *_, verdict = _texts(self.estimate)
        return f"{self.policy}: {value} ({interval}), {verdict}"


@dataclass(frozen=True)
class Comparison:
    """`first` has the higher estimate. Without both values there is no difference."""

    first: str
    second: str
    difference: float | None = None
    margin: float | None = None

    @property
    def verdict(self) -> str:
        return "better" if (self.difference or 0) > (self.margin or 0) else "cannot tell"

    def __str__(self) -> str:
        if self.difference is None or self.margin is None:
            return f"{self.first} against {self.second}: cannot tell, for want of a value."
        figures = f"difference {number(self.difference)}, margin {number(self.margin)}"
        if self.verdict == "better":
            return f"{self.first} is better than {self.second} ({figures})."
        return f"{self.first} against {self.second}: cannot tell ({figures})."


@dataclass(frozen=True, repr=False)
class Evaluation:
    gamma: float
    horizon: int | None
    transitions: int
    episodes: int
    dropped_rows: int
    start_states: int
    episodes_cut_short: int
    logged_return: float
    repairs: Sequence[str]
    policies: Sequence[PolicyResult]
    comparisons: Sequence[Comparison]

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "policies": [result.as_dict() for result in self.policies],
            "comparisons": [
                vars(each) | {"margin": _finite(each.margin), "verdict": each.verdict}
                for each in self.comparisons
            ],
        }

    @property
    def ranked(self) -> list[PolicyResult]:
        return sorted(self.policies, key=PolicyResult.rank)

    @property
    def logs(self) -> list[str]:
        dropped = f"; {counted(self.dropped_rows, 'row')} without a next state dropped"
        counts = f"{counted(self.transitions, 'transition')} in {counted(self.episodes, 'episode')}"
        return [f"Logs: {counts}{dropped * bool(self.dropped_rows)}.", *self.repairs]

    @property
    def table(self) -> Table:
        rows, records = [], []
        for result in self.ranked:
            method = result.estimator + f" on {result.features}" * bool(result.features)
            at_fresh = []
            if truth := result.truth:
                true = f"{number(truth.value)} ± {number(truth.standard_error)}"
                at_fresh = [_shown(truth.estimate), true, _shown(truth.error)]
            rows.append(Row([result.policy, method], list(map(Cell, _texts(result.estimate) + at_fresh))))
            for name, each in result.others.items():
                rows.append(Row([result.policy, name], list(map(Cell, _texts(each) + [""] * len(at_fresh)))))
        for result in self.policies:
            record = result.as_dict()
            low, high = record.pop("interval") or (None, None)
            others = {f"value_by_{name}": each["value"] for name, each in record.pop("others").items()}
            records.append(record | {"notes": "; ".join(result.notes), "low": low, "high": high} | others)
        header = ["Policy", "Estimator", "Value", "95% interval", "Noise", "Bias", "Verdict"]
        header += ["At fresh starts", "True there", "Error"] if self.policies[0].truth else []
        span = counted(self.horizon, "step") if self.horizon else "infinite horizon"
        title = f"Value at the logs' {counted(self.start_states, 'start state')} (γ = {self.gamma:g}, {span})"
        return Table("values", title, "", header, rows, pd.DataFrame(records))

    @property
    def diagnostics(self) -> Table | None:
        """Of the first linear estimator, if there is one."""
        lines = [
            {"policy": result.policy, "ridge": fit.ridge, "status": fit.status, **vars(fit.assessment)}
            for result in self.policies
            for fit in linear_sweep(result)
            if fit.assessment
        ]
        shown = [field.name for field in fields(Diagnostics)] + ["bellman_residual", "risk"]
        rows = [
            Row(
                [line["policy"], ridge_text(line["ridge"]) + " ✓" * line["selected"]],
                [Cell(number(line[name])) for name in shown],
            )
            for line in lines
        ]
        header = ["Policy", "λ", *(name.replace("_", " ").capitalize() for name in shown)]
        title, note = "Diagnostics at each λ", "✓ marks the λ chosen offline."
        return Table("diagnostics", title, note, header, rows, pd.DataFrame(lines)) if rows else None

    @property
    def verdicts(self) -> list[str]:
        lines = [
            f"{'No value' if each.value is None else each.estimate.verdict.title()} for "
            f"{each.policy}: {each.estimate.reason}."
            for each in self.ranked
            if each.estimate.verdict != "reliable"
        ]
        lines += [f"{each.policy}: {note}." for each in self.ranked for note in each.notes]
        if len(self.comparisons) <= PAIRS_IN_FULL:
            return lines + list(map(str, self.comparisons))
        beaten: dict[str, list[str]] = {}
        for each in self.comparisons:
            if each.verdict == "better":
                beaten.setdefault(each.first, []).append(each.second)
        lines += [f"{name} is better than {listed(worse, len(worse))}." for name, worse in beaten.items()]
        untold = len(self.comparisons) - sum(map(len, beaten.values()))
        return lines + [f"For {counted(untold, 'pair')}, the logs cannot tell."] * bool(untold)

    @property
    def notes(self) -> list[str]:
        notes = [f"The logs' own return, whoever played them, is {number(self.logged_return)}."]
        if self.episodes_cut_short and not self.horizon:
            notes[0] += (
                f" It is cut short: {self.episodes_cut_short:,} of "
                f"{counted(self.start_states, 'episode')} stop "
                "without terminating, while a value counts every later step too."
            )
        notes.append(
            "The interval covers noise, and the bias that grows as a policy leaves the logs. It assumes that "
            "the logged observations hold all that the logging policy saw."
        )
        if self.policies[0].truth:
            notes.append(
                "The last three columns are at fresh start states from the simulator, not at the logs'."
            )
        if any(result.assumed_raw for result in self.policies):
            notes.append(
                "Observations are used as logged. A policy trained with VecNormalize needs --normalization."
            )
        return notes

    def __repr__(self) -> str:
        table = self.table
        notes = [textwrap.fill(note, 100) for note in self.notes]
        parts = [self.logs, [table.title, aligned(table.grid(), table.labels)], self.verdicts, notes]
        return "\n\n".join("\n".join(lines) for lines in parts if lines)


def linear_sweep(result: PolicyResult) -> Sequence[Fit]:
    every = [result.estimate, *result.others.values()]
    return next((each.sweep for each in every if each.sweep[0].assessment), [])


def _finite(value: float | None) -> float | None:
    """JSON has no infinity."""
    return float(value) if value is not None and math.isfinite(value) else None


def _described(found: Estimate) -> dict[str, Any]:
    return {
        "value": found.value,
        "interval": found.interval and list(map(_finite, found.interval)),
        "status": found.status,
        "verdict": found.verdict,
        "reason": found.reason,
        "noise": found.noise,
        "bias": _finite(found.bias),
    }


def _shown(value: float | None) -> str:
    return "–" if value is None else number(value)


def _texts(found: Estimate) -> list[str]:
    interval = " to ".join(map(number, found.interval)) if found.interval else "–"
    value = "no value" if found.value is None else number(found.value)
    return [value, interval, _shown(found.noise), _shown(found.bias), found.verdict]
