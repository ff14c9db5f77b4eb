"""What a user of Hydra expects to work."""

import json
import logging
from pathlib import Path

import pandas as pd
import pytest
import yaml
from support import TINY, error_line, fits_of, run_tiny, shiftlab, write

from shiftlab.pipeline.config.composer import Composer
from shiftlab.pipeline.config.sweep import Sweep
from shiftlab.pipeline.experiment import collect
from shiftlab.reports import records

FEW = [*TINY, "features=last_layer", "estimators=lstd", "mixtures=[{target:1},{target:1,random:1}]"]
HERE = ["hydra/launcher=basic", "until=estimate"]
SEARCH = ["run", "-m", *FEW, *HERE, "hydra/sweeper=optuna", "hydra.sweeper.sampler.seed=0", "out=out"]
STUDY = """
    # @package _global_
    defaults:
      - override /env: hopper
    samples: 7
    hydra:
      mode: MULTIRUN
      sweeper:
        params:
          gamma: choice(0.5,0.6)
"""


def swept(*overrides, multirun=True, **options):
    folder = Path("mine") if Path("mine").exists() else None
    return Sweep.compose(overrides, folder, multirun, **options).jobs


def loaded(path):
    return yaml.safe_load(Path(path).read_text())


def printed(capsys, *arguments):
    assert shiftlab(*arguments) == 0
    assert not {"store", "outputs"} & {path.name for path in Path().iterdir()}
    return capsys.readouterr().out


@pytest.fixture(autouse=True)
def own_logging():
    """`--info` prints through the root logger, which it sets up for good."""
    level, handlers = logging.root.level, list(logging.root.handlers)
    yield
    logging.root.setLevel(level)
    logging.root.handlers = handlers


@pytest.fixture
def study():
    write("mine/experiment/study.yaml", STUDY)


def test_range_choice_and_glob_multiply():
    jobs = swept("seed=range(1,6,2)", "gamma=choice(0.5,0.6)", "env=glob(h*)")
    assert [(job.seed, job.gamma, job.env.name) for job in jobs] == [
        (seed, gamma, env) for seed in (1, 3, 5) for gamma in (0.5, 0.6) for env in ("halfcheetah", "hopper")
    ]


@pytest.mark.usefixtures("study")
def test_an_experiment_sweeps_its_params_and_the_command_line_wins():
    def found(*overrides, **options):
        jobs = swept("+experiment=study", *overrides, multirun=False, **options)
        return [(job.env.name, job.samples, job.gamma, job.seed) for job in jobs]

    assert found() == [("hopper", 7, 0.5, 0), ("hopper", 7, 0.6, 0)]
    assert found("gamma=0.7") == found("++gamma=0.7") == [("hopper", 7, 0.7, 0)]
    assert found("gamma=0.7", reproduce=True) == [("hopper", 7, 0.7, seed) for seed in range(3)]


@pytest.mark.parametrize("name", Composer().options("experiment"))
def test_every_shipped_experiment_composes(name):
    jobs = swept(f"+experiment={name}")
    assert len({json.dumps(job.resolved()) for job in jobs}) == len(jobs)


def test_params_that_say_how_to_train_train():
    jobs = swept("+hydra.sweeper.params={train.steps:'2000,3000'}")
    assert [(job.train.steps, job.targets) for job in jobs] == [(2000, "train"), (3000, "train")]


def test_the_users_file_stands_before_a_shipped_one():
    write("mine/env/hopper.yaml", "id: Hopper-v5\nmax_steps: 9")
    assert swept("env=hopper")[0].env.max_steps == 9


def test_a_main_config_of_the_users_own(capsys):
    write("mine/main.yaml", "defaults: [config, _self_]\nrounds: 3\nhydra: {launcher: {timeout_min: 5}}")
    sweep = Sweep.compose(["hydra/launcher=submitit_slurm"], Path("mine"), True, config_name="main")
    launcher = sweep.master.hydra.launcher
    assert (sweep.jobs[0].rounds, launcher.timeout_min, launcher.mem_gb) == (3, 5, 4)
    write("mine/bare.yaml", "rounds: 3")
    assert "defaults" in error_line(capsys, "run", "-cd", "mine", "--config-name", "bare")


def test_cfg_prints_the_composed_config(capsys):
    arguments = ["run", "samples=12", "rounds=${samples}", "--cfg", "job"]
    assert yaml.safe_load(printed(capsys, *arguments))["rounds"] == "${samples}"
    assert yaml.safe_load(printed(capsys, *arguments, "--resolve"))["rounds"] == 12
    assert yaml.safe_load(printed(capsys, *arguments, "-p", "env"))["id"] == "CartPole-v1"
    assert "gamma" in error_line(capsys, *arguments, "gama=1")


@pytest.mark.usefixtures("study")
def test_help_and_info_know_the_users_files(capsys):
    text = printed(capsys, "run", "--config-dir", "mine", "--help")
    assert all(word in text for word in ("--multirun", "env: ant, cartpole", "study", "feature_rows: "))
    assert "experiment/study" in printed(
        capsys, "run", "-cd", "mine", "+experiment=study", "--info", "defaults"
    )


@pytest.mark.usefixtures("study")
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("re", {"report", "reproduce"}),
        ("run env=h", {"env=halfcheetah", "env=hopper"}),
        ("run -m seed=0,1 gam", {"gamma="}),
        ("reproduce train.td3.ta", {"train.td3.tau="}),
        ("run --config-dir mine +experiment=st", {"+experiment=study"}),
        ("run --config-", {"--config-dir", "--config-name"}),
        ("report ", set()),
    ],
)
def test_tab_completion(line, expected, capsys, monkeypatch):
    monkeypatch.setenv("COMP_LINE", f"shiftlab {line}")
    assert set(printed(capsys, "-sc", "query=bash").split()) == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-m hydra.run.dir=x", "hydra.sweep.dir"),
        ("hydra.sweep.dir=x", "hydra.run.dir"),
        ("hydra.run.dir=x out=y", "one of them"),
        ("-m seed=0,1 out=x${seed}", "same for all"),
        ("-m seed=0,1 hydra.sweep.dir=x${seed}", "same for all"),
        ("-m seed=0,1 hydra.sweep.subdir=${gamma}", "one folder"),
        ("-m hydra.sweep.subdir=../../x", "within"),
        ("+hydra.sweeper.params={seed:'0,1'}", "-m"),
        ("hydra/sweeper=optuna", "-m"),
        ("-m hydra/sweeper=best", "basic"),
        ("-m hydra.sweeper.n_trials=3", "n_trials"),
        ("-m gamma=interval(0,1)", "optuna"),
        ("-m env=glob(x*)", "no value"),
        ("-m gamma=0.9,2 hydra.sweeper.max_batch_size=1", "[0, 1)"),
        ("-m hydra/sweeper=optuna gamma=interval(0.5,1.5)", "[0, 1)"),
        ("-m hydra/sweeper=optuna seed=0,1 until=collect", "until"),
        ("-m hydra/sweeper=optuna seed=0,1 objective=best", "risk"),
        ("-m features=last_layer features.fourier.dimension=4,8", "no job uses fourier"),
        ("estimators.fqe.steps=5", "no job uses fqe"),
        ("-m seed=0,1 collectors.flsvi.rounds=2", "no job uses flsvi"),
        ("-m +experiment=samples,discount", "itself swept"),
        ("+experiment=nope", "random_share"),
        ("-m hydra/sweeper=optuna seed=0,1 hydra.sweeper.direction=up", "hydra.sweeper"),
        ("objective=rmse", "search"),
        ("hydra.job.chdir=true", "chdir"),
        ("reproduce.seeds=[1]", "no effect"),
        ("--resolve", "--cfg"),
    ],
)
def test_what_cannot_take_effect_is_refused_before_any_work(arguments, cause, capsys):
    assert cause in error_line(capsys, "run", *arguments.split())
    assert not list(Path().iterdir())


def test_an_experiment_without_its_header_is_told_so(capsys):
    write("mine/experiment/bare.yaml", "gamma: 0.5")
    assert "@package _global_" in error_line(capsys, "run", "--config-dir", "mine", "+experiment=bare")


def test_a_single_run_has_hydras_folder_and_files():
    assert shiftlab("run", *FEW, "until=estimate", "hydra.run.dir=runs/é ${gamma}") == 0
    for folder in ("runs/é 0.9", "runs/é 0.9/jobs/0"):
        assert loaded(f"{folder}/.hydra/config.yaml")["samples"] == 600
        assert "gamma=0.9" in loaded(f"{folder}/.hydra/overrides.yaml")
    assert len(fits_of("runs/é 0.9")) == 4


def test_a_sweep_has_hydras_folders_and_callbacks():
    write(
        "hooks.py",
        """
        from pathlib import Path
        from hydra.experimental.callback import Callback

        class Note(Callback):
            def on_multirun_end(self, config, **_):
                Path(config.hydra.sweep.dir, "noted").touch(exist_ok=False)
        """,
    )
    places = ["hydra.sweep.dir=out", "hydra.sweep.subdir=gamma/${gamma}", "hydra.sweeper.max_batch_size=1"]
    hook = "+hydra.callbacks.note._target_=hooks.Note"
    assert shiftlab("run", "-m", *FEW, *HERE, "gamma=0.8,0.9", *places, hook) == 0
    for gamma in (0.8, 0.9):
        assert loaded(f"out/jobs/gamma/{gamma}/.hydra/config.yaml")["gamma"] == gamma
    assert loaded("out/multirun.yaml")["hydra"]["launcher"]["_target_"].endswith("BasicLauncher")
    assert Path("out/noted").exists()
    assert [job["gamma"] for job in loaded("out/run.json")["jobs"]] == [0.8, 0.9]
    assert [job.name for job in records.jobs_of(Path("out"))] == ["0.8", "0.9"]


@pytest.mark.parametrize(("objective", "oracle"), [("rmse", True), ("bellman_residual", False)])
def test_optuna_minimises_the_stated_objective(objective, oracle, capsys):
    space = ["ridge=tag(log,interval(1e-6,1e-2))", "hydra.sweeper.n_trials=3"]
    space += ["hydra.sweeper.storage=sqlite:///study.db"]
    assert shiftlab(*SEARCH, *space, *[f"objective={objective}"] * (not oracle)) == 0
    rows = [
        pd.DataFrame(json.loads(file.read_text())["fits"]) for file in Path("out").glob("jobs/*/job.json")
    ]
    means = {each.ridge[0]: each[objective].mean() for each in rows if each.selected.all()}
    found, best = loaded("out/optimization_results.yaml"), min(means, key=means.get)
    assert (len(rows), found["best_params"], found["oracle"]) == (3, {"ridge": best}, oracle)
    assert found["best_value"] == pytest.approx(means[best])
    assert ("oracle" in capsys.readouterr().err) == oracle
    run_tiny(*FEW)
    assert not Path("out/optimization_results.yaml").exists()


def test_a_search_reports_the_failures_that_stop_it(monkeypatch, capsys):
    def fail(*_):
        raise RuntimeError("no luck")

    monkeypatch.setattr(collect, "_gathered", fail)
    assert shiftlab(*SEARCH, "samples=range(100,200)") == 1
    assert capsys.readouterr().err.count("cartpole/0 failed: RuntimeError: no luck") == 2
