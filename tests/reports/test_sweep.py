"""Sweeps and comparisons of made-up jobs. Every true value is 100, so an RMSE is its own percentage."""

import re
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import CONFIG, error_line, made_up_job, shiftlab, write_jobs

from shiftlab.reports import build, load, records
from shiftlab.reports.render.chart import Band, Line
from shiftlab.reports.study.pens import BUILT_IN, method_pens
from shiftlab.reports.sweep import differences, figures, front


def loaded(jobs, run="run"):
    write_jobs(run, jobs)
    return load(run)


def lstd(error, seed=0, dataset="target", **settings):
    return made_up_job({("lstd", dataset, 1e-3): error}, seed, **settings)


def drawn(panel, kind):
    return [mark for mark in panel.marks if isinstance(mark, kind)]


def test_a_sweep_averages_only_seeds_and_links_each_setting():
    grid = product((0.5, 0.9), (100, 200), (0, 1))
    write_jobs("run", [lstd(100 * gamma + n + seed, seed, gamma=gamma, samples=n) for gamma, n, seed in grid])
    assert shiftlab("report", "run") == 0
    expected = [[0.5, 100, 150.5], [0.5, 200, 250.5], [0.9, 100, 190.5], [0.9, 200, 290.5]]
    found = pd.concat(map(pd.read_csv, sorted(Path("run/tables").glob("*/main.csv"))))
    assert found[["gamma", "samples", "rmse_mean"]].values.tolist() == expected
    assert list(100 * pd.read_csv("run/tables/sweep.csv").offline) == pytest.approx(list(found.rmse_mean))
    page = Path("run/index.html").read_text()
    assert re.findall("<b>(samples = .*?)</b>", page) == ["samples = 100", "samples = 200"]
    assert "gamma = 0.5 and samples = 100 (setting 1)" in page
    assert len(list(Path("run/figures").glob("*/final_rmse.pdf"))) == 4


def test_the_figure_has_the_offline_choice_its_band_and_the_oracle():
    def job(samples, seed):
        errors = {("fqi", "target", 1e-3): 600 * 2**seed / samples, ("fqi", "target", 0.1): 100 / samples}
        return made_up_job(errors, seed, samples=samples)

    (panel,) = loaded(job(*each) for each in product((100, 10), range(3))).against("samples").panels
    (band,), (oracle, offline, _) = drawn(panel, Band), drawn(panel, Line)
    np.testing.assert_allclose(
        [band.x, band.low, offline.y, band.high, oracle.y],
        [[10, 100], [60, 6], [140, 14], [240, 24], [10, 1]],
    )


def test_three_keys_give_each_keys_effect():
    grid = product((0.5, 0.9), (100, 200), (10, 20))
    runs = loaded(lstd(n / 100, gamma=gamma, samples=n, rounds=rounds) for gamma, n, rounds in grid)
    effects = {panel.x.label: list(drawn(panel, Line)[-1].y) for panel in figures.charts(runs.grid)[0].panels}
    assert effects == {"gamma": [1.5, 1.5], "samples": [1, 2], "rounds": [1.5, 1.5]}


def test_a_lone_ridge_is_a_key_and_a_fit_without_one_keeps_none():
    runs = loaded(
        made_up_job(
            {("fqi", "target", ridge): error, ("model", "target", None): 7}, ridge=[ridge], selected=ridge
        )
        for ridge, error in {0.1: 5, 1e-3: 2, 1e-6: 9}.items()
    )
    assert "ridge = 0.001 (setting 2)" in front.best_setting(runs)
    assert "λ" not in front.fixed(runs)
    assert runs.predictions.query("estimator == 'model'").ridge.isna().all()


def test_a_swept_share_is_a_number_and_is_judged_on_its_own_mixture():
    runs = loaded(
        made_up_job(
            {("lstd", "target", 1e-3): 1, ("lstd", f"target+{share}x_random", 1e-3): 10 * share},
            mixtures=[{"target": 1}, {"target": 1, "random": share}],
        )
        for share in (2, 0.5, 1)
    )
    (chart,) = figures.charts(runs.grid)
    line = drawn(chart.panels[0], Line)[-1]
    assert chart.title == "Error against mixtures.1.random"
    np.testing.assert_allclose([line.x, line.y], [[0.5, 1, 2], [5, 10, 20]])


def test_one_setting_is_drawn_against_its_random_data():
    errors = {"target": 1, "target+2x_random": 8, "target+weaker_1": 50, "target+0.125x_random": 2}
    runs = loaded([made_up_job({("lstd", name, 1e-3): error for name, error in errors.items()})])
    ((panel,),) = (chart.panels for chart in figures.against_random_data(runs.grid))
    assert (list(panel.x.ticks.values()), list(drawn(panel, Line)[-1].y)) == (["0", "0.125", "2"], [1, 2, 8])


def test_a_tasks_argument_is_a_key_even_if_left_out():
    given = [{"noise": 1}, {"noise": 1, "depth": 5}, {"noise": 1, "depth": 9}]
    runs = loaded(lstd(1, env=CONFIG["env"] | {"kwargs": each}) for each in given)
    assert front.varied(runs.grid) == "env.kwargs.depth = unset, 5 and 9."


def test_nested_job_folders_are_one_run():
    for gamma in (0.5, 0.9):
        records.write(Path(f"run/jobs/{gamma}/0"), lstd(1, gamma=gamma))
    assert list(load("run").by_run) == ["run"]


def test_no_setting_wins_because_its_hard_task_failed():
    hard = {"env": CONFIG["env"] | {"name": "ant"}}
    failed = replace(lstd(1, gamma=0.9, **hard), outcome=None, error="out of memory")
    runs = loaded([lstd(1, gamma=0.5), lstd(90, gamma=0.5, **hard), lstd(2, gamma=0.9), failed])
    assert front.best_setting(runs).startswith("gamma = 0.5")
    assert "leaves out Ant" in next(front.caveats(runs.grid))


def test_a_large_sweep_writes_its_settings_figures_only_on_request(monkeypatch):
    monkeypatch.setattr(build, "FEW_SETTINGS", 1)
    write_jobs("run", [made_up_job({("model", "target", None): np.inf}, gamma=gamma) for gamma in (0.5, 0.9)])
    for flags, files in (([], 0), (["--figures"], 2), ([], 0)):
        assert shiftlab("report", "run", *flags) == 0
        assert len(list(Path("run/figures").glob("*/final_rmse.png"))) == files
    assert "No method" in Path("run/summary.txt").read_text()


def test_two_runs_are_compared_in_what_was_asked_and_found(capsys):
    write_jobs("a", [replace(lstd(4, seed), versions={"torch": "1"}) for seed in range(3)])
    after = [replace(lstd(error, seed), versions={"torch": "2"}) for seed, error in enumerate((4, 1, 2, 8))]
    write_jobs("b", after)
    assert shiftlab("report", "a", "b", "--out", "both") == 0
    assert "version of torch" in capsys.readouterr().out
    assert pd.read_csv("both/tables/differences.csv", dtype=str).values.tolist() == [
        ["seed", "0, 1 and 2", "0, 1, 2 and 3"],
        ["version of torch", "1", "2"],
    ]
    changes = pd.read_csv("both/tables/changes.csv")
    assert changes[["fits", "same", "lower", "higher", "median_ratio"]].values.tolist() == [[3, 1, 2, 0, 0.5]]
    assert pd.read_csv("both/results.csv").groupby("run").rmse.sum().to_dict() == {"a": 12, "b": 15}


def test_two_sweeps_are_paired_by_their_settings():
    write_jobs("a", [lstd(error, gamma=gamma) for gamma, error in {0.5: 1, 0.9: 10}.items()])
    write_jobs(
        "b", [lstd(error, gamma=gamma, rounds=5) for gamma, error in {0.9: 30, 0.5: 3, 0.7: 1}.items()]
    )
    _, found = differences.tables(load("a", "b").by_run)
    assert found.data[["fits", "higher", "median_ratio"]].values.tolist() == [[2, 2, 3]]


def test_runs_whose_values_differ_are_compared_by_shares():
    write_jobs("a", [lstd(3, gamma=0.9)])
    job = lstd(30)
    write_jobs("b", [replace(job, outcome=replace(job.outcome, true_values=10 * job.outcome.true_values))])
    _, found = differences.tables(load("a", "b").by_run)
    assert found.data.same.item() == 1


def test_one_run_may_not_disagree_with_itself(capsys):
    write_jobs("run", [lstd(1), lstd(2)])
    assert "different results" in error_line(capsys, "report", "run")


def test_load_names_what_is_wrong():
    runs = loaded([lstd(1, gamma=0.5), lstd(2, gamma=0.9)])
    with pytest.raises(ValueError, match="typo is not a run"):
        load("run", "typo")
    with pytest.raises(ValueError, match="gamma"):
        runs.against("samples")
    with pytest.raises(ValueError, match="1 to 2"):
        runs.figures(0)


def test_a_method_keeps_its_colour_and_no_two_look_alike():
    methods = [*BUILT_IN, *product(("fourier", "mine"), "abcdefghij")]
    pens = method_pens(methods)
    assert all(method_pens([method])[method] == pens[method] for method in BUILT_IN)
    assert len({pens[method]["color"] for method in BUILT_IN}) == len(BUILT_IN)
    assert len({(pen["color"], pen["marker"]) for pen in pens.values()}) == len(methods)


def test_the_best_of_a_few_trials_is_named_by_every_key():
    runs = loaded(lstd(error, gamma=gamma, samples=n) for error, gamma, n in ((3, 0.5, 100), (1, 0.9, 200)))
    assert front.best_setting(runs).startswith("gamma = 0.9 and samples = 200")
    assert front.headline(runs) == "A sweep over gamma and samples"
