"""Every method at the λ chosen offline, beside the best that the lead does on D* alone."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from shiftlab.reports.render.layout import Cell, Row, Table
from shiftlab.reports.render.text import counted, number
from shiftlab.reports.study.oracle import CELL, mean, median, positions, ratio
from shiftlab.reports.study.results import (
    NO_FEATURES,
    NOISY_MIXTURES,
    Study,
    dataset_title,
    estimator_title,
    method_phrase,
    method_title,
    task_title,
)
from shiftlab.reports.study.tables import MISSING, comparison_cell, gap_to, verdict

ERROR_RATIO, VALUE_SHARE = 1.25, 0.01


def cells(study: Study) -> pd.DataFrame:
    """Means across seeds. `repaired`: as good as the lead on D* alone at its oracle λ, or nearly exact."""
    found, chosen = [], {name: column.to_numpy() for name, column in study.chosen.items()}
    for (env, features, estimator, dataset), rows in positions(
        zip(*map(chosen.__getitem__, CELL), strict=True)
    ).items():
        lead = (features, study.lead[1]) if (features, study.lead[1]) in study.methods else study.lead
        error, alone = mean(chosen["rmse"][rows]), study.oracle.get((env, *lead, "target"))
        limit = (
            max(ERROR_RATIO * alone.rmse_mean, VALUE_SHARE * np.abs(chosen["true_value"][rows]).mean())
            if alone
            else None
        )
        line = {
            **dict(zip(CELL, (env, features, estimator, dataset), strict=True)),
            "seeds": len(rows),
            "diverged": int((~chosen["selected"][rows]).sum()),
            "rmse_mean": error,
            "rmse_median": median(chosen["rmse"][rows]),
            "start_rmse_mean": mean(chosen["start_rmse"][rows]),
            "repaired": bool(error <= limit) if limit and dataset.startswith("target+") else None,
        }
        if dataset in study.weaker_datasets:
            gap, gap_se = gap_to(study, env, dataset, chosen["seed"][rows])
            line |= {"gap": gap, "verdict": verdict(line["start_rmse_mean"], gap, gap_se)}
        found.append(line)
    return pd.DataFrame(found)


def rankings(study: Study) -> pd.DataFrame:
    """Each seed's policies, ranked by their estimates less the target's from the same mixture."""
    found, keys = [], zip(*(study.chosen[name].tolist() for name in ("seed", *CELL)), strict=True)
    targets = dict(zip(keys, zip(study.chosen.selected, study.chosen.predictions, strict=True), strict=True))
    for env in study.envs:
        for record, outcome in study.finished(env):
            others, seed = outcome.about.weaker_estimates, record.config["seed"]
            if not (others and others.values):
                continue
            true, estimated = [0.0], [0.0]
            for name, value in others.values.items():
                selected, predictions = targets[
                    seed, env, others.features, others.estimator, f"target+{name}"
                ]
                true.append(-outcome.about.gaps[name].gap)
                # A policy with no estimate ranks last.
                usable = value is not None and selected
                estimated.append(value - predictions[0].mean() if usable else -np.inf)
            ranks = pd.DataFrame({"true": true, "estimated": estimated}).rank()
            regret = max(true) - true[int(np.argmax(estimated))]
            found.append((env, seed, len(true), ranks.corr().iloc[0, 1], regret, max(true) - min(true)))
    return pd.DataFrame(
        found, columns=["env", "seed", "policies", "rank_correlation", "regret_at_1", "range"]
    )


def tables(study: Study) -> Iterator[Table]:
    if study.chosen.empty:
        return
    data = cells(study)

    def error(cell: Any) -> Cell:
        style = {True: "told-apart", False: "failure"}.get(cell.repaired, "")
        mark = {True: " ✓", False: " ✗"}.get(cell.repaired, "")
        return Cell(
            number(cell.rmse_mean) + mark + (f" †{cell.diverged}" if cell.diverged else ""), style=style
        )

    note = (
        f"✓ within {ERROR_RATIO}× of {estimator_title(study.lead[1])} on D* alone at its oracle λ, or within "
        f"{VALUE_SHARE:.0%} of the true value; ✗ neither. †k: in k seeds no λ is stable. "
        "The noisy mixtures hold no D*."
    )
    yield _grid(study, "repair", "Mean RMSE at the λ chosen offline", note, data, study.datasets, error)
    if "verdict" in data:

        def compared(cell: Any) -> Cell:
            return comparison_cell(number(cell.start_rmse_mean), number(cell.gap), cell.verdict)

        note = "RMSE at the start states / the gap, marked as in Table 6.2."
        title = "Table 6.2 again, at the λ chosen offline"
        yield _grid(
            study, "repair_6_2", title, note, data.dropna(subset="verdict"), study.weaker_datasets, compared
        )
    if len(ranked := rankings(study)):
        rows = [
            Row(
                [task_title(str(env))],
                [Cell(", ".join(map(number, seeds[name]))) for name in ranked.columns[3:]],
            )
            for env, seeds in ranked.groupby("env")
        ]
        note = (
            "One figure a seed. Each weaker policy is estimated from its mixture with D*, in the target's "
            "features. Regret@1 is the true value lost by taking the policy with the best estimate."
        )
        header = ["Task", "Spearman correlation", "Regret@1", "Best less worst policy"]
        yield Table("ranking", "Ranking the target and its weaker policies", note, header, rows, ranked)


def _grid(
    study: Study, name: str, title: str, note: str, data: pd.DataFrame, datasets: list[str], show: Any
) -> Table:
    rows, lines = [], list(data.itertuples())
    for (env, features, estimator), group in positions(line[1:4] for line in lines).items():
        found = {lines[index].dataset: show(lines[index]) for index in group}
        labels = [task_title(env), method_title((features, estimator))]
        rows.append(Row(labels, [found.get(dataset, MISSING) for dataset in datasets]))
    return Table(name, title, note, ["Task", "Method", *map(dataset_title, datasets)], rows, data)


def findings(study: Study, made: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    """From the data of the tables."""
    if "repair" not in made:
        return
    data, lead = made["repair"], estimator_title(study.lead[1])
    groups: Any = data.groupby(["features", "estimator"], sort=False)
    noisy = data[data.dataset.isin(NOISY_MIXTURES)].pivot(
        index=["env", "dataset"], columns=["features", "estimator"], values="rmse_median"
    )
    for method, own in groups:
        # The other feature maps are left to the tables.
        if method[0] not in (study.lead[0], NO_FEATURES):
            continue
        parts = []
        if len(judged := own.repaired.dropna()):
            parts.append(
                f"matched {lead} on D* alone in {judged.sum()} of {counted(len(judged), 'mixed cell')}"
            )
        if "verdict" in own and len(told := own.verdict.dropna() == "told apart"):
            parts.append(f"told the target from the weaker policy in {told.sum()} of {len(told)}")
        if own.diverged.any():
            parts.append(f"had no stable λ in {own.diverged.sum()} of {counted(own.seeds.sum(), 'case')}")
        if method != study.lead and {method, study.lead} <= set(noisy):
            pairs = noisy[[method, study.lead]].dropna()
            ratios = ratio(pairs[method], pairs[study.lead])
            parts.append(
                f"on the noisy mixtures had at most half of {lead}'s median error in {(ratios <= 0.5).sum()} "
                f"of {counted(len(ratios), 'cell')}, and over {ERROR_RATIO}× it in "
                f"{(ratios > ERROR_RATIO).sum()}"
            )
        if parts:
            yield f"{method_phrase(method)}: {'; '.join(parts)}."
