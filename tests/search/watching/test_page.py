"""The live page's server, without a browser."""

import re
import threading
import urllib.error
import urllib.request
from pathlib import Path

from gensweep.search.execution import progress
from gensweep.search.ports import quiet_port
from gensweep.search.watching.server import page_server
from gensweep.search.watching.viewer import Viewer
from support import STORE, gensweep, note, run_here, toy, write_sweep

RUN = {"sweep": "s", "config": "1", "seed": "0"}


def contents(viewer, **address):
    return {part["name"]: part["content"] for part in viewer.parts(address)}


def curve(params, seed):
    for step in range(1, 4):
        yield {"step": step, "loss": params["x"] / step + seed}


def test_it_follows_the_store_and_sends_only_what_has_changed():
    viewer = Viewer(STORE.resolve())
    assert "no sweep yet" in contents(viewer)["empty"]
    assert not STORE.exists()
    run_here(task=curve, space={"x": [6, 12]}, seeds=2, objective={"loss": "min"})
    shown = contents(viewer, sweep="s")
    assert "The best config is x=6: loss 2.5" in shown["answer"]
    assert "provisional" not in shown["answer"]
    lines = [line["y"] for line in shown["curves"]["data"]]
    assert lines[:3] == [[6, 3, 2], [7, 4, 3], [6.5, 3.5, 2.5]]
    assert len(contents(viewer, sweep="s", **{"is.x": "12"})["curves"]["data"]) == 3
    known = " ".join(part["stamp"] for part in viewer.parts({"sweep": "s"}))
    assert not any("content" in part for part in viewer.parts({"sweep": "s"}, known))
    run_here(task=curve, space={"x": [6, 12]}, seeds=3, objective={"loss": "min"})
    assert "6 of 6 runs" in contents(viewer, sweep="s")["heading"]


def test_the_answer_of_a_sweep_that_runs_is_provisional():
    store = STORE.resolve()

    def task(params, seed):
        if seed:
            note("seen").write_text(str(contents(Viewer(store), sweep="s")))
        return {"y": 1}

    run_here(task=task, seeds=3)
    for text in ("provisional", "2 of 3 runs have ended; 1 running", "cell running"):
        assert text in note("seen").read_text()


def test_users_text_stays_text():
    def task(params, seed):
        yield {"<i>loss": 1}
        raise ValueError("<script>")

    run_here(task=task, space={"<b>": ["<img src=x>", 2]}, description="<script>")
    viewer = Viewer(STORE.resolve())
    page = str([contents(viewer), contents(viewer, sweep="s"), contents(viewer, **RUN)])
    assert "&lt;script&gt;" in page
    assert not any(tag in page for tag in ("<script", "<img src=x", "<i>", "<b>="))


def test_it_serves_only_a_runs_own_files_and_only_to_its_own_host_name():
    def task(params, seed, folder):
        (folder / "page.html").write_text("<script>")
        (folder / "link.txt").symlink_to(Path("secret").resolve())
        return {"y": 1}

    Path("secret").write_text("no")
    run_here(task=task)
    port, opener = quiet_port(), urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path, **headers):
        headers = {"Authorization": "Bearer made-up", **headers}
        try:
            return opener.open(
                urllib.request.Request(f"http://127.0.0.1:{port}/{path}", None, headers)
            )
        except urllib.error.HTTPError as error:
            return error

    with page_server(Viewer(STORE.resolve()), port, "made-up") as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        file = "file?sweep=s&config=1&seed=0&name="
        assert get(f"{file}files/page.html").headers["Content-Type"] == "application/octet-stream"
        names = ("files/link.txt", "../../store.db", Path("secret").resolve())
        assert [get(f"{file}{name}").status for name in names] == [404] * 3
        assert (get("parts").status, get("parts", Host="evil.example").status) == (200, 400)
        server.shutdown()


def test_a_log_gets_each_running_runs_step_and_value(monkeypatch):
    monkeypatch.setattr(progress, "_HEARTBEAT_SECONDS", 0)
    sweep = write_sweep(task=toy("Walk"), checkpoint_seconds=0)
    said = gensweep("run", sweep, "--inline").stderr
    assert re.search(r"seed=0: step [1-9]\d*/\d+, \S+ -?\d", said)
    assert "gensweep watch s" in said
