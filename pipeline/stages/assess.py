"""Weighted moments, diagnostics and the offline choice of λ. Nothing here is given a true value."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from shiftlab.features.device import product_on
from shiftlab.offline import Moments, assess, lstd
from shiftlab.offline.assessment import Assessment
from shiftlab.offline.moments import union
from shiftlab.offline.reweighting import weighted_folds
from shiftlab.offline.weights import MAX_ROWS, weigh
from shiftlab.pipeline.artifacts import Artifact, Content, write_json
from shiftlab.pipeline.formats import Shards, load_agent, load_arrays, load_folds, load_notes, save_folds
from shiftlab.pipeline.seeds import as_integer
from shiftlab.pipeline.settings import Method
from shiftlab.pipeline.stages.features import MOMENTS, STATE_FEATURES, Features, numbered

FOUND = "found.json"


def weighted_moments(features: Features, method: Method, dataset: str, rows: Sequence[Artifact]) -> Artifact:
    """Weights depend on the whole mixture, so these do not add across segments."""

    def build(folder: Path) -> None:
        save_folds(folder / MOMENTS, *_weighted(features, features.target, method, rows))

    settings = {"gamma": features.job.config.gamma, **method.parameters}
    return features.get("moments", f"weighted-{dataset}", numbered("rows", rows), build, settings)


def assessments(
    features: Features, dataset: str, moments: Sequence[Artifact], phi: Artifact
) -> dict[float, Assessment]:
    config = features.job.config

    def build(folder: Path) -> None:
        folds = [
            union(parts) for parts in zip(*(load_folds(part.path / MOMENTS) for part in moments), strict=True)
        ]
        states = load_arrays(phi.path / STATE_FEATURES)["phi"]
        found = assess(folds, config.gamma, ridges, states, load_notes(moments[0].path / MOMENTS)["mismatch"])
        write_json(folder / FOUND, list(map(vars, found)))

    ridges = sorted(config.ridge)
    settings, inputs = {"gamma": config.gamma, "ridges": ridges}, {"phi": phi, **numbered("moments", moments)}
    stored = features.get("assess", dataset, inputs, build, settings).read_json(FOUND)
    return {ridge: Assessment(**each) for ridge, each in zip(ridges, stored, strict=True)}


def other_value(
    features: Features, method: Method, name: str, policy: Content, rows: Sequence[Artifact], states: Content
) -> float | None:
    """Another policy's mean value at the start states, in the target's features; None if it diverges."""
    config = features.job.config

    def build(folder: Path) -> None:
        folds, mismatch = _weighted(features, policy, method, rows)
        starts = load_arrays(states.path)["observations"][0]
        phi = np.asarray(features.map(starts, load_agent(policy.path)(starts)), float)
        found = zip(config.ridge, assess(folds, config.gamma, config.ridge, phi, mismatch), strict=True)
        thetas = [lstd(union(folds), config.gamma, ridge) for ridge, each in found if each.selected]
        write_json(folder / FOUND, float(np.mean(phi @ thetas[0])) if thetas else None)

    settings = {"gamma": config.gamma, "ridges": sorted(config.ridge), **method.parameters}
    inputs = {"policy": policy, "states": states, **numbered("rows", rows)}
    value: float | None = features.get("rank", name, inputs, build, settings).read_json(FOUND)
    return value


def _weighted(
    features: Features, policy: Content, method: Method, rows: Sequence[Artifact]
) -> tuple[list[Moments], float]:
    job, agent = features.job, load_agent(policy.path).to(features.job.feature_device)
    data, seed = Shards([part.path for part in rows]), as_integer(job.stream("estimate"))
    weighted = weigh(
        data, agent, agent.actions, job.config.gamma, seed, method.parameters.get("max_rows", MAX_ROWS)
    )
    folds = weighted_folds(weighted, agent, features.map, job.config.gamma, product_on(job.feature_device))
    return folds, weighted.mismatch
