"""The docs' examples run, and their links lead somewhere."""

import json
import re
import shlex
from dataclasses import replace
from itertools import product
from pathlib import Path

import pandas as pd
import pytest
from support import shiftlab

from shiftlab.reports import records
from shiftlab.reports.study import chapter, claims, repair, tables, trust
from shiftlab.reports.study.results import KEYS, studies

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def follow(page, capsys):
    """Write the blocks that name a file and run the rest. Returns the commands' output and Python's names."""
    printed, names = [], {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL):
        if named := re.match(r"# (\S+\.\w+)\n", code):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(code)
        elif language == "python":
            exec(code, names)
        else:
            for line in code.replace("\\\n", "").splitlines():
                program, *arguments = shlex.split(line)
                assert (program, shiftlab(*arguments)) == ("shiftlab", 0)
                printed.append(capsys.readouterr().out)
    return printed, names


def test_evaluate_your_own_policy(capsys):
    printed, names = follow("guides/own-policy.md", capsys)
    (policy,) = json.loads(printed[-1])["policies"]
    assert policy["value"] == pytest.approx(policy["true_value"], rel=0.1)
    assert Path("page/index.html").exists()
    assert len(names["result"].comparisons) == 1


def test_test_your_own_method(capsys):
    follow("guides/own-method.md", capsys)
    fits = pd.read_csv("ablation/results.csv")
    errors = fits.pivot_table("rmse", ["dataset", "ridge"], ["estimators.damped.damping", "estimator"])
    # Undamped, it is LSTD.
    assert list(errors[1.0, "damped"]) == pytest.approx(list(errors[1.0, "lstd"]), rel=1e-3)
    assert list(errors[0.99, "damped"]) != pytest.approx(list(errors[0.99, "lstd"]), rel=1e-3)
    assert "damped" in Path("ablation/index.html").read_text()


def test_a_sweep_in_a_notebook(capsys):
    names = follow("reports.md", capsys)[1]
    assert list(names["table"].index) == [300, 600]
    assert names["table"].lstd.between(0, 1).all()
    assert names["runs"].figures(2)["final_rmse"]._repr_png_().startswith(b"\x89PNG")


def test_the_library_example(capsys):
    assert follow("architecture.md", capsys)[1]["theta"] == pytest.approx([10])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@pytest.fixture(scope="module")
def published():
    (study,) = studies([records.read(job) for job in records.jobs_of(ROOT / "docs/results")])
    return study


def test_the_results_page_shows_the_published_jobs(published):
    shown = [make(published) for make in (tables.true_values, tables.policy_comparison, tables.lstd_table)]
    # The page leaves out LSTD's rows from the tables of errors, where they repeat FQI's.
    rest = replace(published)
    vars(rest)["fits"] = published.fits.query("estimator != 'lstd'").reset_index(drop=True)
    shown += [*claims.tables(published), *repair.tables(rest), *trust.tables(published)]
    page = (ROOT / "docs/results.md").read_text()
    assert [table.name for table in shown if table.markdown().strip() not in page] == []


def test_the_published_csv_holds_every_job_of_the_papers_scale(published):
    fits = pd.read_csv(ROOT / "docs/results/results.csv")
    assert set(zip(fits.env, fits.seed, fits.samples, strict=True)) == set(
        product(chapter.TITLES, range(chapter.REPETITIONS), [chapter.SAMPLES])
    )
    columns = [*KEYS, "rmse", "start_rmse", "status", "selected", "verdict"]
    pd.testing.assert_frame_equal(fits[columns], published.fits[columns])
