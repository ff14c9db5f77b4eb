"""The reweighted estimator beside d3rlpy's neural FQE, on the same Hopper data."""

import time

import numpy as np

from benchmarks.accuracy.d3rlpy import curve
from benchmarks.evaluation import problem
from benchmarks.timing import Bench, figure, row
from shiftlab.offline import Problem
from shiftlab.offline.fits import rmse
from shiftlab.pipeline.evaluate.methods import LINEAR, Methods
from shiftlab.pipeline.experiment.truth import STATES, VALUES
from shiftlab.pipeline.store.formats import load_arrays

STEPS, EVERY = 80_000, 2500


def fqe(bench: Bench) -> None:
    for dataset in ("target", "target+2x_random"):
        _compare(bench, dataset)


def _compare(bench: Bench, dataset: str) -> None:
    experiment = bench.experiment("env=hopper")
    (agent, data), gamma = problem(experiment, dataset), experiment.job.config.gamma
    truth = experiment.truths["target"].path
    states, values = load_arrays(truth / STATES)["observations"][1], load_arrays(truth / VALUES)["values"][1]

    started = time.process_time()
    (sweep,) = Methods.only([LINEAR]).fit(Problem([data], [agent], gamma, states))[LINEAR]
    error = next((rmse(fit.values, values).item() for fit in sweep if fit.selected), np.inf)
    ours = time.process_time() - started

    predictions, times = curve(data, agent, gamma, states, STEPS, EVERY)
    errors = rmse(predictions, values)
    # FQE stops where the truth says that it has caught up, or else at its best.
    stop = np.argmax(errors <= max(error, errors.min()))
    row(
        f"Hopper, `{dataset}`, {len(data):,} rows",
        f"RMSE {figure(error)} in {figure(ours)} s",
        f"FQE: {figure(errors[stop])} in {figure(times[stop])} s; "
        f"{figure(errors[-1])} in {figure(times[-1])} s",
        f"{figure(times[stop] / ours)}×",
    )
