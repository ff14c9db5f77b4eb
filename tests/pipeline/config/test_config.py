from importlib.resources import files
from pathlib import Path

import pytest
from support import error_line, shiftlab

from shiftlab.pipeline.collectors.mixtures import Segment, plan
from shiftlab.pipeline.config.sweep import Sweep
from shiftlab.pipeline.experiment.checks import check


def options(group):
    return sorted(file.name.removesuffix(".yaml") for file in (files("shiftlab.conf") / group).iterdir())


def config(*overrides):
    return Sweep.compose(overrides, None, multirun=False).jobs[0]


@pytest.mark.parametrize("profile", options("profile"))
def test_every_task_composes_under_every_profile(profile):
    jobs = Sweep.compose([f"profile={profile}", "env=glob(*)"], None, multirun=True).jobs
    assert [job.env.name for job in jobs] == options("env")
    for job in jobs:
        assert job.profile == profile
        check(job)


@pytest.mark.parametrize("group", ["features", "estimators"])
def test_methods_are_one_or_a_list(group):
    for name in options(group):
        assert list(getattr(config("profile=smoke", f"{group}={name}"), group)) == [name]
    assert list(getattr(config(f"{group}=[{','.join(options(group))}]"), group)) == options(group)


def test_reproduce_covers_the_profile_unless_told_otherwise():
    def jobs(*overrides):
        return [(job.env.name, job.seed) for job in Sweep.compose(overrides, None, True, reproduce=True).jobs]

    chapters = [env for env in options("env") if env != "lock"]
    assert sorted(jobs()) == [(env, seed) for env in chapters for seed in range(3)]
    assert jobs("profile=paper", "env=ant") == [("ant", seed) for seed in range(5)]
    assert jobs("profile=smoke", "seed=7") == [("hopper", 7), ("cartpole", 7)]
    assert config("profile=paper").samples == 1_000_000


def test_values_mean_what_they_say():
    job = config("samples=1e6", "ridge=1e-3", "train.steps=2e4", "gamma=0", "out=a b/é(1),x=~y")
    assert (job.samples, job.ridge, job.train.steps, job.gamma) == (1_000_000, (0.001,), 20_000, 0)
    assert job.out == Path.cwd() / "a b/é(1),x=~y"


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("env=pong", ["env", "pong", "hopper"]),
        ("+env=pong", ["env", "hopper"]),
        ("profile=fast", ["profile", "smoke"]),
        ("features=[last_layer,rbf]", ["features", "rbf", "fourier"]),
        ("features=[]", ["features", "fourier"]),
        ("estimators=td", ["estimators", "lstd"]),
        ("gama=0.9", ["gama", "gamma"]),
        ("+gama=0.9", ["gama", "gamma"]),
        ("++train.step=5", ["train.step", "steps"]),
        ("+train.td3.lr=1", ["train.td3.lr", "learning_rate"]),
        ("+features.fourier.size=1", ["features.fourier.size", "dimension"]),
        ("+features.furier.dimension=1", ["features.furier", "fourier"]),
        ("+estimators.fqi.steps=1", ["estimators.fqi", "steps"]),
        ("features.fourier.dimension=0", ["features.fourier.dimension", "from 1"]),
        ("ridge=-1", ["ridge", "0 or more"]),
        ("ridge=[1e-3,nan]", ["ridge", "finite"]),
        ("ridge=[]", ["ridge", "at least one"]),
        ("gamma=1", ["gamma", "[0, 1)"]),
        ("gamma=-0.1", ["gamma", "[0, 1)"]),
        ("gamma=nan", ["gamma", "[0, 1)"]),
        ("gamma=0.9999999", ["gamma", "allowed"]),
        ("gamma=0.9,0.99", ["gamma", "-m"]),
        ("gamma", ["gamma", "key=value"]),
        ("samples=0", ["samples", "from 1"]),
        ("samples=1.5", ["samples", "whole"]),
        ("samples=true", ["samples", "whole"]),
        ("seed=-1", ["seed", "0 or more"]),
        ("until=end", ["until", "collect"]),
        ("targets=shiped", ["targets", "train, shipped"]),
        ("train.steps=100", ["train.steps", "or more"]),
        ("mixtures=[{target:1,expert:1}]", ["mixtures", "expert", "random"]),
        ("env.id=Nope-v0", ["env", "Nope"]),
        ("env.id=Blackjack-v1", ["env", "Tuple observations"]),
    ],
)
def test_a_bad_setting_gets_one_line_before_any_work(override, words, capsys):
    line = error_line(capsys, "run", override)
    assert all(word in line for word in words), line
    assert not list(Path().iterdir())


def test_one_bad_value_stops_a_whole_sweep(capsys):
    assert "gamma" in error_line(capsys, "reproduce", "profile=smoke", "gamma=0.9,1.5")
    assert not list(Path().iterdir())


def test_show_config_only_prints(capsys):
    assert shiftlab("run", "samples=1e3", "--show-config", "env=ant") == 0
    assert {"samples: 1000", "  id: Ant-v5"} <= set(capsys.readouterr().out.splitlines())
    assert not list(Path().iterdir())


def test_the_eight_mixtures_share_eight_segments():
    mixtures = plan(config().mixtures[:8], 100)
    sizes = {name: sum(part.stop - part.start for part in parts) for name, parts in mixtures.items()}
    assert sizes == {
        "target": 100,
        "target+0.5x_random": 150,
        "target+1x_random": 200,
        "target+2x_random": 300,
        **{f"target+weaker_{rank}": 200 for rank in (1, 2, 3, 4)},
    }
    assert all(Segment("target", 0, 100) in parts for parts in mixtures.values())
    assert len({part for parts in mixtures.values() for part in parts}) == 8
    assert plan([{"target": 1, "random": 2}], 100)["target+2x_random"] == mixtures["target+2x_random"]
