"""Reports of made-up jobs whose right summary is known."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import CONFIG, error_line, made_up_job, shiftlab, write_jobs

from shiftlab.reports import records
from shiftlab.reports.build import build_report
from shiftlab.reports.study import findings, repair, tables, trust
from shiftlab.reports.study.results import studies


def report(*jobs):
    build_report(write_jobs(".", jobs), None, Path())
    return Path("index.html").read_text()


def test_the_oracle_has_the_lowest_mean_and_a_diverged_seed_stays_in():
    def errors(small, large):
        return {("fqi", "target", 1e-3): small, ("fqi", "target", 0.1): large}

    (study,) = studies(
        [
            made_up_job(errors(1, 4)),
            made_up_job(errors(1, 6), seed=1),
            made_up_job(errors(np.inf, 11), seed=2),
        ]
    )
    (best,) = study.oracle.values()
    assert (best.ridge, best.rmse_mean, best.rmse_median) == (0.1, pytest.approx(7), 6)
    assert best.rmse_sd == pytest.approx(np.sqrt(13))
    diverged = study.by_ridge.set_index("ridge").loc[1e-3]
    assert (diverged.rmse_mean, diverged.unstable) == (np.inf, 1)


@pytest.mark.parametrize(
    ("error", "gap", "verdict", "shown"),
    [
        (4, (5, 1), "told apart", "4.00"),
        (5, (5, 1), "failure", "5.00"),
        (1, (5, 3), "unresolved", "1.00"),
        (1e9, (5, 1), "failure", ">1000"),
    ],
)
def test_table_6_2(error, gap, verdict, shown):
    (study,) = studies([made_up_job({("fqi", "target+weaker_1", 1e-3): error}, gap=gap)])
    table = tables.policy_comparison(study)
    assert table.data.verdict.item() == verdict
    assert table.rows[0].cells[0].text.startswith(shown)
    assert table.rows[1].cells[0].text.startswith("6.58 / 4.18")


@pytest.mark.parametrize(("mixed", "words"), [(3, "made FQI clearly worse"), (1.1, "did not make")])
def test_the_headline_follows_the_results(mixed, words):
    (study,) = studies([made_up_job({("fqi", "target", 1e-3): 1, ("fqi", "target+2x_random", 1e-3): mixed})])
    assert words in findings.headline(study)


def test_offline_choices_are_scored_against_the_oracle():
    errors = {
        ("fqi", "target", 1e-3): 30,
        ("fqi", "target", 0.1): 2,
        ("reweighted", "target+weaker_1", 1e-3): 2.4,
        ("reweighted", "target+2x_random", 1e-3): 2.6,
        ("reweighted", "target+1x_random", 1e-3): np.inf,
    }
    (study,) = studies([made_up_job(errors, weaker=103)])
    cells = repair.cells(study).set_index("dataset")
    assert list(cells.repaired[1:]) == [True, False, False]
    assert list(cells.diverged) == [0, 0, 0, 1]
    assert trust.selection(study).query("estimator == 'fqi'").median_ratio.tolist()[::2] == [15, 1]
    assert trust.verdicts(study).query("verdict == 'reliable'").inaccurate.tolist() == [1, 0]
    # The weaker policy's 103 beats the target's 102.4, though it is truly 5 worse.
    assert repair.rankings(study)[["rank_correlation", "regret_at_1"]].values.tolist() == [[-1, 5]]


def test_growth_is_measured_before_any_overflow():
    with np.errstate(over="ignore"):
        assert trust.growth(3.0 ** np.arange(1000)) == pytest.approx(3)


def test_users_names_stay_text_and_the_page_needs_no_network():
    name = r"=<i>$\x_1&"
    page = report(made_up_job({(name, "target", 1e-3): np.inf}, env=CONFIG["env"] | {"name": name}))
    assert "<i>" not in page
    assert "=&lt;i&gt;" in page
    assert not re.search(r'(src|href)="https?:', page)
    assert set(pd.read_csv("results.csv").estimator) == {"'" + name}
    assert r"=\textless{}i\textgreater{}\$\textbackslash{}x\_1\&" in Path("tables/main.tex").read_text()


def test_the_theory_stands_alone_or_joins_a_run(capsys):
    small = [
        "theory.trials=2",
        "theory.horizons=[2]",
        "theory.horizon=2",
        "theory.sample_sizes=2e3",
        "theory.dimension=4",
    ]
    assert shiftlab("theory", *small, "out=alone") == 0
    assert pd.read_csv("alone/tables/theory.csv").predicted[0] == pytest.approx(np.sqrt(2 * 0.75 * 4 / 2000))
    records.write(Path("run/jobs/0"), made_up_job({("lstd", "target", 1e-3): 1}))
    assert shiftlab("theory", *small, "out=run") == 0
    assert {"theory.csv", "main.csv"} <= {path.name for path in Path("run/tables").iterdir()}
    assert "even" in error_line(capsys, "theory", "theory.dimension=7")
    assert "theory.samples" in error_line(capsys, "theory", "samples=10")


def test_estimators_without_features_are_set_beside_the_data_that_breaks_fqi():
    datasets = ["target", "target+1x_random", "target+2x_random", "target+weaker_1"]

    def job(seed, fickle):
        errors = {("fqi", 1e-3): [1, 1.1, 9, np.inf], ("model", None): [4, 40, 2, 4 * fickle]}
        return made_up_job(
            {
                (name, dataset, ridge): error * 2**seed
                for (name, ridge), each in errors.items()
                for dataset, error in zip(datasets, each, strict=True)
            },
            seed,
        )

    page = report(job(0, 0.1), job(1, 2), job(2, 3))
    found = pd.read_csv("tables/mixing.csv").query("estimator == 'model'")
    assert found[["ratio", "effect"]].values.tolist() == [[10, "hurts"], [0.5, "helps"], [2, "unclear"]]
    assert "Of 2 cases in which mixed-in data hurt FQI" in page
    assert "it hurt model in 0, helped in 1, and had no clear effect in 1" in page
    # The median seeds' errors are 4 and 16, of a value of 100.
    assert "by 1.25, and left it at 10.0% of the value, against ∞ for FQI" in page
    assert set(pd.read_csv("tables/table_6_2.csv").estimator) == {"fqi"}
    assert set(pd.read_csv("tables/selection.csv").estimator) == {"fqi"}
    for name in ("main", "repair", "repair_6_2", "verdicts"):
        assert set(pd.read_csv(f"tables/{name}.csv").estimator) == {"fqi", "model"}


def test_a_run_may_have_no_features_at_all():
    errors = {"target": 2, "target+2x_random": 6, "target+weaker_1": 1, "noisy": np.inf}
    errors |= {"noisy+2x_random": 50}
    page = report(made_up_job({(name, each, None): errors[each] for name in ("a", "b") for each in errors}))
    assert "made a clearly worse" in page
    assert "it hurt b in 1, helped in 2" in page
    assert "representation to blame" not in page
    assert not list(Path("tables").glob("table_6_[23].*"))
