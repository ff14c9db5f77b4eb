"""How well a feature map can represent the value at all. This uses the truth, and is no estimator."""

from pathlib import Path

import numpy as np

from shiftlab.offline import Moments, lstd
from shiftlab.offline.fits import predict, rmse
from shiftlab.offline.linear.accumulate import FOLDS
from shiftlab.offline.linear.moments import union
from shiftlab.pipeline.experiment.features import Features
from shiftlab.pipeline.experiment.truth import RETURNS, STATES, VALUES
from shiftlab.pipeline.store.artifacts import Artifact, write_json
from shiftlab.pipeline.store.formats import load_arrays

RIDGES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8)


def floor(features: Features, truth: Artifact) -> float:
    """The RMSE at the evaluation states of regressing other episodes' true returns on φ, at the best λ."""

    def build(folder: Path) -> None:
        visited, values = load_arrays(truth.path / RETURNS), load_arrays(truth.path / VALUES)["values"][1]
        later = load_arrays(truth.path / STATES)["observations"][1]
        targets = features.map(later, features.policy(later))
        count = min(FOLDS, len(values))
        folds = []
        for fold in range(count):
            rows = visited["episodes"] % count == fold
            states = visited["observations"][rows]
            phi = features.map(states, features.policy(states))
            folds.append(Moments.from_arrays(phi, visited["returns"][rows], phi, np.ones(len(phi))))
        predictions = np.zeros((len(RIDGES), len(values)))
        for fold in range(count):
            rest = union(folds[:fold] + folds[fold + 1 :])
            thetas = np.stack([lstd(rest, 0, ridge) for ridge in RIDGES])
            predictions[:, fold::count] = predict(thetas, targets[fold::count])
        write_json(folder / "floor.json", rmse(predictions, values).min())

    return float(features.get("floor", "returns", {"truth": truth}, build).read_json("floor.json"))
