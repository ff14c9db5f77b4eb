"""The interval's constants, chosen on the benchmark's development tasks alone (docs/accuracy.md)."""

FAMILIAR = 0.4
"""The novelty up to which a step costs no trust: that of about nine logged steps in ten."""
RANGE_HAZARD = 0.03
"""The trust lost in a step, for each width of its logged range by which an input lies outside it."""
UNWATCHED = 30
"""How many times faster, past an end at which the logs stopped: nothing says that it lies far from a wall."""
OUTDOING = 3
"""How many times further the rewards may reach, for a policy that outdoes 99% of the logged steps."""


def spread(held_out: int) -> float:
    """The value's standard error over the members' spread. In a small log they share its sampling error."""
    return 0.6 + 1.4 * min(1000 / held_out, 1)


def hazard(roughness: float) -> float:
    """The trust lost in a step, for each factor of e in its novelty."""
    return 0.0002 + 0.2 * roughness


def bias(roughness: float) -> float:
    """The share of the value that may be wrong even within the logs."""
    return 0.015 + 2 * roughness
