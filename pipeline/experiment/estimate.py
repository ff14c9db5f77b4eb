"""Estimators on one mixture. They are handed states, and only the scoring sees their true values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.utils import set_random_seed

from shiftlab.features.device import product_on
from shiftlab.offline import Fit
from shiftlab.offline.estimators import Problem
from shiftlab.offline.fits import rmse
from shiftlab.offline.linear.basis import Basis, Folds
from shiftlab.offline.linear.moments import union
from shiftlab.offline.linear.reweighting import weighted_folds
from shiftlab.offline.linear.weights import Weighted
from shiftlab.pipeline.collectors.mixtures import Segment
from shiftlab.pipeline.config import plugins
from shiftlab.pipeline.config.methods import estimator_of
from shiftlab.pipeline.config.settings import Method
from shiftlab.pipeline.experiment.features import MOMENTS, Features, numbered
from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.experiment.truth import STATES, VALUES
from shiftlab.pipeline.policies.saved import load_agent
from shiftlab.pipeline.seeds import as_integer
from shiftlab.pipeline.store.artifacts import Artifact, Content, write_json
from shiftlab.pipeline.store.formats import (
    Shards,
    load_arrays,
    load_folds,
    load_notes,
    save_arrays,
    save_folds,
)
from shiftlab.reports.records import FitRecord
from shiftlab.reports.study.results import NO_FEATURES

FITS, VALUE = "fits.safetensors", "value.json"


@dataclass
class Dataset:
    """A mixture's rows, and the policy of some `role` to value at the states of `truth`."""

    job: Job
    name: str
    rows: Mapping[Segment, Artifact]
    role: str
    policy: Content
    truth: Artifact
    starts_only: bool = False
    bases: dict[str, _Stored] = field(default_factory=dict)
    weighed: dict[str, Weighted] = field(default_factory=dict)

    @cached_property
    def problem(self) -> Problem:
        job, states = self.job, load_arrays(self.truth.path / STATES)["observations"][: 2 - self.starts_only]
        rows, agent = Shards([part.path for part in self.rows.values()]), load_agent(self.policy.path)
        seed = as_integer(job.stream("estimate"))
        return Problem(rows, [agent.to(job.feature_device)], job.config.gamma, np.concatenate(states), seed)

    def records(self, name: str, features: Features | None) -> list[FitRecord]:
        """The estimator's fit at each λ, scored."""

        def score(fits: Sequence[Fit], folder: Path) -> None:
            at_starts, at_states = values = load_arrays(self.truth.path / VALUES)["values"]
            rows, arrays = [], dict[str, Any]()
            for index, fit in enumerate(fits):
                predictions = fit.predictions.reshape(-1, *values.shape)
                curve = rmse(predictions[:, 1], at_states)
                arrays |= {f"curve_{index}": curve, f"predictions_{index}": predictions[-1]}
                scores = {"rmse": float(curve[-1]), "start_rmse": float(rmse(predictions[-1, 0], at_starts))}
                rows.append(
                    {"ridge": fit.ridge, **scores, "true_value": at_states.mean(), "status": fit.status}
                    | (vars(fit.assessment) if fit.assessment else {})
                    | {"selected": fit.selected, "verdict": fit.verdict, "reason": fit.reason}
                )
            save_arrays(folder / FITS, arrays, rows)

        file = self._get("estimate", name, features, score).path / FITS
        keys = {
            "features": features.name if features else NO_FEATURES,
            "dataset": self.name,
            "estimator": name,
        }
        arrays = load_arrays(file)
        return [
            FitRecord(keys | row, arrays[f"curve_{index}"], arrays[f"predictions_{index}"])
            for index, row in enumerate(load_notes(file))
        ]

    def value(self, name: str, features: Features | None) -> float | None:
        """The mean value at the λ chosen offline; None if every λ diverges."""

        def keep(fits: Sequence[Fit], folder: Path) -> None:
            write_json(folder / VALUE, next((fit.values.mean() for fit in fits if fit.selected), None))

        value: float | None = self._get("rank", name, features, keep).read_json(VALUE)
        return value

    def _get(
        self, stage: str, name: str, features: Features | None, write: Callable[[Sequence[Fit], Path], None]
    ) -> Artifact:
        job, config = self.job, self.job.config
        estimator = estimator_of(method := config.estimators[name])

        def build(folder: Path) -> None:
            bases = [self.bases.setdefault(features.name, _Stored(self, features))] if features else []
            for basis in bases:
                basis.method = method
            # An estimator that draws from the global generators is repeatable too.
            set_random_seed(self.problem.seed)
            write(estimator.fit(self.problem, config.ridge, config.rounds, bases)[0], folder)

        settings = {**plugins.identity(method), "gamma": config.gamma, "seed": config.seed}
        settings |= {key: getattr(config, key) for key in ("ridge", "rounds") if key in estimator.takes}
        inputs = {"truth": self.truth, "policy": self.policy, **numbered("rows", list(self.rows.values()))}
        inputs |= {"features": features.artifact} if features else {}
        what = f"{features.name if features else NO_FEATURES}-{name}-{self.name}"
        return job.get(job.recipe(stage, 2, what, settings | {"device": job.feature_device}, inputs), build)


class _Stored(Basis):
    """The target's plain moments are kept by segment, and add up. Weights depend on the whole mixture."""

    method: Method

    def __init__(self, dataset: Dataset, features: Features) -> None:
        super().__init__(dataset.problem, dataset.problem.policies[0], lambda: features.map)
        self.dataset, self.stored = dataset, features

    @cached_property
    def plain(self) -> Folds:
        if self.dataset.role != "target":
            return super().plain
        parts = [load_folds(self.stored.moments(*each).path / MOMENTS) for each in self.dataset.rows.items()]
        return Folds([union(fold) for fold in zip(*parts, strict=True)])

    def folds(self, weights: Callable[..., Any] | None) -> Folds:
        if weights is None:
            return self.plain
        dataset, gamma, identity = self.dataset, self.problem.gamma, plugins.identity(self.method)

        def build(folder: Path) -> None:
            if (key := repr(identity)) not in dataset.weighed:
                policy = dataset.job.remembering(dataset.policy)
                weigh = partial(weights, self.problem.rows, policy, self.policy.actions)
                dataset.weighed[key] = weigh(gamma, self.problem.seed)
            weighted, product = dataset.weighed[key], product_on(dataset.job.feature_device)
            folds = weighted_folds(weighted, self.actor, self.features, gamma, product)
            save_folds(folder / MOMENTS, folds, weighted.mismatch)

        inputs = {"policy": dataset.policy, **numbered("rows", list(dataset.rows.values()))}
        settings = {"gamma": gamma, **self.method.parameters, **(identity if identity["code"] else {})}
        label = dataset.name if dataset.role == "target" else dataset.role
        file = self.stored.get("moments", f"weighted-{label}", inputs, build, settings).path / MOMENTS
        return Folds(load_folds(file), load_notes(file)["mismatch"])
