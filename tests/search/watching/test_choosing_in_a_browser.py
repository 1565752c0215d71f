"""What a reader does on the live page, and what an update must leave alone."""

import re
import signal
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from browsing import HIDDEN, PHONE, link_from
from playwright.sync_api import expect

from support import gensweep, note, run_here, start_gensweep, stored_runs, wait_until, write_sweep

pytestmark = pytest.mark.browser
COLORS = """chart => Object.fromEntries(chart.data.filter(line => line.showlegend)
    .map(line => [line.name.split(":")[0], line.line.color]))"""
ENDLESS = """
import json, os, sys, time
notes = os.environ["GENSWEEP_TEST_NOTES"]
is_resumed = os.path.exists(notes + "/killed")
for step in range(1, 4 if is_resumed else 4000):
    print("x" * 99, *(f"line {step} {k}" + " y" * 40 for k in range(150)), sep="\\n")
    print(json.dumps({"step": step, "acc": step / 10000}), flush=True)
    time.sleep(0.1)
time.sleep(400)
"""


def bowl(params, seed):
    for step in (1, 2, 3):
        yield {"loss": (params["x"] - 70) ** 2 / step + seed, "cost": params["x"] % 50}


def curves_of(tab, count):
    chart = tab.locator("[data-name=curves][data-drawn]")
    expect(chart.locator(".legendtext")).to_have_count(count)
    return chart.evaluate(COLORS)


def test_the_reader_ticks_filters_sorts_and_lays_another_sweep_over_it(tab):
    run_here(name="earlier", task=bowl, space={"x": [1, 2]})
    run_here(task=bowl, space={"x": list(range(1, 121))}, objective={"loss": "min"})
    with link_from("watch", "s", holding="http") as link:
        tab.goto(link)
        tab.get_by_label("Show config 1", exact=True).check()
        curves_of(tab, 1)
        tab.get_by_label("Show config 15", exact=True).check()  # its own colour is taken
        before = curves_of(tab, 2)
        tab.get_by_role("link", name="Next").click()
        tab.get_by_label("Show config 77", exact=True).check()
        curves_of(tab, 3)
        tab.get_by_role("link", name="Previous").click()
        tab.get_by_label("Show config 1", exact=True).uncheck()
        curves_of(tab, 2)
        tab.reload()
        after = curves_of(tab, 2)
        assert after.keys() == {"15", "77"}
        assert after["15"] == before["15"] != before["1"]

        for label, value in (("least x", "68"), ("greatest x", "73")):
            tab.get_by_label(label).fill(value)
            tab.keyboard.press("Enter")
        expect(tab.locator(".row")).to_have_count(6)
        values = tab.locator(".row [data-name=x]")
        tab.get_by_role("link", name="mean").click()
        expect(values).to_have_text(["70", "69", "71", "68", "72", "73"])
        tab.get_by_role("link", name="mean").click()
        expect(values.first).to_have_text("73")

        tab.get_by_label("lay over it").select_option("earlier")
        tab.get_by_label("Show config earlier/2").check()
        assert curves_of(tab, 3).keys() == {"15", "77", "earlier/2"}

        gensweep("rm", "s", "--yes")
        expect(tab.locator("h1")).to_have_text("There is no sweep called s")
        tab.get_by_role("link", name="earlier").click()
        expect(tab.locator(".row")).to_have_count(2)


@contextmanager
def answers_held_back(tab):
    """The page hears nothing from its server until the block ends, as on a busy machine."""
    tab.evaluate("""() => {
        const send = window.fetch, gate = new Promise(open => window.letThrough = open);
        window.fetch = (...request) => gate.then(() => send(...request));
    }""")
    yield
    tab.evaluate("letThrough()")


@pytest.fixture
def sixty_configs(tab):
    run_here(task=bowl, space={"x": list(range(1, 61))}, objective={"loss": "min"})
    with link_from("watch", "s", holding="http") as link:
        tab.goto(link)
        expect(tab.locator("[data-name=curves][data-drawn]")).to_be_visible()
        yield


@pytest.mark.usefixtures("sixty_configs")
def test_a_late_answer_undoes_nothing_that_the_reader_has_done_since(tab):
    rows, greatest = tab.locator(".row"), tab.get_by_label("greatest x")
    with answers_held_back(tab):
        tab.get_by_label("least x").fill("41")
        greatest.fill("5")
    expect(rows).to_have_count(20)
    assert greatest.input_value() == "5"

    with answers_held_back(tab):
        tab.keyboard.type("6")
        tab.get_by_label("Show config 41", exact=True).check()
        tab.get_by_label("Show config 55", exact=True).check()  # both have the same own colour
        tab.get_by_role("link", name="mean").click()
        assert parse_qs(urlsplit(tab.url).query).keys() >= {"min.x", "max.x", "show", "sort"}
    expect(rows.locator("[data-name=x]")).to_have_text([str(x) for x in range(56, 40, -1)])
    colors = curves_of(tab, 2)
    assert colors["41"] != colors["55"]

    with answers_held_back(tab):
        tab.get_by_label("log values").check()
        tab.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    chart = tab.locator("[data-name=curves]")
    wait_until(lambda: chart.evaluate("chart => chart.layout.yaxis.type") == "log")

    greatest.fill("50")
    tab.go_back()
    expect(greatest).to_have_value("56")


def test_a_front_a_constraint_failures_and_long_names(tab):
    def task(params, seed):
        x, name = params["x"], "eval/out_of_distribution/exact_match_accuracy"
        if x in (5, 6):
            raise ValueError(f"layer {x} is too wide")
        for step in (1, 2, 3):
            if (x, seed, step) == (1, 1, 3):
                raise OverflowError("it blew up")
            blown = 1e9 if (x, seed, step) == (1, 1, 2) else 0
            yield {"cost": x + blown, **({} if x == 7 else {name: x / 10 + seed / 100})}

    name = "eval/out_of_distribution/exact_match_accuracy"
    space = {"x": list(range(1, 9)), "model_name_or_path": ["meta-llama/Llama-3.1-8B-Instruct"]}
    keys = {"task": task, "space": space, "seeds": 2, "constraints": ["cost <= 4"]}
    run_here(**keys, objective={name: "max", "cost": "min"})
    run_here(**keys, name="one", objective={name: "max"}, sampler="random", configs=8)
    with link_from("watch", "s", holding="http") as link:
        tab.set_viewport_size(PHONE)
        tab.goto(f"{link}&metric=cost&show=1")
        expect(tab.locator(".answer")).to_contain_text("3 config(s) are on the front")
        expect(tab.locator(".mark.on-the-front")).to_have_count(3)
        expect(tab.locator(".cause b")).to_have_text(["4 runs:", "2 runs:", "1 run:"])
        expect(tab.locator(".cell.unscored")).to_have_text([re.compile("no score")] * 2)
        chart = tab.locator("[data-name=curves][data-drawn]")
        assert chart.evaluate("chart => chart.data.at(-1).y") == [1, 1, 1]
        tab.get_by_role("link", name="Untick all").click()
        curves_of(tab, 5)
        box = chart.locator(".nsewdrag").bounding_box()
        assert min(box["width"], box["height"]) > 220
        assert tab.evaluate(HIDDEN) == []
        tab.goto(link.replace("sweep=s", "sweep=one"))
        best = tab.locator("[data-name=overview][data-drawn]").evaluate("c => c.data[1].y.at(-1)")
        assert best == pytest.approx(0.405)


def test_an_update_leaves_the_reader_alone_and_a_resumed_run_shows_its_own_curve(tab):
    Path("train.py").write_text(ENDLESS)
    sweep = write_sweep(command="python train.py")
    with link_from("watch", holding="http") as link:
        with start_gensweep("run", sweep) as driver:
            try:
                wait_until(lambda: any(run.step > 20 for run in stored_runs()))
                tab.goto(f"{link}&sweep=s")
                cell, menu = tab.locator(".cell.running"), tab.get_by_label("metric")
                menu.evaluate("menu => { menu.focus(); window.kept = menu; }")
                expect(cell).not_to_have_text(cell.text_content())
                assert tab.evaluate("document.activeElement === kept")
                cell.focus()
                expect(cell).not_to_have_text(cell.text_content())
                expect(cell).to_be_focused()
                cell.hover()
                tab.mouse.down()
                tab.wait_for_event("requestfinished")
                tab.mouse.up()
                output = tab.locator("[data-name=output]")
                output.evaluate("part => part.scrollTop = 500")
                text, position = output.text_content(), tab.locator(".progress span")
                expect(position).not_to_have_text(position.text_content())
                assert (output.text_content(), output.evaluate("p => p.scrollTop")) == (text, 500)
            finally:
                driver.send_signal(signal.SIGKILL)
        tab.go_back()
        expect(tab.get_by_text(re.compile(r"To go on, run gensweep run \S*s.yaml"))).to_be_visible()
        note("killed").touch()
        with start_gensweep("run", sweep) as driver:
            try:
                expect(cell).to_contain_text("step 3")
                expect(cell.locator("b")).to_have_text("0.0003")
                wait_until(lambda: tab.locator(".chart").evaluate("c => c.data[0].x") == [1, 2, 3])
            finally:
                driver.terminate()
