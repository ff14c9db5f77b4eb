"""Whole runs at a tiny scale."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import TINY, error_line, fits_of, run_tiny, shiftlab

from shiftlab.features.last_layer import last_layer
from shiftlab.offline import Transitions
from shiftlab.pipeline.experiment import collect
from shiftlab.pipeline.policies.saved import load_agent
from shiftlab.pipeline.store import formats


def artifacts():
    return {path.parent for path in Path("store").glob("*/*/manifest.json") if path.parts[1] != "job"}


def built_by(*overrides):
    before = artifacts()
    run_tiny(*overrides)
    return Counter(path.parent.name for path in artifacts() - before)


def test_results_equal_a_plain_computation_from_the_stored_rows():
    fits = run_tiny("env=hopper", "features=last_layer").set_index(["dataset", "estimator", "ridge"])
    store = Path("store")
    agent = load_agent(next(store.glob("pick/*/target.safetensors")))
    sources = [
        path.parent
        for name in ("target", "random")
        for path in store.glob(f"collect/*-{name}-*/manifest.json")
    ]
    data, phi = Transitions.concatenate(formats.Shards(sources)), last_layer(agent)
    assert len(data) == 1800
    now = phi(data.observations, data.actions).astype(float)
    then = phi(data.next_observations, agent(data.next_observations)) * ~data.terminated[:, None]
    theta = np.linalg.solve(
        now.T @ (now - 0.9 * then.astype(float)) / 1800 + 0.01 * np.eye(17), now.T @ data.rewards / 1800
    )
    states = formats.load_arrays(next(store.glob("truth/*-target-*/states.safetensors")))["observations"]
    values = formats.load_arrays(next(store.glob("truth/*-target-*/values.safetensors")))["values"]
    errors = [
        np.sqrt(np.mean((phi(s, agent(s)) @ theta - v) ** 2)) for s, v in zip(states, values, strict=True)
    ]
    for estimator in ("fqi", "lstd"):
        row = fits.loc["target+2x_random", estimator, 0.01]
        assert [row.start_rmse, row.rmse, row.true_value] == pytest.approx(
            [*errors, values[1].mean()], rel=1e-4
        )


def test_a_changed_setting_redoes_only_what_depends_on_it(monkeypatch):
    first = built_by()
    assert (first["train"], first["truth"], first["collect"], first["moments"]) == (1, 5, 9, 42)
    with monkeypatch.context() as patched:
        patched.setattr(formats, "load_transitions", None)
        assert built_by() == {}
        assert built_by("ridge=[1e-2,1e-3]") == {"estimate": 60, "rank": 4}
        assert built_by("rounds=50") == {"estimate": 20}
    assert not {"train", "pick", "collect"} & set(built_by("gamma=0.8"))
    assert not {"train", "pick", "truth"} & set(built_by("samples=500"))
    assert built_by("features.fourier.dimension=8") == {
        "features": 1,
        "moments": 19,
        "estimate": 30,
        "floor": 1,
    }


def test_the_same_seed_gives_the_same_results_alone_or_in_a_sweep():
    alone = run_tiny("env=hopper", "seed=1", "store=alone")
    assert shiftlab("run", "-m", *TINY, "env=cartpole,hopper", "seed=0,1", "until=estimate", "out=sweep") == 0
    swept = fits_of("sweep").query("env == 'hopper'")
    pd.testing.assert_frame_equal(swept.query("seed == 1").reset_index(drop=True), alone, check_exact=True)
    assert not set(swept.query("seed == 0").rmse) & set(alone.rmse)


@pytest.mark.parametrize(
    ("until", "stages"), [("train", {"train"}), ("collect", {"train", "pick", "truth", "collect"})]
)
def test_until_stops_early(until, stages):
    assert shiftlab("run", *TINY, f"until={until}") == 0
    assert {path.parent.name for path in artifacts()} == stages
    assert not list(Path().glob("outputs/*/index.html"))


FEW = ["features=last_layer", "estimators=lstd", "mixtures=[{target:1},{target:1,random:1}]"]


def test_failures_are_listed_and_the_rest_is_reported(monkeypatch, capsys):
    original = collect.transitions

    def flaky(job, *arguments):
        if job.config.seed != 1 and job.store.building:
            raise RuntimeError("no <luck>")
        return original(job, *arguments)

    monkeypatch.setattr(collect, "transitions", flaky)
    assert shiftlab("run", "-m", *TINY, *FEW, "seed=0,1,2", "hydra/launcher=basic", "out=out") == 1
    errors = capsys.readouterr().err
    for job in (0, 2):
        assert f"cartpole/{job} failed: RuntimeError: no <luck>" in errors
        assert "Traceback" in Path(f"out/jobs/{job}/job.log").read_text()
    assert set(pd.read_csv("out/results.csv").seed) == {1}
    page = Path("out/index.html").read_text()
    assert "no &lt;luck&gt;" in page
    assert "[1 of 3 seeds]" in page


def test_a_run_folder_is_never_overwritten_and_reports_by_itself(capsys):
    out = Path("my run (é), ${x}")
    for samples in (600, 300):
        assert shiftlab("run", *TINY, *FEW, f"samples={samples}", "out='my run (é), \\${x}'") == 0
    assert capsys.readouterr().out.splitlines()[-1] == f"Report: {out.absolute()}/index.html"
    assert set(pd.read_csv(out / "results.csv").samples) == {300}
    assert json.loads((out / "run.json").read_text())["jobs"][0]["samples"] == 300
    assert {path.name for path in Path().iterdir()} == {out.name, "store"}
    Path("store").rename("gone")
    assert shiftlab("report", out, out / "earlier/1", "--out", "both") == 0
    assert set(pd.read_csv("both/results.csv").samples) == {300, 600}
    assert "other results" in error_line(capsys, "report", out, "--out", "both")
    assert "not a run folder" in error_line(capsys, "report", "gone")
    (out / "jobs/0/arrays.safetensors").write_bytes(b"cut")
    assert "damaged" in error_line(capsys, "report", out)


def test_the_users_own_files_are_left_alone(capsys):
    Path("paper/figures").mkdir(parents=True)
    assert "figures" in error_line(capsys, "run", *TINY, "out=paper")


def test_a_sweep_over_ridge_gives_the_fits_of_one_list():
    swept = run_tiny("-m", "features=last_layer", "mixtures=[{target:1}]", "ridge=1e-2,1e-6", out="swept")
    listed = run_tiny("features=last_layer", "mixtures=[{target:1}]")
    errors = (each.set_index(["estimator", "ridge"]).rmse.sort_index() for each in (swept, listed))
    pd.testing.assert_series_equal(*errors)


def test_merged_runs_choose_one_ridge():
    few = ["features=last_layer", "estimators=fqi", "mixtures=[{target:1}]"]
    run_tiny(*few, out="two")
    run_tiny(*few, "ridge=1e-3", out="one")
    assert shiftlab("report", "one", "two", "--out", "both") == 0
    fits = pd.read_csv("both/results.csv")
    assert (len(fits), fits.selected.sum()) == (3, 1)
