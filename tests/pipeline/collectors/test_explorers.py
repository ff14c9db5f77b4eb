"""The explorers as collectors."""

import numpy as np
import pytest
from support import error_line, run_tiny

from shiftlab.offline.policies import Uniform
from shiftlab.pipeline.seeds import stream
from shiftlab.pipeline.simulators.rollouts import collect
from shiftlab.pipeline.simulators.task import Task
from shiftlab.pipeline.theory.blocks import episodes_to_open

EXPLORERS = ["reward_free", "flsvi", "low_rank"]


@pytest.mark.parametrize("name", EXPLORERS)
def test_it_opens_a_lock_that_takes_random_play_59049_episodes(name):
    assert episodes_to_open(name, 10, np.random.default_rng(0)) < 2000


@pytest.mark.parametrize("env", ["lock", "hopper"])
def test_a_mixture_selects_them_for_either_kind_of_action(env):
    mixtures = ",".join(f"{{target:1,{name}:2}}" for name in EXPLORERS)
    small = [f"collectors.{name}.rounds=3" for name in EXPLORERS] + ["collectors.low_rank.steps=5"]
    fits = run_tiny(f"env={env}", f"mixtures=[{mixtures}]", "estimators=[lstd]", "features=[fourier]", *small)
    assert set(fits.dataset) == {f"target+2x_{name}" for name in EXPLORERS}
    assert np.isfinite(fits.rmse).all()
    assert fits.rmse.is_unique


def test_a_bad_setting_is_refused(capsys):
    line = error_line(capsys, "run", "mixtures=[{flsvi:1}]", "collectors.flsvi.beta=-1")
    assert "collectors.flsvi.beta: must be a finite number above 0" in line


def test_the_lock_as_a_task_pays_random_play_its_exact_value():
    task = Task("shiftlab.pipeline.simulators.lock:shiftlab/Lock-v0", {"depth": 2, "trail": 0.5}, 2)
    (data,) = collect(task, Uniform(task.facts.actions).drawing(0), 4000, stream(0))
    assert data.terminated.tolist() == [False, True] * 2000
    assert data.rewards.sum() / 2000 == pytest.approx(0.5 / 3 + 1 / 9, abs=0.03)
