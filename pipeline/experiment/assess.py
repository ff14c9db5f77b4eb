"""Weighted moments, diagnostics and the offline choice of λ. Nothing here is given a true value."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from shiftlab.features.device import product_on
from shiftlab.features.networks import Agent
from shiftlab.offline import assess, lstd
from shiftlab.offline.linear.assessment import Assessment
from shiftlab.offline.linear.moments import union
from shiftlab.offline.linear.reweighting import weighted_folds
from shiftlab.offline.linear.weights import Weighted, weigh
from shiftlab.pipeline.config.settings import Method
from shiftlab.pipeline.experiment.features import MOMENTS, STATE_FEATURES, Features, numbered
from shiftlab.pipeline.policies.saved import load_agent
from shiftlab.pipeline.seeds import as_integer
from shiftlab.pipeline.store.artifacts import Artifact, Content, write_json
from shiftlab.pipeline.store.formats import Shards, load_arrays, load_folds, load_notes, save_folds

FOUND = "found.json"


def weighted_moments(
    maps: Sequence[Features], method: Method, name: str, policy: Content, rows: Sequence[Artifact]
) -> list[Artifact]:
    """Under each map. Weights depend on the whole mixture, so these do not add across segments."""
    job, gamma = maps[0].job, maps[0].job.config.gamma

    @cache
    def weighed() -> tuple[Agent, Weighted]:
        agent, seed = load_agent(policy.path).to(job.feature_device), as_integer(job.stream("estimate"))
        shards = Shards([part.path for part in rows])
        return agent, weigh(shards, agent, agent.actions, gamma, seed, **method.parameters)

    def build(features: Features, folder: Path) -> None:
        agent, weighted = weighed()
        folds = weighted_folds(weighted, agent, features.map, gamma, product_on(job.feature_device))
        save_folds(folder / MOMENTS, folds, weighted.mismatch)

    inputs, settings = {"policy": policy, **numbered("rows", rows)}, {"gamma": gamma, **method.parameters}
    return [each.get("moments", f"weighted-{name}", inputs, partial(build, each), settings) for each in maps]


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
    config, (moments,) = features.job.config, weighted_moments([features], method, name, policy, rows)

    def build(folder: Path) -> None:
        folds, mismatch = load_folds(moments.path / MOMENTS), load_notes(moments.path / MOMENTS)["mismatch"]
        starts = load_arrays(states.path)["observations"][0]
        phi = np.asarray(features.map(starts, load_agent(policy.path)(starts)), float)
        found = zip(config.ridge, assess(folds, config.gamma, config.ridge, phi, mismatch), strict=True)
        thetas = [lstd(union(folds), config.gamma, ridge) for ridge, each in found if each.selected]
        write_json(folder / FOUND, float(np.mean(phi @ thetas[0])) if thetas else None)

    settings = {"gamma": config.gamma, "ridges": sorted(config.ridge)}
    inputs = {"policy": policy, "states": states, "moments": moments}
    value: float | None = features.get("rank", name, inputs, build, settings).read_json(FOUND)
    return value
