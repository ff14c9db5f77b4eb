"""A result is reused only while all that decided it is unchanged."""

import sys
from functools import partial
from pathlib import Path
from threading import Lock

import gymnasium as gym
import pytest
from gymnasium.envs.registration import WrapperSpec
from support import as_a_new_process, write

from shiftlab.pipeline.config import plugins
from shiftlab.pipeline.config.settings import Method
from shiftlab.pipeline.simulators import identity
from shiftlab.pipeline.simulators.locomotion import is_locomotion
from shiftlab.pipeline.simulators.task import Task
from shiftlab.pipeline.store.build import Recipe, Store

HELPERS = """
    class Constant:
        def __init__(self, level):
            self.level = level

        def __call__(self):
            return self.level

    def constant(level):
        return lambda: level
"""
PLUG_INS = {
    "partial": {"own.py": "from functools import partial\nmethod = partial(lambda level: level, LEVEL)"},
    "closure": {"own.py": "from helpers import constant\nmethod = constant(LEVEL)"},
    "instance": {"own.py": "from helpers import Constant\nmethod = Constant(LEVEL)"},
    "namespace": {
        "own.py": "from common.deep import a\nmethod = lambda: a.X",
        "common/deep/a.py": "X = LEVEL",
    },
    "relative": {
        "own.py": "from kit import X\nmethod = lambda: X",
        "kit/__init__.py": "from .inner import X",
        "kit/inner.py": "X = LEVEL",
    },
    "late import": {"own.py": "def method():\n import late\n return late.X", "late.py": "X = LEVEL"},
    "import by name": {
        "own.py": "import importlib\nmethod = lambda: importlib.import_module('na' + 'med').X",
        "named.py": "X = LEVEL",
    },
    "file read on import": {"own.py": "X = int(open('level').read())\nmethod = lambda: X", "level": "LEVEL"},
    "file read in the call": {
        "own.py": "import numpy\nmethod = lambda: int(numpy.loadtxt('level.txt'))",
        "level.txt": "LEVEL",
    },
    "variable": {"own.py": "import os\nmethod = lambda: int(os.environ['OWN_LEVEL'])"},
}


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    registered = dict(gym.registry)
    yield
    as_a_new_process()
    gym.registry.clear()
    gym.registry.update(registered)


@pytest.mark.parametrize("files", PLUG_INS.values(), ids=PLUG_INS)
def test_an_edit_redoes_a_plug_in_and_nothing_else_does(files, monkeypatch):
    method, store = Method("own.py:method", {}), Store(Path("store"))
    write("helpers.py", HELPERS)
    for run, level in enumerate("2277"):
        for name, text in files.items():
            write(name, text.replace("LEVEL", level) if "environ" not in text else text)
        write("unrelated.py", f"RUN = {run}")
        monkeypatch.setenv("OWN_LEVEL", level)
        as_a_new_process()
        made = store.get(
            Recipe("estimate", 1, "own", plugins.identity(method), {}),
            lambda folder: (folder / "value").write_text(str(plugins.call(method, {}))),
        )
        assert (made.path / "value").read_text() == level
    assert (store.built, store.reused) == (2, 2)


def test_a_file_that_a_parameter_names_counts_by_content():
    write("own.py", "method = lambda weights: 0")
    method, seen = Method("own.py:method", {"weights": "weights.h5"}), []
    for content in "aab":
        write("weights.h5", content * (1 + (content == "b")))
        seen.append(plugins.identity(method))
    assert seen[0] == seen[1] != seen[2]


def test_a_stock_task_is_its_id_and_versions():
    found = Task("Hopper-v5").identity
    assert (set(found), found["code"]) == ({"id", "kwargs", "code", "gymnasium", "mujoco"}, None)


def paid(pay):
    return gym.wrappers.TransformReward(gym.make("CartPole-v1").unwrapped, lambda _: pay)


PENDULUM = "gymnasium.envs.classic_control.pendulum:PendulumEnv"
REGISTRATIONS = {
    "kwargs": lambda size: {"entry_point": PENDULUM, "kwargs": {"g": size}},
    "partial": lambda size: {"entry_point": partial(paid, size)},
    "closure": lambda size: {"entry_point": lambda: paid(size)},
    "wrapper": lambda size: {
        "entry_point": PENDULUM,
        "additional_wrappers": (WrapperSpec("Clip", "gymnasium.wrappers:ClipReward", {"max_reward": size}),),
    },
}


@pytest.mark.parametrize("registration", REGISTRATIONS.values(), ids=REGISTRATIONS)
def test_a_task_registered_otherwise_is_another_task(registration):
    seen = []
    for size in (1, 1, 5):
        gym.registry.pop("Own-v0", None)
        gym.register("Own-v0", **registration(size))
        seen.append(Task("Own-v0").identity)
    assert seen[0] == seen[1] != seen[2]


def test_a_file_that_a_robots_xml_includes_counts():
    stock = Path(gym.make("Hopper-v5").unwrapped.fullpath).read_text()
    write("robot.xml", stock.replace("<worldbody>", '<include file="physics.xml"/><worldbody>'))
    seen = []
    for gravity in (9, 9, 10):
        write("physics.xml", f'<mujoco><option gravity="0 0 -{gravity}"/></mujoco>')
        seen.append(Task("Hopper-v5", {"xml_file": "./robot.xml"}).identity)
    assert seen[0] == seen[1] != seen[2]


def test_a_locomotion_task_registered_again_is_left_to_gymnasium():
    stock = gym.registry.pop("Hopper-v5")
    gym.register("Hopper-v5", stock.entry_point, max_episode_steps=1000, kwargs={"healthy_reward": 5})
    identity._stock.cache_clear()
    assert not is_locomotion(Task("Hopper-v5"))
    assert is_locomotion(Task("Walker2d-v5"))


def test_what_cannot_be_known_is_not_reused():
    lock, seen = Lock(), []
    gym.register("Own-v0", lambda: paid(lock.locked()))
    for _ in range(2):
        identity._never_again.cache_clear()
        seen.append(Task("Own-v0").identity)
    assert seen[0] != seen[1]
