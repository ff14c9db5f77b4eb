"""The verdicts on the chapter's claims, for made-up jobs whose ratios are known."""

import numpy as np
import pytest
from support import made_up_job

from shiftlab.reports.study import chapter, claims
from shiftlab.reports.study.results import studies


def judged(errors, gap=5):
    """`errors` has a job's errors for each seed."""
    (study,) = studies([made_up_job(each, seed, (gap, 1)) for seed, each in enumerate(errors)])
    return {each["claim"]: each for each in claims.judged(study)}


@pytest.mark.parametrize(
    ("ratios", "verdict", "median"),
    [
        ([2, 3, 4, np.inf, 1], "holds", 3),
        ([np.inf, np.inf, np.inf], "holds", np.inf),
        ([2, 3, 4, 1.25, 1], "inconclusive", 2),
        ([1e9, 1, 1.25, 1, 0.5], "does not", 1),
        ([9, 9], "inconclusive", 9),
    ],
)
def test_a_verdict_counts_the_seeds(ratios, verdict, median):
    found = judged(
        {("fqi", "target", 1e-3): 2**seed, ("fqi", "target+2x_random", 1e-3): 2**seed * ratio}
        for seed, ratio in enumerate(ratios)
    )
    assert list(found) == ["random"]
    assert (found["random"]["verdict"], found["random"]["median"]) == (verdict, median)


def test_each_claim_has_its_measure():
    errors = {("fqi", name, ridge): 7 for name in claims.MIXED for ridge in (1e-3, 0.1)}
    errors |= {("fqi", "target", 1e-3): 2, ("fqi", "target", 0.1): 4}
    errors |= {("fqi", "target+2x_random", 1e-3): 5006, ("fqi", "target+2x_random", 0.1): 6}
    errors |= {
        ("fqi", name, 1e-3): error for name, error in zip(chapter.WEAKER_MIXTURES, (1, 3, 5, 9), strict=True)
    }
    errors |= {("lstd", "target", 0.1): 4, ("lstd", "target+2x_random", 0.1): 4.4}
    found = judged([errors] * 3)
    assert {name: (each["median"], each["verdict"]) for name, each in found.items()} == {
        "random": (6 / 2, "holds"),
        "weaker": ((3 + 5) / 2 / 2, "holds"),
        "exponential": (5006 / 2, "holds"),
        "ridge": ((5006 - 6) / 2, "holds"),
        "ranking": (2, "does not"),
        "lstd": (1.1, "does not"),
    }
    assert judged([errors] * 3, gap=3)["ranking"]["verdict"] == "holds"


@pytest.mark.parametrize(
    ("alone", "mixed", "verdict"), [(1 + 1e-9, 1 + 1e-7, "does not"), (np.inf, np.inf, "holds")]
)
def test_ridge_matters_by_the_size_of_its_effect(alone, mixed, verdict):
    one = {("fqi", "target", 0.1): 1, ("fqi", "target+2x_random", 0.1): 1}
    two = one | {("fqi", "target", 1e-3): alone, ("fqi", "target+2x_random", 1e-3): mixed}
    found = judged([two, two, two, one])["ridge"]
    assert (found["verdict"], found["seeds"]) == (verdict, 3)
