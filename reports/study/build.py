"""From job folders to every file of the report."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context

from shiftlab.reports import records
from shiftlab.reports.render.drawing import STYLE, save_drawings
from shiftlab.reports.render.page import write_page
from shiftlab.reports.render.text import slug, write_csv
from shiftlab.reports.study import (
    chapter,
    claims,
    figures,
    findings,
    mixing,
    repair,
    representations,
    tables,
    theory,
    trust,
)
from shiftlab.reports.study.results import KEYS, Study, studies


def build_report(jobs: Sequence[Path], theory_file: Path | None, out: Path) -> None:
    every = [records.read(job) for job in jobs]
    split = studies(every)
    if split:
        _write_data(split, out)
    with rc_context(STYLE):  # type: ignore[arg-type]
        sections = [
            _section(study, out, f"{index + 1}_{slug(study.title)}/" if len(split) > 1 else "")
            for index, study in enumerate(split)
        ]
        sweeps = save_drawings(figures.against_settings(split), out / "figures") if split else []
        exact = theory.section(records.read_theory(theory_file), out) if theory_file else None
    missing = [(job.name, record) for job, record in zip(jobs, every, strict=True) if not record.outcome]
    versions = {
        name: sorted({record.versions[name] for record in every})
        for each in every[:1]
        for name in each.versions
    }
    profiles = sorted({record.config["profile"] for record in every})
    write_page(
        "report.html",
        out / "index.html",
        sections=sections,
        sweeps=sweeps,
        theory=exact,
        missing=missing,
        versions=versions,
        profiles=profiles,
    )
    summaries = [
        "\n".join(
            filter(
                None,
                [section["setting"], section["tables"]["main"].terminal(), "", section["headline"] + "."],
            )
        )
        for section in sections
    ]
    if exact:
        summaries.insert(0, textwrap.fill(exact["finding"], 100) if split else exact["table"].terminal())
    (out / "summary.txt").write_text("\n" + "\n\n".join(summaries) + "\n", encoding="utf-8")


def _section(study: Study, out: Path, folder: str) -> dict[str, Any]:
    made = [
        tables.main_table(study),
        tables.full_table(study),
        tables.true_values(study),
        tables.targets(study),
    ]
    if study.weaker_datasets and chapter.FQI in study.methods:
        made.append(tables.policy_comparison(study))
    if study.random_datasets and chapter.LSTD in study.methods:
        made.append(tables.lstd_table(study))
    if mapped := bool(representations.floors(study)):
        made.append(representations.table(study))
    made += [*claims.tables(study), *mixing.tables(study), *repair.tables(study), *trust.tables(study)]
    (out / "tables" / folder).mkdir(parents=True, exist_ok=True)
    for table in made:
        replace(table, data=table.data.assign(**study.setting)).write(out / "tables" / folder)
    drawn = out / "figures" / folder
    return {
        "setting": study.title,
        "folder": folder,
        "headline": findings.headline(study),
        "findings": list(findings.findings(study)),
        "beyond": [*repair.findings(study), *trust.findings(study)],
        "mixing": list(mixing.findings(study)),
        "caveats": list(findings.caveats(study)),
        "scale": findings.scale(study),
        "tables": {table.name: table for table in made},
        "overview": save_drawings([figures.final_errors(study)], drawn),
        "by_round": save_drawings(figures.by_round(study), drawn),
        "representations": save_drawings([representations.figure(study)] if mapped else [], drawn),
        "growth": save_drawings(trust.growth_figure(study), drawn),
        "by_ridge": save_drawings(figures.by_ridge(study), drawn),
    }


def _write_data(split: Sequence[Study], out: Path) -> None:
    fits = pd.concat([study.fits for study in split], ignore_index=True)
    write_csv(fits.drop(columns=["curve", "predictions"]), out / "results.csv")
    swept = list(split[0].setting)
    write_csv(_by_state(fits[[*KEYS, *swept]], fits.predictions), out / "predictions.csv")
    jobs = [
        ({"env": env, "seed": record.config["seed"], **study.setting}, outcome.true_values)
        for study in split
        for env in study.envs
        for record, outcome in study.finished(env)
    ]
    keys, values = zip(*jobs, strict=True)
    write_csv(_by_state(pd.DataFrame(keys), values), out / "true_values.csv")


def _by_state(keys: pd.DataFrame, values: Iterable[Any]) -> pd.DataFrame:
    """Beside `keys`, a column for each evaluation state and then each start state."""
    listed = list(values)
    parts = [
        pd.DataFrame([np.asarray(each[index]) for each in listed]).add_prefix(prefix)
        for index, prefix in ((1, "state_"), (0, "start_"))
    ]
    return pd.concat([keys, *parts], axis=1)
