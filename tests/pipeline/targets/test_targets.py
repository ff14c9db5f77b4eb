"""Ready-made targets: exported, used, and shipped."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import scipy.stats
from stable_baselines3 import TD3
from support import TINY, error_line, shiftlab

from shiftlab.pipeline import targets
from shiftlab.pipeline.config.sweep import Sweep
from shiftlab.pipeline.experiment.job import Job
from shiftlab.pipeline.experiment.stages import Experiment
from shiftlab.pipeline.experiment.truth import VALUES, gap
from shiftlab.pipeline.policies.saved import load_agent
from shiftlab.pipeline.store.formats import load_arrays

GOALS = {
    "cartpole": 195,
    "mountaincar": -110,
    "hopper": 3000,
    "walker2d": 3500,
    "halfcheetah": 9000,
    "ant": 3500,
}
USE = ["run", "targets=mine", "until=estimate", "features=last_layer", "estimators=lstd"]
USE += [each for each in TINY if not each.startswith(("train.", "pick."))]


def config(*overrides):
    return Sweep.compose(overrides, None, multirun=False).jobs[0]


def export(*overrides):
    assert shiftlab("export", "targets", "--to", "mine", *TINY, *overrides) == 0


def test_exported_targets_are_used_in_turn_without_training():
    for seed in (0, 1):
        export("env=hopper", f"seed={seed}")
    assert shiftlab(*USE, "env=hopper", "seed=3", "store=fresh") == 0
    assert not Path("fresh/train").exists()
    used = next(Path("fresh").glob("pick/*/target.safetensors"))
    assert used.read_bytes() == Path("mine/hopper/1/target.safetensors").read_bytes()
    trained = load_agent(next(Path("store").glob("pick/hopper-1-*/target.safetensors")))
    states = np.random.default_rng(0).normal(size=(9, 11)).astype(np.float32)
    np.testing.assert_allclose(load_agent(used)(states), trained(states), atol=5e-3)

    assert shiftlab("export", "policy", "--to", "a.zip", "env=hopper", "seed=1", "targets=mine") == 0
    actions = TD3.load("a.zip").predict(states, deterministic=True)[0]
    np.testing.assert_allclose(actions, load_agent(used)(states), atol=1e-5)


def test_targets_that_do_not_fit_are_refused(capsys):
    export()
    assert "no target with max_steps 50" in error_line(capsys, *USE, "env.max_steps=50")
    assert "train.steps: has no effect" in error_line(capsys, *USE, "train.steps=5000")
    assert "exists already" in error_line(capsys, "export", "targets", "--to", "mine", *TINY)
    Path("mine/cartpole/0/weaker_2.safetensors").write_bytes(b"cut")
    assert "weaker_2" in error_line(capsys, *USE)
    Path("mine/cartpole/0/about.json").write_text(json.dumps({"format": 2, "made_for": {}}))
    assert "format 2" in error_line(capsys, *USE)


@pytest.mark.parametrize("override", ["train.steps=9000", "train={steps:9000}", "pick={episodes:3}"])
def test_saying_how_to_train_trains(override):
    assert (config().targets, config(override).targets) == ("shipped", "train")


def test_a_profile_whose_training_would_go_unused_is_refused(capsys):
    Path("own/profile").mkdir(parents=True)
    for name, setting in (("wide", "train: {hidden: [512]}"), ("large", "samples: 99999")):
        Path(f"own/profile/{name}.yaml").write_text(f"# @package _global_\ndefaults: [quick]\n{setting}")
    show = ["run", "--show-config", "--config-dir", "own"]
    assert "add targets=train" in error_line(capsys, *show, "profile=wide")
    assert shiftlab(*show, "profile=wide", "targets=shipped") == shiftlab(*show, "profile=large") == 0


def test_a_changed_task_trains_its_own_target():
    assert targets.chosen(config("targets=shipped", "env.max_steps=50")) is None


@pytest.mark.parametrize(
    "about", sorted(targets.SHIPPED.glob("*/*/about.json")), ids=lambda file: "-".join(file.parts[-3:-1])
)
def test_each_shipped_target_is_whole_and_expert(about):
    """Played in plain Gymnasium, with room for a few episodes' luck: an Ant sometimes trips."""
    env, seed = about.parts[-3:-1]
    job = config("targets=shipped", f"env={env}", f"seed={seed}")
    assert targets.chosen(job) == about.parent
    targets.check_whole(about.parent)
    assert json.loads(about.read_text())["returns"]["target"] >= GOALS[env]
    agent, returns = load_agent(about.parent / "target.safetensors"), np.zeros(6)
    game = gym.make(job.env.id, max_episode_steps=job.env.max_steps, **job.env.kwargs)
    for episode in range(len(returns)):
        observation, ends = game.reset(seed=episode)[0], ()
        while not any(ends):
            observation, reward, *ends, _ = game.step(agent(observation[None])[0])
            returns[episode] += reward
    assert returns.mean() + 3 * scipy.stats.sem(returns) >= GOALS[env]


def test_a_shorter_gap_pairs_the_same_first_starts():
    def truths(*overrides):
        return Experiment(Job(config("env=hopper", "gamma=0.9", "truth.episodes=6", *overrides))).truths

    whole, short = truths(), truths("truth.gap_episodes=3")
    target, weaker = (
        load_arrays(whole[name].path / VALUES)["values"][0, :3] for name in ("target", "weaker_4")
    )
    assert gap(short["target"], short["weaker_4"]) == pytest.approx(
        {"gap": np.mean(target - weaker), "gap_se": scipy.stats.sem(target - weaker)}, rel=1e-2
    )
