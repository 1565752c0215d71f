"""`gensweep compare`, and a report of two sweeps."""

import json
from pathlib import Path

import pytest

from support import gensweep, run_here

TASK = """
def f(params, seed):
    if params["x"] == 3 and params["gain"] and seed:
        raise RuntimeError("broken")
    return {"y": params["x"] + 10 * seed + params["gain"] * (1 + seed)}
"""


@pytest.fixture(autouse=True)
def sweeps(own_folder):
    Path("task.py").write_text(TASK)
    run_here(name="a", task="task.py:f", space={"x": [1, 2, 3, 4]}, fixed={"gain": 0}, seeds=4)
    Path("task.py").write_text(TASK + "EDITED = True")
    run_here(name="b", task="task.py:f", space={"x": [2.0, 1, 3]}, fixed={"gain": 1}, seeds=3)


def test_it_pairs_by_config_and_seed_and_says_what_else_differs():
    rows = json.loads(gensweep("compare", "a", "b", "--format", "json").stdout)
    first, second, broken = (row for row in rows if row["metric"] == "y")
    # The differences are 1, 2 and 3, so the interval is 2 ± 4.303 / √3.
    values = [first[name] for name in ("x", "a", "b", "estimate", "low", "high", "n")]
    assert values == pytest.approx([1, 11, 13, 2, -0.4841, 4.4841, 3], abs=1e-4)
    assert (second["estimate"], broken["estimate"], broken["n"]) == (2, None, 0)
    said = gensweep("compare", "a", "b").stdout
    for text in ("gain is 0 in A, and 1 in B", "task.py", "Only a has x=4", "failed in B"):
        assert text in said


@pytest.mark.slow
@pytest.mark.pictures
def test_the_report_has_one_figure_with_both():
    page = Path(gensweep("report", "a", "b").stdout.strip())
    assert "gain is 0 in A" in page.read_text()
    assert (page.parent / "figures/b-less-a-both.png").exists()
    assert "2.0" in (page.parent / "tables/b-less-a-differences.csv").read_text()


def test_sweeps_with_nothing_in_common_are_refused_but_can_share_a_report():
    run_here(name="c", task="task.py:f", space={"x": [7, 8]}, fixed={"gain": 1})
    assert "no config in common" in gensweep("compare", "a", "c", code=2).stderr
    gensweep("report", "a", "c")
    run_here(name="d", task="task.py:f", space={"x": [1]}, fixed={"gain": 1}, seeds=[9])
    assert "unpaired" in gensweep("compare", "a", "d").stdout
