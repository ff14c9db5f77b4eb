"""The ranking of methods, against SciPy and against chance."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from shiftlab.reports.study.ranking import iqm, ranking, resampled_iqm


def errors(**methods):
    """Each method's errors are by task and seed."""
    return pd.DataFrame(
        {"env": env, "seed": seed, "dataset": "target", "features": "none", "estimator": name}
        | {"offline": error, "oracle": error}
        for name, each in methods.items()
        for (env, seed), error in np.ndenumerate(np.array(each, float))
    )


@given(st.lists(st.tuples(st.floats(0, 1e6) | st.just(np.inf), st.integers(1, 4)), min_size=1))
def test_the_interquartile_mean_is_a_trimmed_mean(drawn):
    values, counts = map(np.array, zip(*drawn, strict=True))
    expected = pytest.approx(stats.trim_mean(values.repeat(counts), 0.25))
    assert iqm([*values.repeat(counts), np.nan]) == expected
    assert resampled_iqm(values, counts[None]).item() == expected


def test_the_interval_is_scipys_stratified_bootstrap():
    # Resampling across the tasks too would make it several times as wide.
    scores = np.random.default_rng(0).normal([[10], [20], [40]], 1, (3, 8))
    (found,) = ranking(errors(a=scores)).itertuples()
    low, high = stats.bootstrap(
        tuple(scores),
        lambda *tasks, axis: stats.trim_mean(np.concatenate(tasks, axis), 0.25, axis),
        method="percentile",
        rng=1,
    ).confidence_interval
    assert (found.offline_low, found.offline_high) == pytest.approx((low, high), abs=0.06 * (high - low))


@pytest.mark.parametrize(
    ("other", "behind"),
    [
        ([[3, 6.5, 11]], True),
        ([[np.inf, 50, np.inf]], True),
        ([[1.05, 2.2, 9]], False),
        ([[1.001, 2.002, 4.004]], False),
    ],
)
def test_a_win_must_be_clear(other, behind):
    ranked = ranking(errors(other=other, best=[[1, 2, 4]]))
    assert ranked[["estimator", "behind"]].values.tolist() == [["best", False], ["other", behind]]


def test_two_seeds_prove_nothing():
    ranked = ranking(errors(a=[[1, 1]], b=[[99, 99]]))
    assert not ranked.behind.any()
    assert ranked.offline_low.isna().all()


@pytest.mark.parametrize("tasks", [1, 2])
def test_equal_methods_are_seldom_told_apart(tasks):
    draws = np.random.default_rng(0).lognormal(0, 0.7, (60, 2, tasks, 3))
    assert np.mean([ranking(errors(a=a, b=b)).behind.any() for a, b in draws]) <= 0.1


def test_no_method_wins_by_skipping_the_hard_task():
    both = errors(thorough=[[1], [50]], lazy=[[2]])
    assert ranking(both)[["estimator", "offline"]].values.tolist() == [["thorough", 1], ["lazy", 2]]
