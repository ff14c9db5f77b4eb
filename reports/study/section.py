"""Everything that the report says of one setting."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from shiftlab.reports.render.chart import Chart, distinct
from shiftlab.reports.render.layout import Table
from shiftlab.reports.study import (
    chapter,
    claims,
    figures,
    findings,
    mixing,
    ranking,
    repair,
    representations,
    sources,
    tables,
    trust,
)
from shiftlab.reports.study.results import Study


@dataclass(frozen=True)
class Section:
    """`folder` is its place under `tables` and `figures`."""

    study: Study
    folder: str

    @cached_property
    def tables(self) -> dict[str, Table]:
        return {table.name: table for table in _tables(self.study)}

    @cached_property
    def charts(self) -> dict[str, list[Chart]]:
        """By the part of the page that shows them."""
        study = self.study
        return {
            "overview": [figures.final_errors(study)],
            "by_round": distinct(figures.by_round(study)),
            "by_ridge": distinct(figures.by_ridge(study)),
            "growth": list(trust.growth_figure(study)),
            "representations": list(representations.figure(study)),
        }

    @property
    def figures(self) -> dict[str, Chart]:
        """By their file names."""
        return {chart.name: chart for part in self.charts.values() for chart in part}

    @cached_property
    def words(self) -> dict[str, Any]:
        study, made = self.study, {name: table.data for name, table in self.tables.items()}
        return {
            "headline": findings.headline(study),
            "findings": list(findings.findings(study)),
            "beyond": [*repair.findings(study, made), *trust.findings(made)],
            "mixing": list(mixing.findings(study, made)),
            "sources": list(sources.findings(made)),
            "caveats": list(findings.caveats(study)),
            "scale": findings.scale(study),
        }

    def write_tables(self, out: Path) -> None:
        (folder := out / "tables" / self.folder).mkdir(parents=True, exist_ok=True)
        for table in self.tables.values():
            setting = {key: value for key, value in self.study.setting.items() if key not in table.data}
            replace(table, data=table.data.assign(**setting)).write(folder)


def _tables(study: Study) -> Iterator[Table]:
    for make in (tables.main_table, tables.full_table, tables.true_values, tables.targets):
        yield make(study)
    yield ranking.table(study.errors, ranking.ranking(study.errors))
    if study.weaker_datasets and chapter.FQI in study.methods:
        yield tables.policy_comparison(study)
    if study.random_datasets and chapter.LSTD in study.methods:
        yield tables.lstd_table(study)
    for part in (claims, mixing, repair, trust, representations, sources):
        yield from part.tables(study)
