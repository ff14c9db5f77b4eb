"""Evaluation states with their true values, and the weaker policies' values from the same starts."""

from pathlib import Path

import numpy as np

from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.simulators.values import Rollouts
from shiftlab.pipeline.store.artifacts import Artifact, Content
from shiftlab.pipeline.store.formats import load_arrays, save_arrays

STATES, VALUES, RETURNS = "states.safetensors", "values.safetensors", "returns.safetensors"


def true_values(job: Job, name: str, policy: Content) -> Artifact:
    """Arrays whose first axis is (start states, evaluation states). Only the target has the latter."""
    truth, gamma = job.config.truth, job.config.gamma
    window, episodes = (truth.window, truth.episodes) if name == "target" else (1, truth.weaker_episodes)

    def build(folder: Path) -> None:
        rollouts = Rollouts(job.task, episodes, job.stream("truth"), gamma, truth.tolerance, truth.repeats)
        starts, later, visited = rollouts.states(job.actor(policy), window)
        both = starts, later
        save_arrays(folder / RETURNS, vars(visited))
        save_arrays(folder / STATES, {"observations": [each.observations for each in both]})
        values = {"values": [each.values for each in both], "errors": [each.errors for each in both]}
        save_arrays(folder / VALUES, values)

    settings = {**job.simulation, **vars(truth), "episodes": episodes, "window": window, "gamma": gamma}
    del settings["gap_episodes"]
    return job.get(
        job.recipe("truth", 2 if name == "target" else 1, name, settings, {"policy": policy}), build
    )


def gap(target: Artifact, weaker: Artifact) -> dict[str, float]:
    """The target's mean value less the weaker policy's, with its paired standard error."""
    first, second = (load_arrays(each.path / VALUES)["values"][0] for each in (target, weaker))
    differences = first[: len(second)] - second
    return {"gap": differences.mean(), "gap_se": differences.std(ddof=1) / np.sqrt(len(differences))}
