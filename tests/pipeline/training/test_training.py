"""Training runs: learning, resuming, continuing and exporting."""

from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import DQN, TD3
from support import TINY, shiftlab

from shiftlab.pipeline.config.sweep import Sweep
from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.experiment.pick import choose
from shiftlab.pipeline.experiment.train import checkpoints, training_plan
from shiftlab.pipeline.policies.saved import load_agent
from shiftlab.pipeline.training import loop
from shiftlab.pipeline.training.trainer import Trainer


def job(*overrides):
    return Job(Sweep.compose([*TINY, *overrides], None, multirun=False).jobs[0])


@pytest.fixture
def updates(monkeypatch):
    """Counts calls of `train`, and interrupts those whose number is in `kill_at`."""
    original = Trainer.train

    def counted(self, **arguments):
        counted.calls += 1
        if counted.calls in counted.kill_at:
            raise KeyboardInterrupt
        original(self, **arguments)

    counted.calls, counted.kill_at = 0, ()
    monkeypatch.setattr(Trainer, "train", counted)
    return counted


@pytest.mark.parametrize(
    "task",
    [
        ["env=mountaincar", "train.dqn.buffer_size=500", "train.dqn.target_update_interval=50"],
        ["env=hopper", "train.td3.buffer_size=500"],
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(task, updates):
    unbroken = checkpoints(job(*task, "store=unbroken"))
    needed, updates.calls, updates.kill_at = updates.calls, 0, (9, 60)
    broken = job(*task, "store=broken", "train.save_minutes=0")
    for _ in updates.kill_at:
        with pytest.raises(KeyboardInterrupt):
            checkpoints(broken)
    assert checkpoints(broken).files == unbroken.files
    assert updates.calls == needed + 2
    assert not list(Path("broken").glob("train/*.partial"))


def test_raising_the_steps_continues_a_kept_td3_run(updates):
    unbroken = checkpoints(job("env=hopper", "store=unbroken"))
    needed, updates.calls = updates.calls, 0
    checkpoints(job("env=hopper", "train.steps=1100", "train.keep_state=true"))
    assert checkpoints(job("env=hopper")).files == unbroken.files
    assert updates.calls == needed


def test_a_longer_dqn_run_starts_over_as_its_schedule_differs():
    checkpoints(job("train.steps=1100", "train.keep_state=true"))
    assert checkpoints(job()).files == checkpoints(job("store=fresh")).files


class Aim(gym.Env):
    """One step, paid for answering the observed sign with the matching action."""

    observation_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, discrete):
        self.action_space = gym.spaces.Discrete(2) if discrete else gym.spaces.Box(-1, 3, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer = self.np_random.integers(2)
        return np.float32([2 * self.answer - 1]), {}

    def step(self, action):
        return np.float32([0]), -float(np.sum(np.square(action - self.answer))), True, False, {}


gym.register("Aim-v0", Aim, max_episode_steps=1)


@pytest.mark.parametrize("discrete", [True, False])
def test_training_learns_a_toy_task(discrete):
    settings = [
        "env.id=Aim-v0",
        f"env.kwargs.discrete={discrete}",
        "train.td3.gradient_steps=8",
        "train.hidden=[32,32]",
    ]
    trained = checkpoints(job(*settings, "train.dqn.gradient_steps=64"))
    agent = load_agent(trained.path / max(trained.files))
    np.testing.assert_allclose(agent(np.float32([[-1], [1]])).ravel(), [0, 1], atol=0.25)


def test_nan_in_training_is_an_error():
    each = job("env=hopper")
    model = training_plan(each).trainer(each.task.make())
    model.optimizers["critic"].values[0] = torch.nan
    with pytest.raises(loop.TrainingDivergedError):
        loop.freeze(model, each.task.facts, with_critics=False)


def test_checkpoints_are_dense_early_and_a_longer_run_keeps_them():
    algorithm = replace(training_plan(job("env=hopper")).algorithm, steps=10**6)
    steps = loop.checkpoint_steps(algorithm)
    assert (steps[0], steps[-1], np.diff(steps).max()) == (400, 10**6, 25_000)
    shorter = loop.checkpoint_steps(replace(algorithm, steps=50_001))
    assert shorter == [step for step in steps if step < 50_001] + [50_008]


@pytest.mark.parametrize(
    ("values", "take_best", "expected"),
    [
        ([10, 69, 91, 100, 106, 110, 105, 110, 20], True, [7, 6, 3, 2, 1]),
        ([10, 69, 91, 100, 150, 105, 110], False, [6, 5, 3, 2, 1]),
        ([12, 11, 104, 13, 14, 110], False, [5, 2, 4, 3, 0]),
    ],
)
def test_picking(values, take_best, expected):
    assert choose(np.array(values), 10, (0.95, 0.9, 0.8, 0.6), take_best) == expected


@pytest.mark.parametrize(("algorithm", "task"), [(DQN, "CartPole-v1"), (TD3, "Pendulum-v1")])
def test_stock_sb3_loads_an_exported_target(algorithm, task):
    assert shiftlab("export", "policy", *TINY, f"env.id={task}", "--to", "target.zip") == 0
    model = algorithm.load("target.zip", gym.make(task))
    agent = load_agent(next(Path("store").glob("pick/*/target.safetensors")))
    states = np.float32(np.random.default_rng(0).normal(size=(200, agent.observation_size)))
    np.testing.assert_allclose(model.predict(states, deterministic=True)[0], agent(states), atol=1e-6)
    assert shiftlab("export", "policy", *TINY, f"env.id={task}", "--to", "target.zip") == 2
