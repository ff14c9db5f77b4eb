"""From job folders to every file of the report."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from joblib import Parallel, cpu_count, delayed
from matplotlib import rc_context

from shiftlab.reports import records
from shiftlab.reports.render.drawing import STYLE
from shiftlab.reports.render.page import write_page
from shiftlab.reports.render.text import write_csv, write_large_csv
from shiftlab.reports.study import ranking, theory
from shiftlab.reports.study.section import Section
from shiftlab.reports.sweep import differences, figures, front
from shiftlab.reports.sweep.runs import Runs

FEW_SETTINGS = 6
"""Counting each of a setting's tasks. Matplotlib takes seconds over one, so more get no files unasked."""
SETTINGS_A_WORKER = 25
"""Fewer are written before another process has started."""


def build_report(
    jobs: Sequence[Path], theory_file: Path | None, out: Path, all_figures: bool = False
) -> None:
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
    if len(runs.studies) > 1:
        _write_settings(runs, out, shared, all_figures)
        summary = _write_front(runs, out, shared)
    else:
        summary = _write_single(runs, out, shared)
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


def _write_section(section: Section, out: Path, page: str, saved: bool, values: dict[str, Any]) -> None:
    section.write_tables(out)
    if saved:
        for chart in section.figures.values():
            chart.write(out / "figures" / section.folder)
    write_page("report.html", out / page, "../" * page.count("/"), section=section, saved=saved, **values)


def _write_single(runs: Runs, out: Path, shared: dict[str, Any]) -> list[str]:
    if not runs.sections:
        write_page("report.html", out / "index.html", section=None, number=None, **shared)
        return []
    (section,) = runs.sections
    for chart in (first := list(figures.against_random_data(runs.grid))):
        chart.write(out / "figures")
    _write_section(section, out, "index.html", True, shared | {"number": None, "first": first})
    return [section.tables["main"].terminal(), section.words["headline"] + "."]


def _write_settings(runs: Runs, out: Path, shared: dict[str, Any], all_figures: bool) -> None:
    saved = all_figures or sum(len(study.envs) for study in runs.studies) <= FEW_SETTINGS
    (out / "settings").mkdir(exist_ok=True)
    pages = []
    for number, section in enumerate(runs.sections, 1):
        missing = [job for job in shared["missing"] if any(job[1] is each for each in section.study.records)]
        own = shared | {"number": number, "theory": None, "differences": [], "missing": missing}
        pages.append(
            delayed(_write_section)(section, out.absolute(), front.page_of(section.folder), saved, own)
        )
    workers = len(pages) if all_figures else 1 + len(pages) // SETTINGS_A_WORKER
    Parallel(min(workers, cpu_count()), max_nbytes=None)(pages)


def _write_front(runs: Runs, out: Path, shared: dict[str, Any]) -> list[str]:
    methods, table = ranking.table(runs.grid.compared, runs.ranking), front.table(runs)
    for each in (methods, table):
        each.write(out / "tables")
    for chart in (main := figures.charts(runs.grid)):
        chart.write(out / "figures")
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
    return [methods.terminal(details=True), "\n".join(textwrap.fill(line, 100) for line in lines)]
