"""The error over every policy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import made_up_job, run_tiny

from shiftlab.reports import records
from shiftlab.reports.study import sources
from shiftlab.reports.study.results import studies


def test_errors_are_at_the_chosen_ridge_and_diagnostics_at_the_middle_one():
    cases = {
        ("flsvi", "target"): ([1, 2, 4], 1e-1),
        ("flsvi", "weaker_1"): ([3, 8, 9], 1e-2),
        ("noisy", "target"): ([1, 1, 1], 1e-1),
        ("noisy", "weaker_1"): ([1, 1, 1], None),
    }
    rows = [
        {"features": "fourier", "estimator": "lstd", "rows": 9, "dataset": dataset, "policy": policy}
        | {"ridge": ridge, "selected": ridge == chosen, "start_rmse": error}
        | {"shift_constant": error, "coverage": 1 / error}
        for (dataset, policy), (errors, chosen) in cases.items()
        for ridge, error in zip([1e-3, 1e-2, 1e-1], errors, strict=True)
    ]
    job = made_up_job({("lstd", "target", 1e-3): 1})
    outcome = replace(job.outcome, about=replace(job.outcome.about, every_policy=rows))
    (table,) = sources.tables(*studies([replace(job, outcome=outcome)]))
    shown = table.data.set_index("dataset")[[*sources.ERRORS, *sources.DIAGNOSTICS, "lowest"]]
    assert shown.loc["flsvi"].tolist() == pytest.approx([0.06, 0.08, 0.02, 8, 1 / 8, 1])
    assert shown.loc["noisy"].tolist() == pytest.approx([np.inf, np.inf, 0.01, 1, 1, 0])
    assert "from flsvi (6.00%), then noisy" in next(sources.findings({"sources": table.data}))


def test_each_policy_is_estimated_as_itself(tmp_path):
    # Random rows cover a lock of two levels, so each policy's estimate should be its own value.
    lock = ["env=lock", "env.kwargs.depth=2", "env.kwargs.noise=0", "truth.repeats=100", "samples=3000"]
    policies = ["pick.episodes=10", "pick.fractions=[0]"]
    method = ["estimators=[lstd]", "features=[fourier]", "features.fourier.dimension=48", "ridge=1e-8"]
    run_tiny(*lock, *policies, *method, "mixtures=[{random:1}]", "every_policy=true")
    (job,) = records.jobs_of(tmp_path / "out")
    fits = pd.DataFrame(records.read(job).outcome.about.every_policy)
    assert fits.policy.tolist() == ["target", "weaker_1"]
    assert fits.true_value[0] > fits.true_value[1] + 0.3
    assert fits.start_rmse.max() < 0.12
