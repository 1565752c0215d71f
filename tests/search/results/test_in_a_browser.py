"""A real search, from its runs to its page and its MLflow, as a reader sees them."""

import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urljoin

import pandas as pd
import pytest
from browsing import DESKTOP, HIDDEN, IN_SIGHT, PHONE, link_from
from PIL import Image
from playwright.sync_api import expect

from gensweep.search.ports import quiet_port
from gensweep.search.tracking.server import mlflow_server
from support import (
    gensweep,
    mlflow_runs,
    rows,
    run_here,
    start_gensweep,
    stored_runs,
    wait_until,
    write_sweep,
)

pytestmark = pytest.mark.browser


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


def check_page(tab, page):
    for size in (DESKTOP, PHONE):
        tab.set_viewport_size(size)
        tab.goto(page.as_uri())
        finding = tab.locator(".finding").first
        assert "risk at most 0.5. It recommends config 76" in finding.inner_text()
        assert "share of tasks solved" in finding.inner_text()
        assert tab.locator("img").first.bounding_box()["y"] < size["height"] - 100
        assert size == DESKTOP or tab.evaluate("document.documentElement.scrollHeight") < 5000
        tab.get_by_role("link", name="Configs", exact=True).click()
        expect(tab.locator(".section", has_text="The best config first")).to_have_attribute(
            "open", ""
        )
        tab.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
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

    for row in (0, 1):
        tab.locator(f"[row-index='{row}'] input[type=checkbox]").first.check()
    tab.get_by_role("button", name="Compare").click()
    expect(tab.locator(".parcoords .axis-title").last).to_have_text("gain")
    tab.goto("about:blank")
    tab.goto(link)

    with tab.context.expect_page() as opened:
        tab.get_by_role("link", name="report", exact=True).click(modifiers=["Control"])
    tab = opened.value
    tab.bring_to_front()
    expect(tab.get_by_text("Click its name to open it")).to_be_visible()
    expect(tab.get_by_text("](/#/")).to_have_count(0)
    tab.locator("[row-index='0']").get_by_role("link", name="report").first.click()
    tab.goto(urljoin(link, tab.get_by_role("link", name="Open the report").get_attribute("href")))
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
    with mlflow_server(Path("server").resolve(), port := quiet_port(), "made-up"):
        monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "made-up")
        tab.goto(f"http://127.0.0.1:{port}/health?token=made-up")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        page = run_here(**SEARCH)[0].report()
        check_page(tab, page)
        check_files(page.parent)
        check_mlflow(tab, re.search(r"MLflow: (\S+)", gensweep("status", "s").stdout)[1])


@pytest.mark.mlflow
@pytest.mark.usefixtures("mlflow_ready")
def test_a_sweep_that_starts_after_ui_gets_a_link_to_its_result(tab):
    run_here(name="earlier", task=lambda params, seed: {"y": 1})
    with start_gensweep("ui", "--port", quiet_port()) as ui:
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


SCRIPT = """
import json, os, sys, time
rate = float(sys.argv[1].partition("=")[2])
for step in range(1, 4000):
    print(json.dumps({"step": step, "loss": rate / step}), flush=True)
    if rate == 2 and step == 3:
        raise RuntimeError("the <b>loss</b> blew up")
    if rate == 3 or os.path.exists(END):
        break
    time.sleep(0.2)
"""


@pytest.fixture
def running_sweep():
    """Of three runs one finishes, one fails, and one goes on until the test calls this."""
    end = Path("../end").resolve().with_name(f"{Path.cwd().name}.end")
    Path("train.py").write_text(SCRIPT.replace("END", repr(str(end))))
    sweep = write_sweep(command="python train.py", space={"rate": [3, 2, 1]})
    with start_gensweep("run", sweep) as driver:
        try:
            wait_until(
                lambda: (
                    [r.status for r in stored_runs() if r.step].count("running") == 1
                    and len(stored_runs()) == 3
                )
            )
            yield lambda: (end.touch(), driver.wait(120))
        finally:
            driver.terminate()


@pytest.mark.ray
@pytest.mark.usefixtures("mlflow_ready")
def test_the_live_page_follows_a_sweep_on_ray_and_keeps_the_readers_place(tab, running_sweep):
    errors = []
    tab.on("console", lambda message: message.type == "error" and errors.append(message.text))
    with link_from("watch", holding="http") as link:
        tab.set_viewport_size(PHONE)
        tab.goto(link)
        tab.get_by_role("link", name="s", exact=True).click()
        expect(tab.locator(".answer")).to_contain_text("provisional")
        tab.get_by_label("log values").check()
        chart, cell = tab.locator("[data-name=curves][data-drawn]"), tab.locator(".cell.running")
        expect(chart).to_be_visible()
        tab.evaluate("scrollTo(0, 120)")
        expect(cell).not_to_have_text(cell.text_content())
        assert (tab.evaluate("scrollY"), tab.evaluate(HIDDEN)) == (120, [])

        tab.set_viewport_size(DESKTOP)
        tab.locator("select[name='is.rate']").select_option("2")
        expect(tab.locator(".row")).to_have_count(1)
        expect(chart.locator(".legendtext")).to_have_count(1)
        box = chart.locator(".nsewdrag").bounding_box()
        tab.mouse.move(box["x"] + 50, box["y"] + 50)
        tab.mouse.down()
        tab.mouse.move(box["x"] + 300, box["y"] + 200, steps=5)
        tab.mouse.up()
        expect(tab).to_have_url(re.compile("zoom="))
        axes = "chart => [chart.layout.yaxis.type, chart.layout.xaxis.range[1].toFixed(3)]"
        zoomed = chart.evaluate(axes)
        tab.reload()
        assert chart.evaluate(axes) == zoomed
        assert zoomed[0] == "log"

        tab.locator(".cell.failed").click()
        expect(tab.locator(".failure")).to_contain_text("RuntimeError: the <b>loss</b> blew up")
        tab.go_back()
        expect(tab.locator("select[name='is.rate']")).to_have_value("2")
        tab.go_back()
        cell.click()
        output = tab.locator("[data-name=output]")
        expect(output).not_to_have_text(output.text_content())
        running_sweep()
        expect(tab.locator(".state")).to_have_text("finished")
        assert errors == []


@pytest.mark.mlflow
@pytest.mark.usefixtures("mlflow_ready")
def test_mlflows_link_shows_what_runs_and_keeps_its_rows_through_reload_and_back(
    tab, running_sweep
):
    with link_from("ui", holding="  s: ") as link:
        wait_until(
            lambda: [r for r in mlflow_runs(kind="config") if "running" in r.data.tags["seeds"]]
        )
        tab.goto(link)
        running = tab.get_by_role("link", name="3: rate=1", exact=True)
        expect(running).to_be_visible()
        expect(tab.get_by_text("0 of 1 finished, 1 running")).to_be_visible()
        assert "best" not in {
            text.strip() for text in tab.locator("[role=columnheader]").all_inner_texts()
        }
        tab.reload()
        running.click()
        tab.go_back()
        expect(running).to_be_visible()
        tab.goto("about:blank")
        tab.goto(link.replace("=result", "=others"))
        expect(tab.get_by_text("1 matching run")).to_be_visible()
        tab.get_by_role("link", name="2: rate=2", exact=True).click()
        expect(tab.get_by_text("blew up").first).to_be_visible()
        running_sweep()
        tab.goto("about:blank")
        tab.goto(link)  # with no objective, it is sorted by the loss
        expect(tab.locator("[row-index='0'] a").first).to_have_text("3: rate=1")
