"""`shiftlab theory NAME`."""

import math
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import error_line, shiftlab, write

from shiftlab.offline.theory.lower_bounds import reward_free
from shiftlab.pipeline.theory import RESULTS
from shiftlab.pipeline.theory.objectives import Objectives
from shiftlab.pipeline.theory.trees import _least_loss
from shiftlab.reports.theory.result import Check, Point, Result, write_results

SMALL = [
    *("long_horizon.horizons=[4,8]", "long_horizon.trials=3", "hard_trees.horizons=6", "linear_q.horizons=6"),
    *("objectives.horizons=[4,8]", "objectives.trials=2", "abstraction.trials=10"),
    *("lock.depths=[2,3]", "lock.explorers=[forward,random,flsvi]"),
]


def test_every_result_has_its_figure_and_its_properties_hold():
    assert shiftlab("theory", "all", *SMALL, "out=out") == 0
    assert {each.stem for each in Path("out/figures").glob("*.png")} == set(RESULTS)
    checks = pd.concat(map(pd.read_csv, Path("out/tables").glob("*_checks.csv")))
    assert checks.holds.tolist() == [True] * 10
    trees = pd.read_csv("out/tables/hard_trees.csv")[:2]
    assert trees.measured.tolist() == pytest.approx([16.5, 16.5], rel=0.3)
    assert not Check("", 2, most=1).holds


def test_a_users_objective_is_planned_for_if_it_is_symmetric(capsys):
    write("own.py", "def steady(r): return 1 - r.std()\ndef first(r): return r[0]\ndef many(r): return r")
    command = ["theory", "objectives", "objectives.horizons=6", "objectives.trials=3"]
    assert shiftlab(*command, "objectives.function=own.py:steady", "out=out") == 0
    (check,) = pd.read_csv("out/tables/objectives_checks.csv").itertuples()
    assert check.claim.startswith("own.py:steady")
    assert check.holds
    for name, cause in [("first", "depends on the order"), ("many", "into one number")]:
        assert shiftlab(*command, f"objectives.function=own.py:{name}") == 2
        assert cause in capsys.readouterr().err


@pytest.mark.parametrize("body", ["1e-9 * r[0]", "1e6 + r[0]"])
def test_neither_scale_nor_offset_hides_that_order_matters(body):
    write("own.py", f"def first(r): return {body}")
    with pytest.raises(ValueError, match="depends on the order"):
        Objectives("own.py:first", horizons=(4,), trials=1).run(np.random.default_rng(0))


def test_the_least_loss_is_the_second_best_paths():
    family = reward_free(6, 0.75, np.random.default_rng(0))
    for instance in map(family, range(0, 32, 5)):
        totals = sorted(instance[0].earned(each).sum() for each in product([0, 1], repeat=6))
        assert _least_loss(instance) == pytest.approx(totals[-1] - totals[-2])


def test_a_lock_that_nothing_opened_still_has_its_page(tmp_path):
    result = Result("Lock", "", "Depth", "Episodes", [Point("flsvi", 13, math.inf)])
    assert "∞" in write_results({"lock": result}, {"lock": ""}, tmp_path)
    assert (tmp_path / "figures/lock.png").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["locks"], "no result 'locks'; allowed: all, long_horizon"),
        (["lock", "lock.trails=2"], "lock.trails: no such key"),
        (["lock", "lock.depths=[4,50]"], "lock.depths: must be from 2 to 13"),
        (["lock", "lock.depths=[4"], "cannot read"),
        (["lock", "linear_q.trials=2"], "has no effect"),
        (["lock", "samples=2"], "has no effect"),
    ],
)
def test_bad_words_are_refused(capsys, words, cause):
    assert cause in error_line(capsys, "theory", *words)


def test_another_page_is_not_written_over(capsys):
    write("out/index.html", "mine")
    assert "is your own" in error_line(capsys, "theory", "linear_q", "out=out")
