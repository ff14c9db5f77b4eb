"""From job folders to every file of the report."""

import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from matplotlib import rc_context

from shiftlab.reports import records
from shiftlab.reports.render.chart import Chart
from shiftlab.reports.render.drawing import STYLE
from shiftlab.reports.render.page import write_page
from shiftlab.reports.render.text import write_csv, write_large_csv
from shiftlab.reports.study import ranking, theory
from shiftlab.reports.sweep import differences, figures, front
from shiftlab.reports.sweep.runs import Runs

SAVED_PANELS = 60
"""Matplotlib takes seconds over a setting, so a sweep with more has them on its pages alone."""


def build_report(jobs: Sequence[Path], theory_file: Path | None, out: Path) -> None:
    runs = Runs.read(jobs)
    (out / "tables").mkdir(parents=True, exist_ok=True)
    if runs.studies:
        write_csv(runs.fits, out / "results.csv")
        write_csv(runs.true_values, out / "true_values.csv")
        write_large_csv(runs.predictions, out / "predictions.csv")
    compared = list(differences.tables(runs.by_run))
    for table in compared:
        table.write(out / "tables")
    with rc_context(STYLE):  # type: ignore[arg-type]
        exact = theory.section(records.read_theory(theory_file), out) if theory_file else None
        shared = _about(runs) | {"theory": exact, "differences": compared}
        summary = (_write_sweep if len(runs.studies) > 1 else _write_single)(runs, out, shared)
    summary = [table.terminal() for table in compared] + summary
    if exact:
        summary.insert(0, textwrap.fill(exact["finding"], 100) if runs.studies else exact["table"].terminal())
    (out / "summary.txt").write_text("\n" + "\n\n".join(summary) + "\n", encoding="utf-8")


def _about(runs: Runs) -> dict[str, Any]:
    versions: dict[str, set[str]] = {}
    for record in runs.jobs.values():
        for name, version in record.versions.items():
            versions.setdefault(name, set()).add(version)
    return {
        "missing": [(job.name, record) for job, record in runs.jobs.items() if not record.outcome],
        "versions": versions,
        "profiles": sorted({record.config["profile"] for record in runs.jobs.values()}),
    }


def _save(charts: Iterable[Chart], folder: Path) -> None:
    for chart in charts:
        chart.write(folder)


def _write_single(runs: Runs, out: Path, shared: dict[str, Any]) -> list[str]:
    section = next(iter(runs.sections), None)
    write_page("report.html", out / "index.html", section=section, number=None, saved=True, **shared)
    if not section:
        return []
    section.write_tables(out)
    _save(runs.figures().values(), out / "figures")
    return [section.tables["main"].terminal(), section.words["headline"] + "."]


def _write_sweep(runs: Runs, out: Path, shared: dict[str, Any]) -> list[str]:
    drawn = [runs.figures(number).values() for number in runs.settings.index]
    saved = sum(len(chart.panels) for charts in drawn for chart in charts) <= SAVED_PANELS
    (out / "settings").mkdir(exist_ok=True)
    for number, (section, charts) in enumerate(zip(runs.sections, drawn, strict=True), 1):
        section.write_tables(out)
        if saved:
            _save(charts, out / "figures" / section.folder)
        missing = [job for job in shared["missing"] if any(job[1] is each for each in section.study.records)]
        own = shared | {"theory": None, "differences": [], "missing": missing}
        page = out / front.page_of(section.folder)
        write_page("report.html", page, "../", section=section, number=number, saved=saved, **own)
    methods, table = ranking.table(runs.grid.compared, runs.ranking), front.table(runs)
    for each in (methods, table):
        each.write(out / "tables")
    _save(main := figures.charts(runs.grid), out / "figures")
    words = {
        "Varied": front.varied(runs.grid),
        "Fixed": front.fixed(runs),
        "Won": front.won(runs),
        "Best": front.best_setting(runs),
    }
    caveats = list(front.caveats(runs.grid))
    write_page(
        "sweep.html",
        out / "index.html",
        headline=front.headline(runs),
        jobs=len(runs.jobs),
        settings=len(runs.studies),
        words=words,
        caveats=caveats,
        charts=main,
        methods=methods,
        table=table,
        fixed=front.fixed_settings(runs),
        **shared,
    )
    lines = [f"{name}: {text}" for name, text in words.items() if text] + caveats
    return [methods.terminal(), "\n".join(textwrap.fill(line, 100) for line in lines)]
