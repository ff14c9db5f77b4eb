"""Every kind of page in Chromium, with the network off."""

import os
import shutil
from contextlib import chdir
from dataclasses import replace
from itertools import product
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from stable_baselines3 import DQN
from support import CONFIG, made_up_job, shiftlab, write_jobs

from shiftlab.reports.study import chapter

PHONE, DESKTOP, PAPER = 390, 1280, 700
AWKWARD = "<i>" + "a_name_with_no_place_to_break" * 3
PAGES = [
    "sweep/settings/1_gamma=0.9_samples=500.html",
    *(f"{name}/index.html" for name in ("sweep", "single", "both", "theory", "evaluation", "inspection")),
]


def job(seed, env="cartpole", gamma=0.9, samples=500, names=("fqi", "lstd", "reweighted")):
    """The error falls with the samples. At the larger γ the first estimator diverges."""
    sizes = dict(zip(names, (4e4 if gamma == 0.9 else np.inf, 9e3, 800), strict=True))
    datasets = (*chapter.RANDOM_MIXTURES, *chapter.WEAKER_MIXTURES, "noisy", "noisy+2x_random")
    errors = {
        (name, dataset, None if name == "model" else 1e-3): size / samples * (1 + seed / 9 + place / 7)
        for name, size in sizes.items()
        for place, dataset in enumerate(datasets)
    }
    return made_up_job(errors, seed, env=CONFIG["env"] | {"name": env}, gamma=gamma, samples=samples)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("site")):
        grid = product(("cartpole", "hopper"), (0.9, 0.99), (500, 3000, 10_000), range(3))
        write_jobs("sweep", [job(seed, env, gamma, samples) for env, gamma, samples, seed in grid])
        assert shiftlab("report", "sweep") == 0

        odd = job(0, AWKWARD, names=("fqi", AWKWARD, "model"))
        write_jobs("single", [odd, replace(job(1), outcome=None, error=AWKWARD)])
        assert shiftlab("theory", "theory.trials=2", "theory.horizons=[2]", "out=single") == 0
        write_jobs(AWKWARD, [replace(odd, config=odd.config | {"targets": AWKWARD})])
        assert shiftlab("report", "single", AWKWARD, "--out", "both") == 0

        assert shiftlab("theory", "objectives", "objectives.trials=3", "out=theory") == 0

        DQN("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": [8]}, seed=0, device="cpu").save(AWKWARD)
        rows = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 4)) / 20).add_prefix("obs_")
        rows.assign(episode=rows.index // 5, action=rows.index % 2, reward=1, terminated=False).to_csv(
            "log.csv"
        )
        assert shiftlab("inspect", "log.csv", "--out", "inspection") == 0
        logs = ["--data", "log.csv", "--gamma", 0.5]
        assert shiftlab("evaluate", "--policy", f"{AWKWARD}.zip", *logs, "--out", "evaluation") == 0
    return folder


@pytest.fixture
def visit(browser, site):
    """Opens a page. The test fails if it raises an error or asks for anything that it does not hold."""
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

    def go(name, width=DESKTOP):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto((site / name).as_uri())
        return page

    yield go
    page.close()
    assert faults == []


def width_of(page):
    return page.evaluate("document.documentElement.scrollWidth")


def column(page, name):
    place = page.locator(".sortable thead th").all_text_contents().index(name) + 1
    return page.locator(f".sortable tbody tr:visible > :nth-child({place})").all_text_contents()


@pytest.mark.parametrize("name", PAGES)
def test_a_page_never_scrolls_sideways(visit, name):
    for width in (PHONE, DESKTOP):
        page = visit(name, width)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert width_of(page) == width
    assert page.locator("i").count() == 0


@pytest.mark.parametrize("name", PAGES)
def test_print_hides_no_part_of_a_table_or_figure(visit, name):
    page = visit(name, PAPER)
    page.emulate_media(media="print")
    assert width_of(page) == PAPER
    cut = """each => !each.checkVisibility() || each.parentElement.clientHeight < each.clientHeight - 1
        || each.parentElement.clientWidth < each.clientWidth - 1"""
    assert page.locator("table, .panel").evaluate_all(f"all => all.filter({cut}).length") == 0


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(visit, name):
    links = visit(name).locator("a").evaluate_all("all => all.map(each => each.href)")
    assert links
    for link in map(urlsplit, links):
        file = Path(unquote(link.path))
        assert file.is_file()
        assert not link.fragment or f'id="{link.fragment}"' in file.read_text()


@pytest.mark.parametrize("name", PAGES)
def test_the_tab_key_reaches_every_control_and_wide_table(visit, name):
    page = visit(name, PHONE)
    wanted = page.evaluate("""() => {
        const all = [...document.querySelectorAll("a, button, input, select, summary, .scroll")];
        window.left = new Set(all.filter((each) => each.checkVisibility()));
        addEventListener("focusin", ({ target }) => getComputedStyle(target).outlineStyle == "none"
            || left.delete(target));
        return left.size;
    }""")
    for _ in range(wanted):
        page.keyboard.press("Tab")
    assert page.evaluate("left.size") == 0


def test_the_first_screen_answers_the_question(visit):
    page = visit("sweep/index.html")
    expect(page.locator("h1")).to_contain_text("reweighted")
    assert page.locator("dt:visible").all_text_contents()[:3] == ["Varied", "Fixed", "Won"]
    expect(page.locator(".panels").first).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollHeight") < 5000


def test_the_table_sorts_by_value(visit):
    page = visit("sweep/index.html")
    page.get_by_role("button", name="samples").click()
    assert list(dict.fromkeys(column(page, "samples"))) == ["500", "3000", "10000"]
    for order in ("ascending", "descending"):
        page.get_by_role("button", name="Worst").press("Enter")
        expect(page.locator("[aria-sort]")).to_have_attribute("aria-sort", order)
        errors = [float(each.strip("%").replace("∞", "inf")) for each in column(page, "Worst")]
        assert errors == sorted(errors, reverse=order == "descending")
    assert (errors[0], len(errors)) == (np.inf, 36)


def test_the_table_filters_and_leads_to_a_setting_and_back(visit):
    page = visit("sweep/index.html", PHONE)
    page.get_by_label("gamma", exact=True).select_option("0.9")
    assert column(page, "gamma") == ["0.9"] * 18
    page.get_by_label("Search").fill("lstd HOPPER")
    assert column(page, "samples") == ["500", "3000", "10000"]
    expect(page.get_by_role("status")).to_have_text("3 of 36 rows")
    page.locator(".sortable a:visible").last.press("Enter")
    expect(page.locator(".kicker")).to_contain_text("gamma=0.9, samples=10000")
    page.get_by_role("link", name="The sweep").click()
    expect(page.locator(".sortable")).to_be_in_viewport()
