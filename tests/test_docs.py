import re
import runpy
from pathlib import Path

import pytest

from gensweep.search.planning.files.sweep_files import load_plan
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.stem}-{place}")
        for page in PAGES
        for place, block in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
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
    for name in re.findall(r"command: python ([\w.]+)", block):
        Path(name).touch()
    Path("s.yaml").write_text(block)
    assert load_plan("s.yaml").tasks


@pytest.mark.slow
@pytest.mark.parametrize("block", blocks("python"))
def test_programs_run(block, monkeypatch, capsys):
    """As a script would, but with their sweeps inline. Other tests show that Ray does the same."""
    monkeypatch.setenv("GENSWEEP_EXECUTOR", "inline")
    monkeypatch.syspath_prepend(ROOT / "examples")
    Path("example.py").write_text(block)
    runpy.run_path(str(Path("example.py").resolve()), run_name="__main__")
    assert ": failed" not in capsys.readouterr().err
