"""How far a mean value may be from the truth, and what follows: a verdict, and which policy is better."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from shiftlab.offline.transitions import Array

Verdict = Literal["reliable", "doubtful", "unusable"]

Z, ROUNDING = 1.96, 1e-6
RELIABLE = 0.1
"""The most that either side of a reliable value's interval may be, as a share of the value."""


@dataclass(frozen=True)
class Uncertainty:
    """`errors` are independent parts of the random error, each one standard deviation, by their source.

    Policies' parts from one source line up, and so cancel in a difference. `below` and `above` are how far
    the systematic error may put the truth on each side, and `cause` says why and what would help.
    """

    errors: Mapping[str, Array] = field(default_factory=dict)
    below: float = 0
    above: float = 0
    limits: tuple[float, float] = (-np.inf, np.inf)
    cause: str = ""

    @property
    def noise(self) -> float:
        return Z * float(np.sqrt(sum(np.square(each).sum() for each in self.errors.values())))

    @property
    def bias(self) -> float:
        return max(self.below, self.above)

    def interval(self, value: float) -> tuple[float, float]:
        """At 95%."""
        both = self.noise + ROUNDING * abs(value)
        # 1 / (1 − 0.99) falls just short of 100.
        least, most = (float(f"{limit:.12g}") + 0 for limit in self.limits)
        low, high = max(value - both - self.below, least), min(value + both + self.above, most)
        return float(min(low, value)), float(max(high, value))

    def verdict(self, value: float) -> tuple[Verdict, str]:
        low, high = self.interval(value)
        if max(value - low, high - value) <= RELIABLE * abs(value):
            return "reliable", f"the interval is within {RELIABLE:.0%} of the value"
        cause = (
            self.cause if self.bias >= self.noise else "noise is most of the interval, so log more episodes"
        )
        return "unusable" if high - low >= (self.limits[1] - self.limits[0]) / 2 else "doubtful", cause


def margin(higher: Uncertainty, lower: Uncertainty) -> float:
    """The least difference between two values from the same logs that shows which is higher."""
    sources = dict.fromkeys([*higher.errors, *lower.errors])
    paired = {each: np.subtract(higher.errors.get(each, 0), lower.errors.get(each, 0)) for each in sources}
    return Uncertainty(paired).noise + float(np.hypot(higher.below, lower.above))


def escape_bias(
    value: float, kept: float, escaped: float, limits: tuple[float, float]
) -> tuple[float, float]:
    """`kept` is earned before a policy leaves the logs, and `escaped` is the discounted chance of that."""
    low, high = (kept + (escaped and escaped * limit) for limit in limits)
    return max(value - low, 0), max(high - value, 0)
