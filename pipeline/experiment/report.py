"""The report of some jobs, drawn once for each content of theirs and of the report's code."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from shiftlab.pipeline.store.artifacts import Artifact, Content
from shiftlab.pipeline.store.build import Recipe, Store
from shiftlab.reports.records import record_files


def report(store: Path, jobs: Sequence[Path], theory: Path | None, all_figures: bool) -> Artifact:
    code = Path(str(files("shiftlab.reports")))
    sources = sorted([*code.rglob("*.py"), *code.glob("templates/*")])
    inputs = {file.relative_to(code).as_posix(): Content.of_file(file) for file in sources}
    if theory:
        inputs["theory"] = Content.of_file(theory)
    for index, job in enumerate(jobs):
        inputs |= {f"{index}/{file.name}": Content.of_file(file) for file in record_files(job)}

    def build(folder: Path) -> None:
        # A report that is stored needs no Matplotlib.
        from shiftlab.reports.build import build_report

        build_report(jobs, theory, folder, all_figures=all_figures)

    return Store(store).get(Recipe("report", 1, "report", {"all_figures": all_figures}, inputs), build)
