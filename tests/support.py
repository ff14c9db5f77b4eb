"""What several test files need."""

import importlib
import sys
import textwrap
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from shiftlab.features.networks import Agent, Network
from shiftlab.offline import Discrete
from shiftlab.pipeline.cli import main
from shiftlab.pipeline.config import plugins, provenance
from shiftlab.pipeline.config.sweep import Sweep
from shiftlab.reports import records
from shiftlab.reports.records import About, FitRecord, Gap, Outcome, Picked, Record, WeakerEstimates
from shiftlab.reports.study import trust
from shiftlab.reports.study.results import studies

TINY = [
    "profile=smoke",
    "samples=600",
    "rounds=200",
    "gamma=0.9",
    "ridge=[1e-2,1e-6]",
    "train.hidden=[16,16]",
    "train.steps=1600",
    "train.dqn.learning_starts=200",
    "train.dqn.gradient_steps=8",
    "train.td3.learning_starts=200",
    "train.td3.gradient_steps=1",
    "features.fourier.dimension=16",
    "pick.episodes=2",
    "pick.gamma=0.9",
    "truth.episodes=5",
]


CONFIG = Sweep.compose([], None, multirun=False).jobs[0].resolved()
ASSESSED = dict.fromkeys(trust.DIAGNOSTICS, 0.5)


def made_up_job(errors, seed=0, gap=(5, 1), weaker=None, selected=1e-3, **settings):
    """`errors` maps (estimator, dataset, λ) to the error at every state. Every true value is 100.

    An estimator whose λ is None takes no features either.
    """
    fits = []
    for (estimator, dataset, ridge), error in errors.items():
        row = {"features": "last_layer", "dataset": dataset, "estimator": estimator, "ridge": ridge}
        status, verdict = ("unstable", "unusable") if error > 1e3 else ("ok", "reliable")
        row |= {"rmse": error, "start_rmse": error, "true_value": 100.0, "status": status, "verdict": verdict}
        if ridge is None:
            row, curve = row | {"features": "none", "selected": True}, [error]
        else:
            row, curve = row | ASSESSED | {"selected": ridge == selected and status == "ok"}, [100, error]
        fits.append(FitRecord(row, np.array(curve, float), np.full((2, 3), 100.0 + error)))
    about = About(
        algorithm="DQN",
        train_steps=9,
        mean_return=1,
        picked={"target": Picked(1, 9), "random": Picked(0)},
        gaps={f"weaker_{rank}": Gap(*gap) for rank in (1, 2, 3, 4)},
        bandwidths={},
        floors={fit.row["features"]: 0.5 for fit in fits if fit.row["ridge"] is not None},
        weaker_estimates=weaker and WeakerEstimates("last_layer", {"weaker_1": weaker}),
    )
    outcome = Outcome(about, fits, np.full((2, 3), 100.0), np.zeros((2, 3)))
    return Record(CONFIG | {"seed": seed} | settings, {}, outcome)


def write_jobs(run, jobs):
    for index, job in enumerate(jobs):
        records.write(Path(run, "jobs", str(index)), job)
    return records.jobs_of(Path(run))


def shiftlab(*arguments):
    return main([str(argument) for argument in arguments])


def run_tiny(*overrides, out="out"):
    """A job of a second or two, without the drawing."""
    assert shiftlab("run", *TINY, "until=estimate", f"out={out}", *overrides) == 0
    return fits_of(out)


def fits_of(out):
    jobs = [records.read(path.parent) for path in sorted(Path(out).glob("jobs/*/job.json"))]
    fits = pd.concat([study.fits for study in studies(jobs)], ignore_index=True)
    return fits.drop(columns=["curve", "predictions"])


def error_line(capsys, *arguments):
    """The one line that a refused command prints."""
    capsys.readouterr()
    assert shiftlab(*arguments) == 2
    printed = capsys.readouterr()
    assert printed.out == ""
    (line,) = printed.err.splitlines()
    return line


def random_network(sizes, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return Network(
        tuple(
            (
                torch.randn(outputs, inputs, generator=generator) / np.sqrt(inputs),
                torch.randn(outputs, generator=generator) / 10,
            )
            for inputs, outputs in pairwise(sizes)
        )
    )


def random_agent(task, seed=0, hidden=(16, 16)):
    size, actions = task.facts.observation_size, task.facts.actions
    if isinstance(actions, Discrete):
        return Agent(random_network([size, *hidden, actions.count], seed), actions, values_actions=True)
    width = len(actions.low)
    critic = random_network([size + width, *hidden, 1], seed + 1)
    return Agent(random_network([size, *hidden, width], seed), actions, (critic,))


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(text))


def as_a_new_process():
    """Forget the code that was loaded from the working folder."""
    for name, module in list(sys.modules.items()):
        spec = vars(module).get("__spec__")
        places = [spec.origin, *(getattr(spec.submodule_search_locations, "_path", ()))] if spec else []
        if any(place and place.startswith(str(Path.cwd())) for place in places):
            del sys.modules[name]
    importlib.invalidate_caches()
    plugins._load.cache_clear()
    provenance.scan.cache_clear()
    provenance._reads.clear()
