"""The result of `shiftlab evaluate`, as data and as text."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from shiftlab.offline.linear.assessment import Assessment
from shiftlab.offline.linear.diagnostics import Diagnostics
from shiftlab.offline.linear.evaluation import Estimate
from shiftlab.offline.linear.weights import MAX_ROWS
from shiftlab.reports.render.layout import Cell, Row, Table, aligned
from shiftlab.reports.render.text import counted, number, ridge_text


@dataclass(frozen=True)
class Truth:
    """The mean value at fresh start states from the simulator, and the estimate at those same states."""

    value: float
    standard_error: float
    estimate: float | None

    @property
    def error(self) -> float | None:
        return None if self.estimate is None else self.estimate - self.value


@dataclass(frozen=True)
class PolicyResult:
    policy: str
    features: str
    estimate: Estimate
    truth: Truth | None
    assumed_raw: bool

    @property
    def value(self) -> float | None:
        return self.estimate.value

    def as_dict(self) -> dict[str, Any]:
        found, truth = self.estimate, self.truth
        described = {
            "policy": self.policy,
            "value": self.value,
            "status": found.status,
            "verdict": found.verdict,
            "reason": found.reason,
            "noise": found.noise,
            "bias": found.bias,
            "rows_fitted": found.rows,
            "features": self.features,
            "ridge": found.chosen and found.chosen.ridge,
        }
        for field in fields(Assessment):
            measured = getattr(found.chosen.assessment, field.name) if found.chosen else math.nan
            if field.name != "selected":
                # JSON has no infinity.
                described[field.name] = measured if math.isfinite(measured) else None
        if truth:
            described |= {
                "true_value": truth.value,
                "true_value_standard_error": truth.standard_error,
                "value_at_env_starts": truth.estimate,
                "error": truth.error,
            }
        return described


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


@dataclass(frozen=True)
class Evaluation:
    gamma: float
    transitions: int
    episodes: int
    dropped_rows: int
    start_states: int
    episodes_cut_short: int
    logged_return: float
    policies: Sequence[PolicyResult]
    comparisons: Sequence[Comparison]

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "policies": [result.as_dict() for result in self.policies],
            "comparisons": [vars(each) | {"verdict": each.verdict} for each in self.comparisons],
        }

    @property
    def logs(self) -> str:
        dropped = (
            f"; {counted(self.dropped_rows, 'row')} without a next state dropped" if self.dropped_rows else ""
        )
        return (
            f"Logs: {counted(self.transitions, 'transition')} in "
            f"{counted(self.episodes, 'episode')}{dropped}."
        )

    @property
    def table(self) -> Table:
        def shown(value: float | None) -> str:
            return "–" if value is None else number(value)

        header, rows = ["Policy", "Features", "Value", "Noise", "Bias", "λ", "Verdict"], []
        for result in self.policies:
            found, truth = result.estimate, result.truth
            texts = [
                "no value" if found.value is None else number(found.value),
                "–" if found.noise is None else f"± {number(found.noise)}",
                shown(found.bias),
            ]
            texts.append(ridge_text(found.chosen.ridge) if found.chosen else "–")
            texts.append(found.verdict)
            if truth:
                true = f"{number(truth.value)} ± {number(truth.standard_error)}"
                texts += [shown(truth.estimate), true, shown(truth.error)]
            rows.append(Row([result.policy, result.features], list(map(Cell, texts))))
        header += ["At fresh starts", "True there", "Error"] if self.policies[0].truth else []
        title = (
            f"Discounted value at the logs' {counted(self.start_states, 'start state')} (γ = "
            f"{self.gamma:g}, infinite horizon)"
        )
        data = pd.DataFrame([result.as_dict() for result in self.policies])
        return Table("values", title, "", header, rows, data)

    @property
    def diagnostics(self) -> Table:
        data = pd.DataFrame(
            {"policy": result.policy, "ridge": each.ridge, "status": each.status, **vars(each.assessment)}
            for result in self.policies
            for each in result.estimate.sweep
        )
        shown = [field.name for field in fields(Diagnostics)] + ["bellman_residual", "risk"]
        rows = [
            Row(
                [line["policy"], ridge_text(line["ridge"]) + (" ✓" if line["selected"] else "")],
                [Cell(number(line[name])) for name in shown],
            )
            for line in data.to_dict("records")
        ]
        header = ["Policy", "λ", *(name.replace("_", " ").capitalize() for name in shown)]
        return Table(
            "diagnostics", "Diagnostics at each λ", "✓ marks the λ chosen offline.", header, rows, data
        )

    @property
    def verdicts(self) -> list[str]:
        reasons = [
            f"{'No value for' if each.value is None else each.estimate.verdict.title() + ' for'} "
            f"{each.policy}: {each.estimate.reason}."
            for each in self.policies
        ]
        return reasons + list(map(str, self.comparisons))

    @property
    def notes(self) -> list[str]:
        notes = [f"The logs' own discounted return, whoever played them, is {number(self.logged_return)}."]
        if self.episodes_cut_short:
            notes[0] += (
                f" It is cut short: {self.episodes_cut_short:,} of "
                f"{counted(self.start_states, 'episode')} stop "
                "without terminating, while a value counts every later step too."
            )
        notes.append(
            "Noise is a 95% bootstrap interval over episodes, for sampling alone. Bias is a rough size of "
            "the systematic error. Neither bounds the error."
        )
        for each in self.policies:
            found = each.estimate
            if (found.bias or 0) > (found.noise or 0):
                notes[-1] += f" For {each.policy}, bias outweighs noise."
        if self.policies[0].truth:
            notes.append(
                "The last three columns are at fresh start states from the simulator, not at the logs'."
            )
        if self.transitions > MAX_ROWS:
            notes.append(
                f"Each fit uses a sample of at most {MAX_ROWS:,} rows that favours play like the policy's."
            )
        if any(result.assumed_raw for result in self.policies):
            notes.append(
                "Observations are used as logged. A policy trained with VecNormalize needs --normalization."
            )
        return notes

    def __str__(self) -> str:
        table = self.table
        notes = [textwrap.fill(note, 100) for note in self.notes]
        parts = [[self.logs], [table.title, aligned(table.grid(), table.labels)], self.verdicts, notes]
        return "\n\n".join("\n".join(lines) for lines in parts if lines)
