"""How well the offline choice of λ, the verdicts and the diagnostics did, scored against the truth."""

from collections.abc import Iterator, Mapping
from itertools import batched, cycle
from typing import Any

import numpy as np
import pandas as pd

from shiftlab.reports.render.chart import Axis, Chart, Line, Panel, dots
from shiftlab.reports.render.drawing import COLOURS, MARKERS, Pen
from shiftlab.reports.render.layout import Cell, Row, Table
from shiftlab.reports.render.text import counted, number, ridge_text
from shiftlab.reports.study import chapter
from shiftlab.reports.study.oracle import positions, ratio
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
SHIPPED, HELD_OUT = "tournament (selected)", "held-out TD error"


def selection(study: Study) -> pd.DataFrame:
    """Each rule's RMSE over the oracle λ's, across tasks, features, mixtures and seeds."""
    names = ["seed", "ridge", "rmse", "status", "selected", "bellman_residual"]
    fits: Any = list(study.fits.reindex(columns=names).itertuples())
    cases: dict[str, list[dict[Any, float]]] = {}
    for key, rows in study.cells.items():
        assessed = [fits[row] for row in rows if not np.isnan(fits[row].bellman_residual + fits[row].ridge)]
        for own in positions(fit.seed for fit in assessed).values():
            tried = [assessed[index] for index in own]
            errors: dict[Any, float] = {fit.ridge: fit.rmse for fit in tried}
            # Where every λ diverges there is nothing to choose.
            if (stable := [fit for fit in tried if fit.status != "unstable"]) and study.oracle[
                key
            ].ridge in errors:
                errors[SHIPPED] = next((fit.rmse for fit in tried if fit.selected), np.inf)
                errors[HELD_OUT] = min(stable, key=lambda fit: fit.bellman_residual).rmse
                cases.setdefault(key[2], []).append(errors | {"oracle": errors[study.oracle[key].ridge]})
    found = []
    for estimator, each in sorted(cases.items()):
        best, quantiles = [case.pop("oracle") for case in each], {}
        for rule in {rule for case in each for rule in case}:
            ratios = ratio([case.get(rule, np.inf) for case in each], best)
            quantiles[rule] = tuple(np.quantile(ratios, [0.5, 0.9], method="inverted_cdf"))
        found += [(estimator, rule, len(each), *quantiles.pop(rule)) for rule in (SHIPPED, HELD_OUT)]
        ridge = min(sorted(quantiles), key=quantiles.__getitem__)
        found.append(
            (estimator, f"the best fixed λ in hindsight, {ridge_text(ridge)}", len(each), *quantiles[ridge])
        )
    return pd.DataFrame(found, columns=["estimator", "rule", "cases", "median_ratio", "p90_ratio"])


def verdicts(study: Study) -> pd.DataFrame:
    inaccurate = ratio(study.column("rmse"), study.sizes, 0) > ACCURATE
    rows = positions(zip(study.column("estimator"), study.column("verdict"), strict=True))
    return pd.DataFrame(
        {"estimator": estimator, "verdict": verdict, "fits": len(own), "inaccurate": inaccurate[own].sum()}
        for estimator in sorted({estimator for estimator, verdict in rows if verdict in VERDICTS})
        for verdict in VERDICTS
        for own in [rows.get((estimator, verdict), [])]
    )


def correlations(study: Study) -> pd.DataFrame:
    """Among stable fits, as the rest are known to fail."""
    fits = study.fits.reindex(columns=DIAGNOSTICS).astype(float)
    fits = fits.assign(
        bellman_residual=fits.bellman_residual / study.sizes,
        error=ratio(study.column("rmse"), study.sizes, 0),
    )
    stable = fits[(study.column("status") != "unstable") & fits.spectral_radius.notna()]
    columns = {
        estimator: group.corr("spearman").error[:-1]
        for estimator, group in stable.groupby(study.fits.estimator)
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
                [Cell(f"{number(times)}×") for times in each[-2:]],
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


def findings(made: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    """From the data of the tables."""
    lines: Any = made["selection"].itertuples() if "selection" in made else []
    for each in lines:
        if each.rule == SHIPPED:
            yield (
                f"For {estimator_title(each.estimator)}, the λ chosen offline gave "
                f"{number(each.median_ratio)}× "
                f"the oracle's error at the median, and {number(each.p90_ratio)}× at the 90th percentile."
            )
    lines = made["verdicts"].itertuples() if "verdicts" in made else []
    for assured, *warned in batched(lines, len(VERDICTS), strict=True):
        yield (
            f"Of {estimator_title(assured.estimator)}'s {counted(assured.fits, 'fit')} called reliable, "
            f"{assured.inaccurate:,} were off by more than {ACCURATE:.0%}. Of "
            f"{sum(each.fits for each in warned):,} called doubtful or unusable, "
            f"{sum(each.inaccurate for each in warned):,} were."
        )


def growth(curve: Any) -> float:
    """The error's factor a round, over the later half of the rounds before any overflow."""
    last = int(np.argmax(np.append(curve, np.inf) > 1e250)) - 1
    return (
        float((curve[last] / curve[last // 2]) ** (1 / (last - last // 2)))
        if last > 0 and curve.all()
        else np.nan
    )


def growth_figure(study: Study) -> Iterator[Chart]:
    rows = (study.column("estimator") == chapter.FQI[1]) & (study.column("spectral_radius") > 0)
    points = np.array([study.column("spectral_radius")[rows], [*map(growth, study.column("curve")[rows])]])
    measured = np.isfinite(points).all(axis=0)
    if not measured.any():
        return
    points, envs = points[:, measured], study.column("env")[rows][measured]
    low, high = min(points.min(), 0.99), max(points.max(), 1.01)
    pens: dict[str, Pen] = {"max(1, radius)": {"color": "#999999", "linewidth": 1}}
    marks = [Line([low, 1, high], [1, 1, high], *pens.values())]
    for env, colour, marker in zip(dict.fromkeys(envs), cycle(COLOURS), cycle(MARKERS)):
        pens[task_title(env)] = pen = dots({"color": colour}, marker=marker, markersize=3, alpha=0.7)
        marks.append(Line(points[0, envs == env], points[1, envs == env], pen))
    across, up = (
        Axis.between(label, low, high, high > 3) for label in ("Spectral radius", "Growth of RMSE a round")
    )
    note = "Each dot is one FQI fit. Growth is the geometric mean over the later half of its rounds."
    title = "FQI's error growth against the spectral radius"
    yield Chart("growth", title, note, pens, [Panel("", across, up, marks)], height=280)
