"""The estimators and the feature map that `evaluate` was asked for, from the experiment's own YAML files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from shiftlab.offline import Estimator, FeatureMap, Fit, Policy, Problem
from shiftlab.offline.estimators import ARGUMENTS
from shiftlab.offline.linear.basis import Basis
from shiftlab.pipeline.config import plugins
from shiftlab.pipeline.config.methods import default, estimator_of, named
from shiftlab.pipeline.config.settings import Method
from shiftlab.pipeline.errors import about

DEFAULT, LINEAR = "model", "reweighted"
LEARNING_ROWS = 200_000

type Given = str | Callable[..., Any]


@dataclass(frozen=True)
class Methods:
    estimators: dict[str, Estimator]
    features: Given | None
    folders: Sequence[Path]

    @classmethod
    def asked(cls, others: Sequence[Given], features: Given | None, folders: Sequence[Path]) -> Methods:
        """The first estimator gives the answer. `DEFAULT` is always run, as it gives the interval."""
        return cls.only([LINEAR] * (features is not None) + [DEFAULT, *others], features, folders)

    @classmethod
    def only(
        cls, given: Sequence[Given], features: Given | None = None, folders: Sequence[Path] = ()
    ) -> Methods:
        estimators: dict[str, Estimator] = {}
        for place, each in enumerate(given):
            if each in given[:place]:
                continue
            with about("--estimator"):
                found = (
                    Estimator(each) if callable(each) else estimator_of(_checked("estimators", each, folders))
                )
            # Functions may share a name, with one another or with a YAML file.
            shared = callable(each) and (_name(each) in estimators or _name(each) in given)
            estimators[_name(each) + f" ({len(estimators) + 1})" * shared] = found
        if not (features is None or callable(features)):
            with about("--features"):
                _checked("features", features, folders)
        return cls(estimators, features, folders)

    def features_for(self, policies: Sequence[Policy]) -> Given:
        """One kind for all policies, so that their values compare."""
        has_layers = all(getattr(each, "has_q_network", False) for each in policies)
        return self.features or ("last_layer" if has_layers else "fourier")

    def label(self, name: str, policies: Sequence[Policy]) -> str | None:
        """The feature map that this estimator takes."""
        return _name(self.features_for(policies)) if self.estimators[name].linear else None

    def fit(self, problem: Problem) -> dict[str, list[list[Fit]]]:
        """By estimator, policy and λ."""
        bases = [Basis(problem, each, partial(self.feature_map, problem, each)) for each in problem.policies]
        fits = {}
        for name, estimator in self.estimators.items():
            with about(name):
                fits[name] = estimator.fit(problem, default("ridge"), default("rounds"), bases)
        return fits

    def feature_map(self, problem: Problem, policy: Policy) -> FeatureMap:
        if callable(features := self.features_for(problem.policies)):
            return features
        # Whole episodes in random order, as a log is often sorted by where it came from.
        episodes = np.cumsum(problem.data.starts) - 1
        turns = np.random.default_rng(problem.seed).permutation(episodes[-1] + 1)[episodes]
        order = np.argsort(turns, kind="stable")
        offered: dict[str, Callable[[], Any]] = {
            "data": lambda: problem.data[order[: default("feature_rows")]],
            "mixed_data": lambda: problem.data[order[:LEARNING_ROWS]],
            "policy": lambda: policy.drawing(problem.seed),
            "actions": lambda: policy.actions,
            "gamma": lambda: problem.gamma,
            "seed": lambda: problem.seed,
        }
        made = plugins.call(named("features", features, self.folders), offered)
        found: FeatureMap = made.feature_map(policy.actions) if hasattr(made, "feature_map") else made
        return found


def _name(given: Given) -> str:
    return given if isinstance(given, str) else getattr(given, "__name__", "custom")


def _checked(group: str, name: str, folders: Sequence[Path]) -> Method:
    method = named(group, str(name), folders)
    plugins.check(method, ARGUMENTS if group == "estimators" else plugins.FEATURE_ARGUMENTS)
    return method
