"""Mixtures, and the segments of collected data that they share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise

RANDOM_CUTS = (0.5, 1)


@dataclass(frozen=True, order=True)
class Segment:
    """Rows `start` to `stop` of one policy's data."""

    policy: str
    start: int
    stop: int

    @property
    def name(self) -> str:
        return f"{self.policy}-{self.start}"


def mixture_name(mixture: Mapping[str, float]) -> str:
    """As in `target+0.5x_random` and `target+weaker_1`."""
    policies = sorted(mixture, key=lambda policy: (policy != "target", policy))
    return "+".join(
        policy if mixture[policy] == 1 and policy != "random" else f"{mixture[policy]:g}x_{policy}"
        for policy in policies
    )


def plan(mixtures: Iterable[Mapping[str, float]], samples: int) -> dict[str, list[Segment]]:
    """Each mixture's segments, and under `target` always those of D*."""
    named = {mixture_name(mixture): mixture for mixture in [{"target": 1.0}, *mixtures]}

    def rows(amount: float) -> int:
        return max(round(amount * samples), 1)

    def segments(policy: str, amount: float) -> list[Segment]:
        amounts = [other[policy] for other in named.values() if policy in other]
        # Fixed cuts keep the protocol's random data the same when some mixtures are left out.
        cuts = {rows(each) for each in (*amounts, *(RANDOM_CUTS if policy == "random" else ()))}
        edges = sorted(cut for cut in {0, *cuts} if cut <= rows(amount))
        return [Segment(policy, *edge) for edge in pairwise(edges)]

    return {
        name: sorted(part for policy, amount in mixture.items() for part in segments(policy, amount))
        for name, mixture in named.items()
    }
