"""The benchmark's measures, from each cell's answers and true values."""

from itertools import combinations

import numpy as np
import pandas as pd

KEYS = ["split", "suite", "method"]
FAR_OFF, CLOSE, APART = 0.1, 0.03, 0.1
CUT = 2e-3
"""A true return stops where γᵗ < 1e-3, which leaves out about this share at most."""


def _estimates(cell: dict) -> pd.DataFrame:
    """Errors are over the cell's range of true values in DOPE's suite, and over the largest one elsewhere."""
    found, truth, slack = (
        pd.DataFrame(cell["policies"]),
        np.array(cell["truths"]),
        2 * np.array(cell["errors"]),
    )
    value, scale = (
        found.value.astype(float),
        np.ptp(truth) if cell["suite"] == "dope" else np.abs(truth).max(),
    )
    frame = pd.DataFrame({"error": ((value - truth).abs() / scale).fillna(1)})
    if len(truth) > 2:
        frame["rank"] = np.nan_to_num(value.fillna(-np.inf).corr(pd.Series(truth), "spearman"))
        frame["regret"] = (truth.max() - truth[value.fillna(-np.inf).argmax()]) / np.ptp(truth)
    if "interval" in found:
        low, high = np.array([each or [None, None] for each in found.interval], float).T
        slack = slack + CUT * np.abs(truth).max() * (cell["suite"] != "small")
        # An end that is missing is unbounded.
        frame["holds"] = ~((truth + slack < low) | (truth - slack > high))
        frame["half-width"] = np.nan_to_num((high - low) / 2 / np.abs(truth), nan=np.inf)
        reliable, off = found.verdict == "reliable", (value - truth).abs() / np.abs(truth)
        frame["reliable, far off"] = (off > FAR_OFF).astype(float).where(reliable)
        frame["close, reliable"] = reliable.astype(float).where(off <= CLOSE)
    return frame.assign(**{key: cell[key] for key in (*KEYS, "cell")}, seconds=cell["seconds"])


def _pairs(cell: dict) -> list[dict]:
    """A call is false if the order is wrong by more than the truths' own error."""
    known = zip(cell["policies"], cell["truths"], cell["errors"], strict=True)
    calls = {(each["first"], each["second"]) for each in cell["comparisons"] if each["verdict"] == "better"}
    pairs = []
    for (better, high, one), (worse, low, other) in combinations(sorted(known, key=lambda each: -each[1]), 2):
        right, wrong = (
            (better["policy"], worse["policy"]) in calls,
            (worse["policy"], better["policy"]) in calls,
        )
        apart = high - low > APART * max(abs(high), abs(low))
        false = wrong and high - low > 2 * np.hypot(one, other)
        measured = {"called": right if apart else np.nan, "false calls": false if right or wrong else np.nan}
        pairs.append(
            {key: cell[key] for key in KEYS} | {name: float(each) for name, each in measured.items()}
        )
    return pairs


def summary(cells: list[dict]) -> pd.DataFrame:
    """By split, suite and method; and over all of a split's suites."""

    def grouped(frame: pd.DataFrame):
        return pd.concat([frame, frame.assign(suite="all")]).groupby(KEYS)

    estimates = pd.concat(map(_estimates, cells))
    by_cell, each = grouped(estimates.drop_duplicates(["method", "cell"])), grouped(estimates)
    columns = {"cells": by_cell.size(), "median error": each.error.median(), "mean error": each.error.mean()}
    columns |= {name: by_cell[name].mean() for name in ("rank", "regret") if name in estimates}
    if "holds" in estimates:
        columns |= {"holds": each.holds.mean().astype(float), "half-width": each["half-width"].median()}
        columns |= {name: each[name].mean() for name in ("reliable, far off", "close, reliable")}
    if pairs := [pair for cell in cells if "comparisons" in cell for pair in _pairs(cell)]:
        columns |= dict(grouped(pd.DataFrame(pairs)).mean().items())
    return pd.DataFrame(columns | {"seconds": by_cell.seconds.mean().round().astype(int)})
