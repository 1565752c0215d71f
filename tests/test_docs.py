import os
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from gensweep.search.planning.files.sweep_files import load_plan
from gensweep.search.questions.registry import read_history
from gensweep.search.results.status import exit_code
from gensweep.search.store.database import Store
from gensweep.trainables.task import TIME_METRICS
from support import ROOT, STORE, gensweep, rows

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.stem}-{place}")
        for page in PAGES
        for place, block in enumerate(
            re.findall(rf"```{language}\b[^\n]*\n(.*?)```", page.read_text(), re.DOTALL)
        )
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_are_current_and_links_lead_somewhere(page):
    text = page.read_text()
    assert runpy.run_path(str(ROOT / "docs/tables.py"))["with_tables"](text) == text
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            titles = re.findall(r"^#+ (.+)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in titles
            ]


@pytest.mark.parametrize("block", blocks("yaml"))
def test_sweep_files_are_valid(block):
    for name in re.findall(r"_file: ([\w.]+)", block):
        Path(name).write_text("IN: jump OUT: I_JUMP\n")
    for name in re.findall(r'\w: "?python ([\w./]+)', block):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    shutil.copy(ROOT / "examples/finished_runs/export.csv", ".")
    Path("old-runs.csv").write_text("n,seed,val/accuracy\n100,0,0.5\n1000,0,0.95\n")
    Path("s.yaml").write_text(block)
    assert load_plan("s.yaml").tasks


@pytest.mark.slow
@pytest.mark.parametrize("block", blocks("python"))
def test_programs_run(block, monkeypatch):
    """As a script would, but with their sweeps inline. Other tests show that Ray does the same."""
    monkeypatch.setenv("GENSWEEP_EXECUTOR", "inline")
    monkeypatch.syspath_prepend(ROOT / "examples")
    Path("example.py").write_text(block)
    runpy.run_path(str(Path("example.py").resolve()), run_name="__main__")
    names = []
    if Store.exists(STORE):
        with Store(STORE) as store:
            names = store.sweep_names()
    assert bool(names) == (".run(" in block)
    for name in names:
        history = read_history(name, None)
        assert exit_code(history) == 0
        assert all(run.metrics.keys() - TIME_METRICS for run in history.counted_runs())


def follow(page):
    """Save the page's named files and run its commands, as a reader would. Returns the output."""
    for example in ("examples/grokking", "examples/three_stages", "examples/finished_runs"):
        shutil.copytree(ROOT / example, example)
    text, said = (ROOT / page).read_text(), ""
    for name, content in re.findall(r'```yaml title="(.+?)"\n(.*?)```', text, re.DOTALL):
        Path(name).write_text(content)
    for block in re.findall(r"(?<!tests -->\n)```sh\n(.*?)```", text, re.DOTALL):
        for program, *words in (shlex.split(line, comments=True) for line in block.splitlines()):
            assert program == "gensweep"
            said += gensweep(*words).stdout
    return said


@pytest.mark.slow
def test_the_readmes_commands_give_the_table_that_it_shows():
    said = follow("README.md")
    assert re.search(r"^1 +0.5 +0\.[01]\d\d \[.* 3 +finished", said, re.MULTILINE)
    assert re.search(r"^2 +0.7 +1\.000 \(all 3 equal\) .*3 +finished", said, re.MULTILINE)
    shown = re.search(r"```text\n(method .*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    for cell in re.findall(r"\d\.\d+ \[.*?\](?: [*~])?", shown):
        assert cell in said


@pytest.mark.slow
@pytest.mark.pictures
def test_the_tutorial_leads_to_a_verdict_a_threshold_and_a_figure():
    said = follow("docs/tutorial.md")
    assert re.search(r"supported.*: More data helps", said)
    assert re.findall(r"stage \w+: (\d) finished", said) == ["2", "2", "4"]
    assert 0.5 < rows("enough", "--thresholds")[0]["estimate"] < 0.7
    assert Path("paper/figures/enough-thresholds-narrow.pdf").stat().st_size


@pytest.mark.slow
@pytest.mark.usefixtures("mlflow_ready")
def test_the_notebook_does_the_same(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    shutil.copytree(ROOT / "examples/grokking", "grokking")
    notebook = nbformat.read(ROOT / "examples/tutorial.ipynb", 4)
    NotebookClient(notebook, timeout=600).execute()
    shown = [
        output["data"]
        for cell in notebook.cells
        for output in cell.get("outputs", ())
        if "data" in output
    ]
    assert "supported" in shown[0]["text/html"]
    assert "image/png" in shown[2]
