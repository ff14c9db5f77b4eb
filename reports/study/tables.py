"""The report's tables."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from shiftlab.reports.render.layout import Cell, Row, Table
from shiftlab.reports.render.text import number, ridge_text
from shiftlab.reports.study import chapter
from shiftlab.reports.study.oracle import CELL, sd
from shiftlab.reports.study.results import Method, Study, dataset_title, method_title, task_title

MISSING = Cell("missing", style="missing")
ORACLE = "The oracle λ has the lowest mean RMSE across seeds; choosing it needs the true values."
DAGGER = "†k: k seeds are unstable (spectral radius ≥ 1, at which FQI diverges, or an overflow)."
MARKS = {"told apart": "✓", "failure": "✗", "unresolved": "?"}


def _marked(text: str, summary: Any, seeds: int) -> str:
    unstable = f" †{summary.unstable}" if summary.unstable else ""
    return text + unstable + (f" [{summary.seeds} of {seeds} seeds]" if summary.seeds < seeds else "")


def _spread(centre: float, deviation: float) -> str:
    return number(centre) + (f" ± {number(deviation)}" if np.isfinite(deviation) else "")


def _full_cell(summary: Any, seeds: int) -> Cell:
    text = _marked(_spread(summary.rmse_mean, summary.rmse_sd), summary, seeds)
    detail = f"median {number(summary.rmse_median)}, λ {ridge_text(summary.ridge)}"
    return Cell(text, detail, "failure" if summary.unstable else "")


def brief_cell(summary: Any, seeds: int) -> Cell:
    return Cell(
        _marked(number(summary.rmse_mean), summary, seeds), style="failure" if summary.unstable else ""
    )


def _row(
    study: Study, env: str, method: Method, datasets: Sequence[str], cell: Callable[[Any, int], Cell]
) -> Row:
    summaries = [study.oracle.get((env, *method, dataset)) for dataset in datasets]
    cells = [cell(summary, study.seeds(env)) if summary else MISSING for summary in summaries]
    return Row([task_title(env), method_title(method)], cells)


def _oracle_data(study: Study) -> pd.DataFrame:
    best = study.by_ridge.take([cell.Index for cell in study.oracle.values()])
    return best.drop(columns="rows").rename(columns={"ridge": "oracle_ridge"})


def _header(datasets: Sequence[str]) -> list[str]:
    return ["Task", "Method", *map(dataset_title, datasets)]


def main_table(study: Study) -> Table:
    rows = [
        _row(study, env, method, study.datasets, brief_cell) for env in study.envs for method in study.methods
    ]
    note = f"D* is the target's own data; each + column adds other data to it.\n{DAGGER}\n{ORACLE}"
    return Table(
        "main",
        "Mean RMSE across seeds, at the oracle λ",
        note,
        _header(study.datasets),
        rows,
        _oracle_data(study),
    )


def full_table(study: Study) -> Table:
    rows = [
        _row(study, env, method, study.datasets, _full_cell) for env in study.envs for method in study.methods
    ]
    title = "RMSE as mean ± sd across seeds, with its median and the oracle λ"
    data = study.by_ridge.drop(columns="rows").assign(
        oracle=study.by_ridge.index.isin(_oracle_data(study).index)
    )
    return Table("rmse", title, f"{DAGGER} The CSV has every λ.", _header(study.datasets), rows, data)


def true_values(study: Study) -> Table:
    rows, data = [], []
    for env in study.envs:
        published = chapter.VALUES.get(env, (np.nan, np.nan))
        cell, outcomes = MISSING, [outcome for _, outcome in study.finished(env)]
        if outcomes:
            values = np.concatenate([outcome.true_values[1] for outcome in outcomes])
            noise = np.sqrt(np.mean(np.concatenate([outcome.true_errors[1] for outcome in outcomes]) ** 2))
            cell = Cell(
                _spread(values.mean(), sd(values)),
                f"each value ± {number(noise)} from random dynamics" if noise else "",
            )
            data.append((env, len(outcomes), len(values), values.mean(), sd(values), noise, *published))
        rows.append(Row([task_title(env)], [cell, _published(*published)]))
    columns = ["env", "seeds", "states", "mean", "sd", "rollout_noise", "chapter_mean", "chapter_sd"]
    note = "Mean ± sd over the evaluation states of all seeds."
    title = "Table 6.1: true values of the evaluation states"
    return Table(
        "table_6_1", title, note, ["Task", "This run", "Chapter"], rows, pd.DataFrame(data, columns=columns)
    )


def _published(centre: float, deviation: float) -> Cell:
    return Cell("–" if np.isnan(centre) else f"{centre:.2f} ± {deviation:.2f}".replace("-", "−"))


def verdict(rmse: float, gap: float, gap_se: float) -> str:
    if abs(gap) <= 2 * gap_se:
        return "unresolved"
    return "failure" if rmse >= gap else "told apart"


def gap_to(study: Study, env: str, dataset: str, seeds: Iterable[int]) -> tuple[float, float]:
    """The mean gap to the mixture's weaker policy, and its standard error."""
    policy = dataset.removeprefix("target+")
    by_seed = {
        record.config["seed"]: record.outcome.about.gaps[policy]
        for record in study.records
        if record.env == env and record.outcome and policy in record.outcome.about.gaps
    }
    gaps, errors = np.transpose([(by_seed[seed].gap, by_seed[seed].gap_se) for seed in seeds])
    return gaps.mean(), np.sqrt((errors**2).sum()) / len(gaps)


def comparisons(study: Study, method: Method) -> pd.DataFrame:
    """Table 6.2's cells: the RMSE at the start states against the gap to each weaker policy."""
    data = []
    for env, dataset in product(study.envs, study.weaker_datasets):
        if summary := study.oracle.get(key := (env, *method, dataset)):
            measured = (
                summary.start_rmse_mean,
                *gap_to(study, env, dataset, study.column("seed")[summary.rows]),
            )
            published = _chapter_cells(chapter.COMPARISONS, chapter.WEAKER_MIXTURES, env, dataset)
            data.append((*key, summary.ridge, *measured, verdict(*measured), *published))
    columns = ["oracle_ridge", "start_rmse", "gap", "gap_se", "verdict", "chapter_rmse", "chapter_gap"]
    return pd.DataFrame(data, columns=[*CELL, *columns])


def _chapter_cells(table: Any, mixtures: Sequence[str], env: str, dataset: str) -> tuple[float, float]:
    cells: dict[str, tuple[float, float]] = dict(zip(mixtures, table.get(env, ()), strict=False))
    return cells.get(dataset, (np.nan, np.nan))


def comparison_cell(rmse: str, gap: str, outcome: str, detail: str = "") -> Cell:
    return Cell(f"{rmse} / {gap} {MARKS[outcome]}", detail, outcome.replace(" ", "-"))


def policy_comparison(study: Study) -> Table:
    data, datasets, rows = comparisons(study, chapter.FQI), study.weaker_datasets, []
    compared: Any = data.itertuples()
    found = {(each.env, each.features, each.estimator, each.dataset): each for each in compared}

    def ours(summary: Any, seeds: int) -> Cell:
        each = found[summary.env, summary.features, summary.estimator, summary.dataset]
        rmse = _marked(">1000" if each.start_rmse > 1000 else number(each.start_rmse), summary, seeds)
        return comparison_cell(rmse, number(each.gap), each.verdict, f"gap ± {number(each.gap_se)}")

    def theirs(rmse: float, gap: float) -> Cell:
        if np.isnan(gap):
            return Cell("–")
        return comparison_cell(
            ">1000" if rmse > 1000 else f"{rmse:.2f}", f"{gap:.2f}".replace("-", "−"), verdict(rmse, gap, 0)
        )

    for env in study.envs:
        rows.append(_row(study, env, chapter.FQI, datasets, ours))
        if env in chapter.COMPARISONS:
            cells = [
                theirs(*_chapter_cells(chapter.COMPARISONS, chapter.WEAKER_MIXTURES, env, name))
                for name in datasets
            ]
            rows.append(Row([task_title(env), "Chapter"], cells, published=True))
    note = (
        "RMSE at the start states, at the oracle λ / the gap in value to that weaker policy, with its "
        "paired standard error. ✓ told apart; ✗ failure (RMSE ≥ gap); ? unresolved (the gap is within "
        f"two standard errors of 0). {DAGGER} The chapter picked other weaker policies, by hand."
    )
    title = "Table 6.2: can the estimate tell the target from a weaker policy?"
    return Table("table_6_2", title, note, _header(datasets), rows, data)


def lstd_table(study: Study) -> Table:
    datasets, rows = study.random_datasets, []

    def published(env: str, dataset: str) -> tuple[float, float]:
        return _chapter_cells(chapter.LSTD_ERRORS, chapter.RANDOM_MIXTURES, env, dataset)

    for env in study.envs:
        rows.append(_row(study, env, chapter.LSTD, datasets, _full_cell))
        if env in chapter.LSTD_ERRORS:
            rows.append(
                Row(
                    [task_title(env), "Chapter"],
                    [_published(*published(env, name)) for name in datasets],
                    published=True,
                )
            )
    data = _oracle_data(study)
    data = data[
        data.dataset.isin(datasets) & data.set_index(["features", "estimator"]).index.isin([chapter.LSTD])
    ]
    theirs = np.reshape(list(map(published, data.env, data.dataset, strict=True)), (-1, 2))
    data = data.assign(chapter_mean=theirs[:, 0], chapter_sd=theirs[:, 1])
    note = f"RMSE as mean ± sd across seeds, at the oracle λ. {DAGGER} LSTD then still gives a number."
    return Table(
        "table_6_3", "Table 6.3: LSTD with random data mixed in", note, _header(datasets), rows, data
    )


def targets(study: Study) -> Table:
    rows, data = [], []
    for env in study.envs:
        for record, outcome in study.finished(env):
            about, seed, steps = outcome.about, record.config["seed"], outcome.about.train_steps or 0
            step = about.picked["target"].step if steps else None
            values = {f"{role}_value": each.value for role, each in about.picked.items()}
            data.append(
                {"env": env, "seed": seed, "algorithm": about.algorithm, "train_steps": about.train_steps}
                | {"target_step": step, "mean_return": about.mean_return, **values}
                | {f"{name}_bandwidth": width for name, width in about.bandwidths.items()}
            )
            texts = [
                "imported" if step is None else f"{about.algorithm}, {step:,} of {max(step, steps):,}",
                "–" if about.mean_return is None else number(about.mean_return),
                number(values["target_value"]),
                ", ".join(number(value) for role, value in values.items() if role.startswith("weaker")),
                number(values["random_value"]),
                ", ".join(f"{width:g}" for width in about.bandwidths.values()) or "–",
            ]
            rows.append(Row([task_title(env), str(seed)], list(map(Cell, texts))))
    header = [
        "Task",
        "Seed",
        "Target, step",
        "Return",
        "Value",
        "Weaker policies' values",
        "Random value",
        "Bandwidth",
    ]
    note = (
        "Return: the undiscounted mean of D*'s whole episodes. Values: discounted, on the episodes that "
        "picked the policies, which no result uses. Bandwidth: of the Fourier features, in median distances."
    )
    return Table("targets", "The policies behind each repetition", note, header, rows, pd.DataFrame(data))
