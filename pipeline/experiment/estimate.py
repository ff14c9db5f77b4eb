"""One estimator at one λ on every mixture, scored against the truth."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.utils import set_random_seed

from shiftlab.offline import Fit, Moments, fqi, lstd, reweighted
from shiftlab.offline.fits import predict, rmse, value_bounds
from shiftlab.offline.linear.assessment import Assessment
from shiftlab.offline.linear.moments import union
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.config import plugins
from shiftlab.pipeline.config.settings import Method
from shiftlab.pipeline.experiment.assess import assessments, weighted_moments
from shiftlab.pipeline.experiment.features import MOMENTS, STATE_FEATURES, Features
from shiftlab.pipeline.experiment.truth import VALUES
from shiftlab.pipeline.seeds import as_integer
from shiftlab.pipeline.store.artifacts import Artifact, Content, digest
from shiftlab.pipeline.store.formats import Shards, load_arrays, load_folds, save_arrays

FITS = "fits.safetensors"
BUILT_IN = (fqi, lstd, reweighted)


@dataclass(frozen=True)
class Dataset:
    """A mixture's segments, and their moments under one feature map."""

    rows: Sequence[Artifact]
    moments: Sequence[Artifact]


@dataclass(frozen=True)
class Fitter:
    """Runs estimators. It holds the states to predict, and never their true values."""

    features: Features
    datasets: Mapping[str, Dataset]
    states: Content

    @cached_property
    def state_features(self) -> Artifact:
        return self.features.at(self.states)

    @cached_property
    def moments(self) -> dict[str, Moments]:
        return {
            name: union(fold for part in dataset.moments for fold in load_folds(part.path / MOMENTS))
            for name, dataset in self.datasets.items()
        }

    @cached_property
    def assessments(self) -> dict[str, dict[float, Assessment]]:
        return {
            name: assessments(self.features, name, dataset.moments, self.state_features)
            for name, dataset in self.datasets.items()
        }

    def fit(self, method: Method, dataset: str, ridge: Any) -> Fit:
        job, moments = self.features.job, self.moments[dataset]
        gamma, seed = job.config.gamma, as_integer(job.stream("estimate"))
        offered: dict[str, Callable[[], Any]] = {
            # A copy, so that an estimator that works in place cannot spoil the next one's input.
            "moments": lambda: deepcopy(moments),
            "rows": lambda: Shards([part.path for part in self.datasets[dataset].rows]),
            "policy": lambda: self.features.policy,
            "actions": lambda: self.features.policy.actions,
            "features": lambda: self.features.map,
            "gamma": lambda: gamma,
            "ridge": lambda: ridge,
            "rounds": lambda: job.config.rounds,
            "seed": lambda: seed,
        }
        function, bounds = plugins.load(method.function), value_bounds(moments, gamma)
        if function not in BUILT_IN:
            set_random_seed(seed)
            return Fit.assess(self._predict(plugins.call(method, offered), method), bounds)
        radius = self.assessments[dataset][ridge].spectral_radius
        limit = self._predict(lstd(moments, gamma, ridge), method)
        if function is not fqi:
            return Fit.assess(limit, bounds, radius)
        rounds = self._predict(fqi(moments, gamma, ridge, job.config.rounds), method)
        return Fit.assess(rounds, bounds, radius, limit[0])

    def _predict(self, estimate: Any, method: Method) -> Array:
        phi = load_arrays(self.state_features.path / STATE_FEATURES)["phi"]
        if callable(estimate):
            values = np.asarray(
                estimate(np.concatenate(load_arrays(self.states.path)["observations"])), float
            )
            if values.shape == (len(phi),):
                return values[None]
        elif np.ndim(estimate) in (1, 2) and np.size(estimate) and np.shape(estimate)[-1] == phi.shape[1]:
            return predict(np.asarray(estimate, float), phi)
        raise ValueError(
            f"{method.function} must return weights ({phi.shape[1]},) or (rounds, {phi.shape[1]}), "
            "or a function from observations (n, k) to values (n,)"
        )


def weighted(fitters: Mapping[str, Fitter], method: Method) -> dict[str, Fitter]:
    """The same with the moments of `reweighted`, which are stored so that each λ need not read rows."""
    first, maps = next(iter(fitters.values())), [fitter.features for fitter in fitters.values()]
    datasets: dict[str, dict[str, Dataset]] = {features: {} for features in fitters}
    for name, dataset in first.datasets.items():
        made = weighted_moments(maps, method, name, first.features.target, dataset.rows)
        for features, moments in zip(fitters, made, strict=True):
            datasets[features][name] = Dataset(dataset.rows, [moments])
    return {features: replace(fitter, datasets=datasets[features]) for features, fitter in fitters.items()}


def fits(fitter: Fitter, estimator: str, ridge: float | None, truth: Artifact) -> Artifact:
    """For each dataset a row of results in the notes, its RMSE by round, and its final predictions."""
    job = fitter.features.job
    method = job.config.estimators[estimator]

    def build(folder: Path) -> None:
        at_starts, at_states = values = load_arrays(truth.path / VALUES)["values"]
        rows: dict[str, Any] = {}
        arrays: dict[str, Array] = {}
        for dataset in fitter.datasets:
            fit = fitter.fit(method, dataset, ridge)
            predictions = fit.predictions.reshape(-1, *values.shape)
            curve = rmse(predictions[:, 1], at_states)
            arrays |= {f"curve:{dataset}": curve, f"predictions:{dataset}": predictions[-1]}
            rows[dataset] = {
                "rmse": float(curve[-1]),
                "start_rmse": float(rmse(predictions[-1, 0], at_starts)),
                "true_value": at_states.mean(),
                "status": fit.status,
            }
        save_arrays(folder / FITS, arrays, rows)

    wanted = plugins.wanted(method, plugins.ESTIMATOR_ARGUMENTS)
    settings = {
        **plugins.identity(method),
        "gamma": job.config.gamma,
        "ridge": ridge,
        "rounds": job.config.rounds if "rounds" in wanted else None,
        "seed": job.config.seed,
        "datasets": {
            name: digest([part.digest for part in (*dataset.rows, *dataset.moments)])
            for name, dataset in fitter.datasets.items()
        },
    }
    features = fitter.features
    inputs = {
        "truth": truth,
        "features": features.artifact,
        "target": features.target,
        "phi": fitter.state_features,
    }
    what = f"{features.name}-{estimator}" + ("" if ridge is None else f"-{ridge:g}")
    return job.get(job.recipe("estimate", 1, what, settings, inputs), build)
