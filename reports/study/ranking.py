"""Methods ranked across tasks by the interquartile mean, with a stratified bootstrap interval.

After Agarwal et al., "Deep Reinforcement Learning at the Edge of the Statistical Precipice", 2021.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from shiftlab.reports.render.layout import Cell, Row, Table
from shiftlab.reports.render.text import percent
from shiftlab.reports.study.claims import MIN_SEEDS
from shiftlab.reports.study.oracle import ratio
from shiftlab.reports.study.results import METHOD, method_title

RULES = ["offline", "oracle"]
RESAMPLES, TAILS = 2000, (0.025, 0.975)
TIE = 0.01
"""Errors within this share of each other are alike, however steady the difference."""
DECISIVE = 10
"""A larger ratio of errors counts as this one, so that a divergence is a loss like any other."""
ERROR = "Error is RMSE as a share of the true values' root mean square, or ∞ if no λ could be chosen."


def iqm(values: ArrayLike) -> float:
    """The mean without the lowest and the highest quarter. NaN stands for a fit that was not made."""
    ordered = np.sort(np.asarray(values, float))
    ordered = ordered[~np.isnan(ordered)]
    middle = ordered[len(ordered) // 4 : len(ordered) - len(ordered) // 4]
    return float((middle / len(middle)).sum()) if len(middle) else np.nan


def resampled_iqm(values: NDArray[Any], counts: NDArray[Any]) -> NDArray[Any]:
    """The interquartile mean for each row of `counts`, which says how often each value was drawn."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    drawn = np.pad(counts[:, order], ((0, 0), (1, 0))).cumsum(axis=1)
    total = drawn[:, -1:]
    kept = np.diff(drawn.clip(total // 4, total - total // 4))
    with np.errstate(invalid="ignore"):
        parts = np.where(kept, kept / kept.sum(axis=1, keepdims=True) * values[order], 0)
    return np.asarray(np.where(total[:, 0], parts.sum(axis=1), np.nan))


def shared_cases(errors: pd.DataFrame) -> pd.DataFrame:
    """The cases that every method ran, so that none wins by having had the easy ones."""
    case = [name for name in ("setting", "env", "seed", "dataset") if name in errors]
    methods = errors.groupby(case).oracle.transform("size")
    return errors[methods == len(errors.drop_duplicates(METHOD))]


def ranking(errors: pd.DataFrame) -> pd.DataFrame:
    """Best first. `behind` is whether the seeds clearly put a method below the first."""
    shared = shared_cases(errors)
    errors = shared if len(shared) else errors
    # A seed's mixtures and settings share its data, so they are drawn together.
    repetitions = errors.groupby(["env", "seed"])
    seeds, random = repetitions.size().groupby("env").size(), np.random.default_rng(0)
    counts = np.hstack([random.multinomial(each, [1 / each] * each, RESAMPLES) for each in seeds])
    repetition, found, draws = repetitions.ngroup().to_numpy(), [], []
    groups: Any = errors.groupby(METHOD, sort=False).indices
    for method, rows in groups.items():
        line, drawn = dict(zip(METHOD, method, strict=True)), {}
        for rule in RULES:
            values = errors[rule].to_numpy()[rows]
            drawn[rule] = resampled_iqm(values, counts[:, repetition[rows]])
            ends = np.quantile(drawn[rule], TAILS, method="inverted_cdf")
            low, high = ends if seeds.min() >= MIN_SEEDS else (np.nan, np.nan)
            line |= {rule: iqm(values), f"{rule}_low": low, f"{rule}_high": high}
        found.append(line | {"cases": len(rows)})
        draws.append(drawn["offline"])
    ranked = pd.DataFrame(found).sort_values(RULES)
    best, judged = ranked.index[0], len(shared) > 0 and seeds.min() >= MIN_SEEDS
    behind = [
        judged and _clear(ratio(error, ranked.offline[best]), ratio(draws[index], draws[best]), seeds)
        for index, error in zip(ranked.index, ranked.offline, strict=True)
    ]
    return ranked.assign(behind=behind).reset_index(drop=True)


def _clear(times: NDArray[Any], resampled: NDArray[Any], seeds: pd.Series) -> bool:
    """Student's test of a ratio of errors. The bootstrap alone would trust any three seeds that agree."""
    gap, gaps = (np.log(np.clip(each, 1 / DECISIVE, DECISIVE)) for each in (times, resampled))
    freedom = seeds.sum() - len(seeds)
    margin = stdtrit(freedom, TAILS[1]) * np.sqrt(seeds.sum() / freedom) * gaps.std()
    return bool(gap - margin > TIE)


def table(errors: pd.DataFrame, ranked: pd.DataFrame) -> Table:
    def cell(line: Any, rule: str) -> Cell:
        low, high = line[f"{rule}_low"], line[f"{rule}_high"]
        return Cell(percent(line[rule]), "" if np.isnan(low) else f"{percent(low)} to {percent(high)}")

    rows = [
        Row([method_title((line["features"], line["estimator"]))], [cell(line, rule) for rule in RULES])
        for line in ranked.to_dict("records")
    ]
    shared, pooled = len(shared_cases(errors)), "settings, " * ("setting" in errors)
    note = (
        f"{ERROR} Each figure is its interquartile mean over {pooled}tasks, mixtures and seeds. The oracle's "
        f"λ is one for all seeds, so an offline choice can beat it. From {MIN_SEEDS} seeds on there is a 95% "
        "interval, by resampling each task's seeds; it is too narrow if they are few or share a target."
    )
    if not shared:
        note += " No case was run by every method, so these figures cannot be compared."
    elif shared < len(errors):
        note += f" Only the cases that every method ran are counted: {shared:,} of {len(errors):,} errors."
    header = ["Method", "λ chosen offline", "Oracle's λ"]
    return Table("methods", "The methods, from the lowest error", note, header, rows, ranked)
