"""A user's own tasks, targets, feature maps and estimators, from their own folder."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from stable_baselines3 import TD3
from support import TINY, as_a_new_process, error_line, run_tiny, shiftlab, write

from shiftlab.pipeline.policies.saved import load_agent
from shiftlab.pipeline.policies.sb3 import read_policy

FEW = ["mixtures=[{target:1},{target:1,random:1}]"]


@pytest.mark.parametrize(("name", "task"), [("pendulum", "Pendulum-v1"), ("acrobot", "Acrobot-v1")])
def test_one_line_adds_a_task(name, task):
    write(f"mine/env/{name}.yaml", f"id: {task}\n")
    fits = run_tiny("--config-dir", "mine", f"env={name}", "features=last_layer", *FEW)
    assert set(fits.env) == {name}
    assert (fits.true_value < 0).all()
    assert np.isfinite(fits.rmse).all()


def test_a_checkpoint_is_the_target():
    TD3("MlpPolicy", "Pendulum-v1", policy_kwargs={"net_arch": [8]}, seed=0).save("model.zip")
    write("mine/env/own.yaml", "id: Pendulum-v1\ncheckpoint: model.zip\n")
    run_tiny("--config-dir", "mine", "env=own", "features=last_layer", "estimators=lstd", *FEW)
    target = load_agent(next(Path("store").glob("pick/*/target.safetensors")))
    states = np.random.default_rng(0).normal(size=(9, 3))
    np.testing.assert_array_equal(target(states), read_policy(Path("model.zip"))(states))


def test_an_estimator_on_rows_needs_no_ridge_and_an_edit_redoes_it():
    code = "def flat(rows):\n r = next(iter(rows)).rewards.mean()\n return lambda s: 0 * s[:, 0] + {}"
    write("mine/estimators/flat.yaml", "flat:\n  function: own.py:flat\n")

    def error(value):
        write("own.py", code.format(value))
        as_a_new_process()
        fits = run_tiny(
            "--config-dir", "mine", "estimators=flat", "features=last_layer", "mixtures=[{target:1}]"
        )
        assert fits.ridge.isna().all()
        return fits.rmse.item(), fits.true_value.item()

    (low, mean), (high, _) = error("-r"), error("r")
    # mean (v + 1)² − mean (v − 1)² = 4 mean v, as CartPole's reward is 1.
    assert low**2 - high**2 == pytest.approx(4 * mean)


def test_a_plug_in_that_cannot_be_called_is_refused_before_any_work(capsys):
    write("own.py", "def fit(moments, true_values):\n    pass\n")
    write("mine/estimators/own.yaml", "own:\n  function: own.py:fit\n")
    assert "true_values" in error_line(capsys, "run", *TINY, "--config-dir", "mine", "estimators=own")


def test_learned_maps_are_stored_and_reported_with_their_floors():
    chosen = [
        "features=[contrastive,bellman_complete]",
        "estimators=fqi",
        "mixtures=[{target:1}]",
        "ridge=1e-3",
    ]
    short = ["features.contrastive.steps=5", "features.bellman_complete.steps=5"]
    assert shiftlab("run", *TINY, *chosen, *short, "out=out") == 0
    assert len(list(Path("store").glob("features/*/learned.safetensors"))) == 2
    # They learn on target+1x_random, whatever the mixtures.
    assert len(list(Path("store").glob("collect/*-random-*/manifest.json"))) == 2
    table = pd.read_csv("out/tables/representations.csv")
    assert list(table.features) == ["contrastive", "bellman_complete"]
    assert (table.floor > 0).all()
