"""A real search, from its runs to its page and its MLflow, as a reader sees them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from gensweep.search.ports import free_port
from gensweep.search.tracking.server import mlflow_server
from support import ROOT, gensweep, rows, run_here, start_gensweep, wait_until

pytestmark = pytest.mark.browser
PHONE, DESKTOP = {"width": 390, "height": 844}, {"width": 1440, "height": 900}
PATIENCE = 90_000  # milliseconds
IN_SIGHT = "element => Math.abs(element.getBoundingClientRect().top) < window.innerHeight"
HIDDEN = """() => [...document.querySelectorAll("td, th, img, p")]
    .filter(element => element.getBoundingClientRect().right > window.innerWidth)
    .map(element => element.outerHTML.slice(0, 100))"""


def designs(params, seed):
    """Of 80 configs the last has the most gain, and breaks the constraint; 76 is the best left."""
    width, depth = params["width"], params["depth"]
    if (width, depth) == (3, 2):
        raise ValueError("an odd one out")
    if width == 1 and depth > 4:
        raise KeyError(f"layer {depth}")
    for step in (1, 2):
        gain = step * (width * depth + width + seed / 10) / 200
        yield {"gain": gain, "cost": width + depth**2 + seed / 10, "risk": depth / 8}


SEARCH = {
    "task": designs,
    "space": {"width": list(range(1, 11)), "depth": list(range(1, 9))},
    "objective": {"gain": "max", "cost": "min"},
    "constraints": ["risk <= 0.5"],
    "labels": {"gain": "share of tasks solved", "cost": "cost in $ & time"},
    "claims": [{"says": "Width helps", "trend": "gain", "along": "width", "above": 0}],
    "seeds": 2,
}


@pytest.fixture
def tab(tmp_path):
    """Of a Chromium that can reach loopback only."""
    guard = tmp_path / "guard.so"
    source = ROOT / "tests/search/cluster/guard.c"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", guard, source, "-ldl"], check=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu"],
            env={**os.environ, "LD_PRELOAD": str(guard)},
        )
        page = browser.new_context(viewport=DESKTOP).new_page()
        page.context.set_default_timeout(PATIENCE)
        expect.set_options(timeout=PATIENCE)
        yield page
        browser.close()


def check_page(tab, page):
    for size in (DESKTOP, PHONE):
        tab.set_viewport_size(size)
        tab.goto(page.as_uri())
        finding = tab.locator(".finding").first
        assert "risk at most 0.5. It recommends config 76" in finding.inner_text()
        assert "share of tasks solved" in finding.inner_text()
        assert tab.locator("img").first.bounding_box()["y"] < size["height"] - 100
        tab.locator("summary").first.click()
        assert tab.evaluate(HIDDEN) == []
        # Text of 8 points in a figure 3.3 inches wide, at this many pixels:
        assert min(img.bounding_box()["width"] for img in tab.locator("img").all()) * 8 / 238 > 10
    for link in tab.locator("a[href^='#']").all():
        assert tab.locator(link.get_attribute("href")).count() == 1
    assert "baseline" not in tab.locator(".findings").inner_text()


def check_files(folder):
    configs = pd.read_csv(folder / "tables/s-configs.csv")
    assert (configs["config"][0], configs["config"].nunique()) == (76, 75)
    assert pd.read_csv(folder / "tables/s-failures.csv").groupby("cause").size().tolist() == [4, 1]
    assert r"\textbf{0.500" in (folder / "tables/s-depth-by-width.tex").read_text()
    widths = [Image.open(folder / f"figures/s-pareto{end}.png").width for end in ("-narrow", "")]
    assert widths == [660, 1380]
    parts = [rf"\input{{{path}}}\par" for path in folder.glob("tables/*.tex")]
    parts += [rf"\includegraphics{{{path}}}\par" for path in folder.glob("figures/*-narrow.pdf")]
    head = r"\documentclass{article}\usepackage{booktabs,graphicx}\parindent=0pt\begin{document}"
    Path("paper.tex").write_text("\n".join([head, *parts, r"\end{document}"]))
    made = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], capture_output=True, input=b""
    )
    assert made.returncode == 0, made.stdout[-2000:]
    assert b"Overfull \\hbox" not in made.stdout


def check_mlflow(tab, link):
    for size in (PHONE, DESKTOP):
        tab.set_viewport_size(size)
        tab.goto("about:blank")
        tab.goto(link)
        expect(tab.locator("[row-index='0'] a").first).to_have_text("76: width=10 depth=4")
    ranked = [row for row in rows("s") if row["status"] == "finished" and row["risk"] <= 0.5]
    expect(tab.get_by_text(f"{len(ranked)} matching runs")).to_be_visible()
    headers = set(tab.locator("[role=columnheader]").all_inner_texts())
    assert {"gain", "cost", "width", "depth", "best"} <= {header.strip() for header in headers}

    with tab.context.expect_page() as opened:
        tab.get_by_role("link", name="report", exact=True).click(modifiers=["Control"])
    tab = opened.value
    tab.bring_to_front()
    tab.locator("[row-index='0']").get_by_role("link", name="report").first.click()
    tab.get_by_role("tab", name="Artifacts").click()
    tab.get_by_text("report.html").first.click()
    frame = tab.frame_locator("iframe#html")
    heading = frame.locator("h3", has_text="Methods")
    expect(frame.locator("footer")).to_be_attached()
    wait_until(lambda: not heading.evaluate(IN_SIGHT), 60)

    def follows_the_link():  # again, if pictures that were still loading moved it away
        frame.locator("nav").get_by_text("Methods").click()
        return heading.evaluate(IN_SIGHT)

    wait_until(follows_the_link, 60)
    expect(frame.get_by_role("link", name="csv")).to_have_count(0)


@pytest.mark.mlflow
def test_a_search_opens_on_its_answer_in_the_page_and_on_a_separate_server(
    tab, empty_mlflow_database, monkeypatch
):
    Path("server").mkdir()
    shutil.copy(empty_mlflow_database, "server")
    with mlflow_server(Path("server").resolve(), port := free_port(None, usual=0)):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        page = run_here(**SEARCH)[0].report()
        check_page(tab, page)
        check_files(page.parent)
        check_mlflow(tab, re.search(r"MLflow: (\S+)", gensweep("status", "s").stdout)[1])


@pytest.mark.mlflow
@pytest.mark.usefixtures("mlflow_ready")
def test_a_sweep_that_starts_after_ui_gets_a_link_to_its_result(tab):
    run_here(name="earlier", task=lambda params, seed: {"y": 1})
    with start_gensweep("ui", "--port", free_port(None, usual=0)) as ui:
        try:
            next(line for line in ui.stdout if "Ctrl-C" in line)
            keys = {"space": {"x": [1, 2]}, "objective": {"y": "max"}, "seeds": 2}
            # The luckiest seed belongs to the worse config.
            run_here(task=lambda params, seed: {"y": 5 if params["x"] == 2 else 8 * seed}, **keys)
            link = next(line for line in ui.stdout if "  s: " in line).split()[-1]
            assert link in gensweep("status", "s").stdout
            tab.goto(link)
            expect(tab.locator("[row-index='0'] a").first).to_have_text("2: x=2")
            expect(tab.get_by_text("2 matching runs")).to_be_visible()
        finally:
            ui.terminate()
