"""The reweighted estimator beside d3rlpy's neural FQE, on the same Hopper data."""

import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.evaluation import problem
from benchmarks.timing import Bench, figure, peer, row
from shiftlab.features.last_layer import last_layer
from shiftlab.offline.fits import predict, rmse
from shiftlab.offline.linear.evaluation import estimate
from shiftlab.pipeline.experiment.truth import STATES, VALUES
from shiftlab.pipeline.store.formats import load_arrays


def fqe(bench: Bench) -> None:
    for dataset in ("target", "target+2x_random"):
        _compare(bench, dataset)


def _compare(bench: Bench, dataset: str) -> None:
    experiment = bench.experiment("env=hopper")
    (agent, data), gamma = problem(experiment, dataset), experiment.job.config.gamma
    truth = experiment.truths["target"].path
    states, values = load_arrays(truth / STATES)["observations"][1], load_arrays(truth / VALUES)["values"][1]

    started, features = time.perf_counter(), last_layer(agent)
    chosen = estimate(data, states, agent, agent.actions, features, gamma).chosen
    error = rmse(predict(chosen.theta, features(states, agent(states))), values).item() if chosen else np.inf
    ours = time.perf_counter() - started

    arrays = {name: getattr(data, name) for name in ("observations", "actions", "rewards")}
    arrays |= {"terminals": data.terminated, "timeouts": np.roll(data.starts, -1) & ~data.terminated}
    for index, (weight, bias) in enumerate(agent.actor.layers):
        arrays |= {f"weight_{index}": weight.numpy(), f"bias_{index}": bias.numpy()}
    with TemporaryDirectory() as folder:
        given, found = Path(folder, "given.npz"), Path(folder, "found.npz")
        np.savez(given, states=states, gamma=gamma, **arrays)
        subprocess.run([*peer("d3rlpy"), given, found], check=True, stdout=subprocess.DEVNULL)
        times, predictions = np.load(found).values()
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
