"""How well the offline choice of λ, the verdicts and the diagnostics did, scored against the truth."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from shiftlab.reports.render.drawing import COLOURS, Drawing
from shiftlab.reports.render.layout import Cell, Row, Table
from shiftlab.reports.render.text import counted, number, plain_label, ridge_text
from shiftlab.reports.study import chapter
from shiftlab.reports.study.oracle import CELL
from shiftlab.reports.study.results import Study, estimator_title, task_title

ACCURATE = 0.1
"""An RMSE of at most this share of the true values' root mean square."""
VERDICTS = ("reliable", "doubtful", "unusable")
DIAGNOSTICS = (
    "risk",
    "bellman_residual",
    "ridge_loss",
    "coverage",
    "min_singular_value",
    "spectral_radius",
    "shift_constant",
    "effective_rank",
)
SHIPPED = "tournament (selected)"


def _scored(study: Study) -> pd.DataFrame:
    """The fits that have a verdict, with errors as shares of the value."""
    fits = study.fits[study.fits.verdict.notna()]
    sizes = {
        (env, record.config["seed"]): np.sqrt(np.mean(outcome.true_values[1] ** 2))
        for env in study.envs
        for record, outcome in study.finished(env)
    }
    size = np.array([sizes[key] for key in zip(fits.env, fits.seed, strict=True)])
    return fits.assign(size=size, error=(fits.rmse / size).fillna(0))


def selection(study: Study) -> pd.DataFrame:
    """Each rule's RMSE over the oracle λ's, across tasks, features, mixtures and seeds."""
    found = []
    for estimator, fits in _scored(study).dropna(subset="ridge").groupby("estimator"):
        cell = ["seed", *CELL]
        oracle = fits.ridge == [study.oracle[key].ridge for key in fits[CELL].itertuples(index=False)]
        stable = fits[fits.status != "unstable"]
        # Where every λ diverges there is nothing to choose.
        best = fits[oracle].set_index(cell).rmse.reindex(stable.set_index(cell).index.unique()).dropna()

        def quantiles(picked: pd.DataFrame, best: Any = best, cell: Any = cell) -> list[float]:
            ratios = (picked.set_index(cell).rmse.reindex(best.index, fill_value=np.inf) / best).fillna(1)
            return list(np.quantile(ratios, [0.5, 0.9], method="inverted_cdf"))

        if len(best):
            fixed = {ridge: quantiles(group) for ridge, group in fits.groupby("ridge")}
            ridge: Any = min(fixed, key=fixed.__getitem__)
            rules = {
                SHIPPED: quantiles(fits[fits.selected]),
                "held-out TD error": quantiles(stable.sort_values("bellman_residual").drop_duplicates(cell)),
                f"the best fixed λ in hindsight, {ridge_text(ridge)}": fixed[ridge],
            }
            found += [(estimator, rule, len(best), *ratios) for rule, ratios in rules.items()]
    return pd.DataFrame(found, columns=["estimator", "rule", "cases", "median_ratio", "p90_ratio"])


def verdicts(study: Study) -> pd.DataFrame:
    fits = _scored(study)
    return pd.DataFrame(
        {
            "estimator": estimator,
            "verdict": verdict,
            "fits": len(errors),
            "inaccurate": (errors > ACCURATE).sum(),
        }
        for estimator, group in fits.groupby("estimator")
        for verdict in VERDICTS
        for errors in [group.error[group.verdict == verdict]]
    )


def correlations(study: Study) -> pd.DataFrame:
    """Among stable fits, as the rest are known to fail."""
    fits = _scored(study).query("status != 'unstable'").dropna(subset="spectral_radius")
    fits = fits.reindex(columns=["estimator", "size", "error", *DIAGNOSTICS])
    fits = fits.assign(bellman_residual=fits.bellman_residual / fits["size"])
    columns = {
        estimator: group[[*DIAGNOSTICS, "error"]].astype(float).rank().corr().error[list(DIAGNOSTICS)]
        for estimator, group in fits.groupby("estimator")
    }
    return pd.DataFrame(columns).rename_axis("diagnostic").reset_index()


def tables(study: Study) -> Iterator[Table]:
    if study.fits.verdict.isna().all():
        return
    lines: Any
    if len(data := selection(study)):
        lines = data.itertuples()
        rows = [
            Row(
                [estimator_title(each.estimator), each.rule],
                [Cell(f"{number(ratio)}×") for ratio in each[-2:]],
            )
            for each in lines
        ]
        note = (
            "RMSE over that at the oracle λ, across tasks, feature maps, mixtures and seeds with a stable λ."
        )
        header = ["Estimator", "Rule", "Median", "90th percentile"]
        yield Table("selection", "Choosing λ offline", note, header, rows, data)
    lines = (data := verdicts(study)).itertuples()
    rows = [
        Row(
            [estimator_title(each.estimator), each.verdict],
            [Cell(f"{count:,}") for count in (each.inaccurate, each.fits - each.inaccurate)],
        )
        for each in lines
    ]
    note = (
        f"Fits at every λ. Accurate: an RMSE within {ACCURATE:.0%} of the true values' root mean square. "
        "A reliable fit that is inaccurate is a false assurance."
    )
    yield Table(
        "verdicts", "The verdicts", note, ["Estimator", "Verdict", "Inaccurate", "Accurate"], rows, data
    )
    if len(data := correlations(study)):
        rows = [
            Row([name], [Cell(number(each)) for each in rest]) for name, *rest in data.itertuples(index=False)
        ]
        note = (
            "Spearman correlation with RMSE over stable fits. Errors and residuals are shares of the "
            "true value."
        )
        header = ["Diagnostic", *map(estimator_title, data.columns[1:])]
        yield Table("diagnostics", "What each diagnostic tells of the error", note, header, rows, data)


def findings(study: Study) -> Iterator[str]:
    if study.fits.verdict.isna().all():
        return
    lines: Any = selection(study).itertuples()
    for each in lines:
        if each.rule == SHIPPED:
            yield (
                f"For {estimator_title(each.estimator)}, the λ chosen offline gave "
                f"{number(each.median_ratio)}× "
                f"the oracle's error at the median, and {number(each.p90_ratio)}× at the 90th percentile."
            )
    for estimator, counts in verdicts(study).groupby("estimator"):
        assured, warned = counts.iloc[0], counts[["fits", "inaccurate"]][1:].sum()
        yield (
            f"Of {estimator_title(str(estimator))}'s {counted(assured.fits, 'fit')} called reliable, "
            f"{assured.inaccurate:,} were off by more than {ACCURATE:.0%}. Of {warned.fits:,} called "
            f"doubtful or unusable, {warned.inaccurate:,} were."
        )


def growth(curve: Any) -> float:
    """The error's factor a round, over the later half of the rounds before any overflow."""
    last = int(np.argmax(np.append(curve, np.inf) > 1e250)) - 1
    return (
        float((curve[last] / curve[last // 2]) ** (1 / (last - last // 2)))
        if last > 0 and curve.all()
        else np.nan
    )


def growth_figure(study: Study) -> Iterator[Drawing]:
    fits = study.fits[(study.fits.estimator == chapter.FQI[1]) & study.fits.spectral_radius.gt(0)]
    if fits.empty:
        return
    figure = Figure(figsize=(6.2, 3.8), layout="constrained")
    panel = figure.subplots()
    ends = np.array([min(fits.spectral_radius.min(), 0.99), 1, max(fits.spectral_radius.max(), 1.01)])
    panel.plot(ends, ends.clip(1), color="#999999", linewidth=1, label="max(1, radius)")
    for index, (env, group) in enumerate(fits.groupby("env")):
        look: Any = {
            "color": COLOURS[index % len(COLOURS)],
            "marker": "os^vDP"[index % 6],
            "s": 9,
            "alpha": 0.7,
        }
        panel.scatter(
            group.spectral_radius, group.curve.map(growth), label=plain_label(task_title(str(env))), **look
        )
    if ends[-1] > 3:
        panel.set(xscale="log", yscale="log")
    panel.set(xlabel="Spectral radius, from the moments", ylabel="Measured growth of RMSE, a round")
    panel.legend(loc="upper left")
    note = "Each dot is one FQI fit. Growth is the geometric mean over the later half of its rounds."
    yield Drawing("growth", "FQI's error growth against the spectral radius", note, figure)
