"""One estimator's answer for one policy: a mean value, with an interval for all of its error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shiftlab.offline.fits import Fit
from shiftlab.offline.uncertainty import RELIABLE, Uncertainty, Verdict


@dataclass(frozen=True)
class Estimate:
    """`sweep` has the fit at each λ, or just one. With no value, `reason` says why."""

    sweep: Sequence[Fit]
    status: str
    verdict: Verdict
    reason: str
    chosen: Fit | None = None
    value: float | None = None
    uncertainty: Uncertainty | None = None

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.value is None or not self.uncertainty else self.uncertainty.interval(self.value)

    @property
    def noise(self) -> float | None:
        return self.uncertainty.noise if self.uncertainty else None

    @property
    def bias(self) -> float | None:
        return self.uncertainty.bias if self.uncertainty else None


def estimate(sweep: Sequence[Fit], reference: Fit, bounds: tuple[float, float]) -> Estimate:
    """A fit that does not measure its own error gets the `reference` fit's interval, stretched to hold it."""
    chosen = next((each for each in sweep if each.selected), sweep[0])
    if chosen.status != "ok":
        return Estimate(sweep, chosen.status, "unusable", "at every λ, " * (len(sweep) > 1) + chosen.reason)
    value, anchor = float(np.clip(chosen.values.mean(), *bounds)) + 0, float(reference.values.mean())
    if found := chosen.uncertainty:
        return Estimate(sweep, "ok", *found.verdict(value), chosen, value, found)

    found = reference.uncertainty
    assert found
    gap = value - anchor
    if abs(gap) > RELIABLE * abs(anchor) and any(each.status == "unstable" for each in sweep):
        reason = f"FQI diverges at small λ, and only λ keeps the value at {value:.3g}"
        return Estimate(sweep, "unstable", "unusable", reason)
    cause = f"it differs from the model's value, {anchor:.3g}" if abs(gap) > found.bias else found.cause
    found = replace(found, below=max(found.below + gap, 0), above=max(found.above - gap, 0), cause=cause)
    verdict = ("unusable", chosen.reason) if chosen.verdict == "unusable" else found.verdict(value)
    return Estimate(sweep, "ok", *verdict, chosen, value, found)  # type: ignore[arg-type]
