"""Policies of every kind in one call."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from models import LOPSIDED, ZIP, Spaces, build, policy_of, saved, subjects

from shiftlab.offline import Box, Discrete
from shiftlab.offline.policies import Deterministic, Uniform
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.simulators.task import Task

SEEN = np.float32(np.random.default_rng(0).normal(size=(200, 3)))


def test_all_share_the_stated_space_and_have_their_own_names():
    saved(build("DQN", Spaces()))
    own = Uniform(Discrete(4))
    found = subjects([ZIP, lambda seen: 1.0 * (seen[:, 0] > 0), own, ZIP, "model"], SEEN, [0, 1])
    assert {each.policy.actions for each in found} == {Discrete(4)}
    names = ["model.zip (policy 1)", "<lambda> (policy 2)", "Uniform (policy 3)", "model.zip (policy 4)"]
    assert [each.name for each in found] == [*names, "model"]
    assert found[2].policy is own
    assert found[1].policy(SEEN).dtype == np.int64


def test_without_stated_bounds_all_share_the_range_of_what_is_taken():
    unbounded = Deterministic(lambda seen: 0 * seen[:, :1] + 7, Box((-np.inf,), (np.inf,)))
    found = subjects([lambda seen: 0 * seen[:, 0] - 3, unbounded], SEEN, [0.5])
    assert {each.policy.actions for each in found} == {Box((-3,), (7,))}


def test_stated_bounds_hold_at_states_beyond_the_logs():
    policy = policy_of(lambda seen: seen[:, 0] / 10, SEEN, [0.5], task=Task("Pendulum-v1"))
    assert policy(np.float32([[99, 0, 0]])).tolist() == [[2]]


def test_stochastic_leaves_a_greedy_policy_greedy_and_says_so():
    saved(build("DQN", Spaces()))
    build("PPO", Spaces()).save("ppo.zip")
    dqn, ppo = subjects([ZIP, "ppo.zip"], SEEN, [0], stochastic=True)
    assert (dqn.policy.samples, ppo.policy.samples) == (False, True)
    assert "does not sample" in dqn.notes[0]


def test_policies_of_different_tasks_are_refused():
    saved(build("DQN", Spaces()))
    build("TD3", Spaces(actions=LOPSIDED)).save("other.zip")
    with pytest.raises(InputError, match=r"model\.zip: its actions are .* other\.zip"):
        subjects([ZIP, "other.zip"], SEEN, [0])


def test_logs_beyond_a_discrete_observation_are_refused():
    saved(build("DQN", Spaces(spaces.Discrete(16))))
    with pytest.raises(InputError, match=r"0 to 15 in column 0 .* have 16"):
        policy_of(ZIP, np.arange(1.0, 17)[:, None], [0])


def test_a_function_in_a_file_is_read_afresh_and_imports_from_beside_it(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine").mkdir()
    Path("mine/beside_the_policy.py").write_text("GAIN = 2")
    for column in (0, 1):
        code = f"from beside_the_policy import GAIN\ndef act(seen):\n    return GAIN * seen[:, {column}]"
        Path("mine/policy.py").write_text(code)
        assert np.array_equal(policy_of("mine/policy.py:act", SEEN, [0.5])(SEEN)[:, 0], 2 * SEEN[:, column])


def test_policies_in_two_folders_keep_their_own_modules(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for gain in (2, 3):
        Path(f"run{gain}/parts").mkdir(parents=True)
        Path(f"run{gain}/parts/gain.py").write_text(f"GAIN = {gain}")
        Path(f"run{gain}/actor.py").write_text("from parts.gain import GAIN\nact = lambda seen: GAIN * seen")
        Path(f"run{gain}/policy.py").write_text("import actor")
    found = subjects(["run2/policy.py:actor.act", "run3/policy.py:actor.act"], SEEN, SEEN)
    assert np.array_equal([each.policy(SEEN) for each in found], [2 * SEEN, 3 * SEEN])


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("actor.pt", "FILE.py:FUNCTION"),
        ("policy.py", "policy.py:NAME"),
        ("gone.py:act", "no such file"),
        ("policy.py:act", "defines no act"),
        ("policy.py:gain", "got int"),
        ("broken.py:act", "raises ZeroDivisionError"),
        ([np.sign] * 257, "past the limit of 256"),
    ],
)
def test_refusals(given, words, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("policy.py").write_text("gain = 1")
    Path("broken.py").write_text("1 / 0")
    with pytest.raises(InputError, match=words):
        policy_of(given, SEEN, [0])


def test_reading_a_zip_imports_no_simulator():
    saved(build("PPO", Spaces()))
    code = (
        "import sys; from shiftlab.pipeline.policies.sources import load; load('model.zip', None, True); "
        "print({'gymnasium', 'mujoco', 'stable_baselines3', 'onnxruntime'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
