"""The `Estimator` interface: the one door through which the experiment and `evaluate` run any method."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from shiftlab.offline.fits import Fit, predict, reach, rmse, value_bounds
from shiftlab.offline.linear.basis import Basis
from shiftlab.offline.linear.moments import Moments, union
from shiftlab.offline.linear.solvers import lstd
from shiftlab.offline.policies import Policy
from shiftlab.offline.transitions import Array, Transitions

NEGLIGIBLE = 1e-5
ARGUMENTS = (
    "problem",
    "moments",
    "rows",
    "policy",
    "actions",
    "features",
    "gamma",
    "ridge",
    "rounds",
    "seed",
)


@dataclass(frozen=True)
class Problem:
    """Value each policy at `states`, over `horizon` steps or for ever. `rows` can be read again."""

    rows: Iterable[Transitions]
    policies: Sequence[Policy]
    gamma: float
    states: Array
    seed: int = 0
    horizon: int | None = None

    @cached_property
    def data(self) -> Transitions:
        """All the rows at once."""
        parts = list(self.rows)
        return parts[0] if len(parts) == 1 else Transitions.concatenate(parts)

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The values that the logged rewards allow."""
        ends = np.array([(part.rewards.min(), part.rewards.max()) for part in self.rows], float)
        return value_bounds(ends.min(), ends.max(), self.gamma, self.horizon)

    @cached_property
    def limits(self) -> tuple[float, float]:
        """What a value could be beyond the logs, where rewards may be larger but keep their signs.

        Logs that never paid anything say nothing of the rewards' size.
        """
        rewards, ended = self.data.rewards.astype(float), self.data.terminated
        if not rewards.any():
            return -np.inf, np.inf
        going, last = (
            reach(each) if len(each) else np.zeros(2) for each in (rewards[~ended], rewards[ended])
        )
        # An episode's last reward is paid once, and in place of all the later ones.
        ends = np.array(value_bounds(going[0], going[1], self.gamma, self.horizon))
        if self.horizon:
            final = self.discounts[-1]
            ends = np.append(ends, ends * (1 - final / self.discounts.sum()) + final * last)
        ends = np.append(ends, last)
        return float(ends.min() * (rewards.min() < 0)), float(ends.max() * (rewards.max() > 0))

    @cached_property
    def discounts(self) -> Array:
        """γᵗ for each step that counts."""
        steps = self.horizon or int(np.log(NEGLIGIBLE) / np.log(max(self.gamma, NEGLIGIBLE))) + 1
        return float(self.gamma) ** np.arange(steps)


@dataclass(frozen=True)
class Estimator:
    """A function and its own parameters. It declares which of `ARGUMENTS` it takes by naming them.

    It returns weights (d,) or (rounds, d), a function from observations to values, or a `Fit`. One that
    takes `problem` is called once for all policies, and returns one of the last two for each.
    """

    function: Callable[..., Any]
    parameters: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def takes(self) -> set[str]:
        return set(ARGUMENTS).intersection(inspect.signature(self.function).parameters)

    @property
    def linear(self) -> bool:
        return bool(self.takes & {"moments", "features"})

    @property
    def weights(self) -> Callable[..., Any] | None:
        """How its rows are weighted, if `fixed_point` was told."""
        weights = getattr(self.function, "weights", None)
        return weights and partial(weights, **self.parameters)

    def fit(
        self, problem: Problem, ridges: Sequence[float] = (), rounds: int = 1, bases: Sequence[Basis] = ()
    ) -> list[list[Fit]]:
        """For each policy, a fit at each λ or just one. A linear estimator needs a basis for each policy."""
        offered = {"problem": problem, "rows": problem.rows, "gamma": problem.gamma, "seed": problem.seed}
        offered |= {"actions": problem.policies[0].actions, "rounds": rounds}
        tried = list(ridges) if "ridge" in self.takes else [None]
        if "problem" in self.takes:
            if apart := sorted(self.takes - {*offered, "ridge"}):
                raise ValueError(f"it takes problem, which is for all policies, so it cannot take {apart[0]}")
            answers = [self._call(offered | {"ridge": ridge}) for ridge in tried]
            answers = [list(each) if isinstance(each, Iterable) else [] for each in answers]
            if any(len(each) != len(problem.policies) for each in answers):
                raise ValueError("it takes problem, so it must return a list with an answer for each policy")
            by_policy = list(zip(*answers, strict=True))
        elif problem.horizon:
            raise ValueError("it values an infinite horizon only")
        elif self.linear:
            return [self._linear(problem, basis, offered, tried) for basis in bases]
        else:
            actors = [policy.drawing(problem.seed) for policy in problem.policies]
            by_policy = [
                tuple(self._call(offered | {"policy": actor, "ridge": ridge}) for ridge in tried)
                for actor in actors
            ]
        return [
            _steadiest([_fit(each, problem, problem.bounds) for each in found], tried) for found in by_policy
        ]

    def _call(self, offered: Mapping[str, Any]) -> Any:
        return self.function(**{name: offered[name] for name in self.takes}, **self.parameters)

    def _linear(
        self, problem: Problem, basis: Basis, offered: dict[str, Any], ridges: list[Any]
    ) -> list[Fit]:
        def answer(moments: Moments, ridge: float | None) -> Any:
            # A copy, so that an estimator that works in place cannot spoil the next one's input.
            own = {"moments": deepcopy(moments), "ridge": ridge, "policy": basis.actor}
            return self._call(
                offered | own | ({"features": basis.features} if "features" in self.takes else {})
            )

        folds, gamma = basis.folds(self.weights), problem.gamma
        moments, heads_to_lstd = union(folds.parts), hasattr(self.function, "weights")
        bounds = value_bounds(moments.min_reward, moments.max_reward, gamma)
        answers = {ridge: answer(moments, ridge) for ridge in ridges}
        fits = [_fit(each, problem, bounds, basis) for each in answers.values()]
        if None in answers or any(isinstance(each, Fit) or callable(each) for each in answers.values()):
            return _steadiest(fits, ridges)

        def solve(some: Moments, ridge: float) -> Array:
            """A fit that reads rows cannot leave a fold out."""
            theta: Array = np.atleast_2d(answers[ridge] if "rows" in self.takes else answer(some, ridge))[-1]
            return theta

        assessed = []
        for ridge, fit, found in zip(
            ridges, fits, basis.assess(folds, tuple(ridges), None if heads_to_lstd else solve), strict=True
        ):
            status = fit.status
            if heads_to_lstd:
                limit = predict(lstd(moments, gamma, ridge), basis.phi)[0]
                status = Fit.assess(fit.predictions, bounds, found.spectral_radius, limit).status
            verdict, reason = found.verdict(status)
            judged = {"status": status, "verdict": verdict, "reason": reason, "selected": found.selected}
            assessed.append(replace(fit, ridge=ridge, assessment=found, rows=moments.count, **judged))  # type: ignore[arg-type]
        return assessed


def _fit(answer: Any, problem: Problem, bounds: tuple[float, float], basis: Basis | None = None) -> Fit:
    if isinstance(answer, Fit):
        if np.shape(answer.predictions)[1:] != (len(problem.states),):
            raise ValueError(
                f"a Fit's predictions must be (rounds, {len(problem.states)}), one for each state"
            )
        return answer if answer.status != "ok" or np.isfinite(answer.values).all() else _not_finite(answer)
    if callable(answer):
        if (values := np.asarray(answer(problem.states), float)).shape == (len(problem.states),):
            fit = replace(Fit.assess(values[None], bounds), at=answer)
            return fit if np.isfinite(values).all() else _not_finite(fit)
    elif (
        basis and np.ndim(answer) in (1, 2) and np.size(answer) and np.shape(answer)[-1] == basis.phi.shape[1]
    ):
        thetas = np.atleast_2d(np.asarray(answer, float))
        fit = Fit.assess(predict(thetas, basis.phi), bounds)
        return replace(fit, at=lambda states: predict(thetas[-1], basis.at(states))[0])
    weights = f"weights ({basis.phi.shape[1]},) or (rounds, {basis.phi.shape[1]}), or " if basis else ""
    raise ValueError(f"an estimator must return {weights}a function from observations (n, k) to values (n,)")


def _not_finite(fit: Fit) -> Fit:
    predictions = np.where(np.isfinite(fit.predictions), fit.predictions, np.inf)
    return Fit(predictions, "unstable", "unusable", "its values are not finite", fit.at)


def _steadiest(fits: list[Fit], ridges: Sequence[Any]) -> list[Fit]:
    """With no weights to validate, select the λ whose values move least on going to the next larger one."""
    usable = sorted((index for index, fit in enumerate(fits) if fit.status == "ok"), key=ridges.__getitem__)
    moves = {
        index: float(rmse(fits[index].values, fits[larger].values)) for index, larger in pairwise(usable)
    }
    chosen = min(moves, key=moves.__getitem__, default=usable[0] if usable else 0)
    return [replace(fit, ridge=ridges[index], selected=index == chosen) for index, fit in enumerate(fits)]
