"""One policy's view of a problem through a feature map."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from shiftlab.offline.linear.accumulate import accumulate_folds
from shiftlab.offline.linear.assessment import Assessment, assess
from shiftlab.offline.linear.moments import Moments
from shiftlab.offline.linear.reweighting import weighted_folds
from shiftlab.offline.linear.selection import Solver
from shiftlab.offline.policies import Policy, mean_features
from shiftlab.offline.transitions import Array, FeatureMap

if TYPE_CHECKING:
    from shiftlab.offline.estimators import Problem


@dataclass(frozen=True)
class Folds:
    """Moments by fold. For weighted rows, `mismatch` is how far their actions are from the policy's."""

    parts: Sequence[Moments]
    mismatch: float = 0
    assessed: dict[Any, list[Assessment]] = field(default_factory=dict)


class Basis:
    """Estimators that share one share its moments. The experiment's subclass keeps them in the store."""

    def __init__(self, problem: Problem, policy: Policy, features: Callable[[], FeatureMap]) -> None:
        self.problem, self.policy, self._features = problem, policy, features
        self.actor = policy.drawing(problem.seed)

    @cached_property
    def features(self) -> FeatureMap:
        return self._features()

    @cached_property
    def phi(self) -> Array:
        return self.at(self.problem.states)

    def at(self, states: Array) -> Array:
        """φ(s, π(s))."""
        return mean_features(self.features, self.actor, states)

    @cached_property
    def plain(self) -> Folds:
        return Folds(accumulate_folds(self.problem.rows, self.actor, self.features))

    def folds(self, weights: Callable[..., Any] | None) -> Folds:
        if weights is None:
            return self.plain
        problem = self.problem
        weighted = weights(problem.rows, self.actor, self.policy.actions, problem.gamma, problem.seed)
        return Folds(weighted_folds(weighted, self.actor, self.features, problem.gamma), weighted.mismatch)

    def assess(self, folds: Folds, ridges: tuple[float, ...], solve: Solver | None) -> list[Assessment]:
        if (key := (ridges, solve)) not in folds.assessed:
            found = assess(folds.parts, self.problem.gamma, ridges, self.phi, folds.mismatch, solve)
            folds.assessed[key] = found
        return folds.assessed[key]
