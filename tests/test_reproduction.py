import runpy
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from gensweep.analysis.report import check_claims
from gensweep.search.planning.files.sweep_files import load_plan
from support import ROOT

TABLES = runpy.run_path(str(ROOT / "reproduction/tables.py"))
SWEEP = """
task: toy.py:f
seeds: 3
space: {x: [1, 2]}
fit: "score >= 2"
claims: [{says: Two is more, difference: score, of: {x: 2}, minus: {x: 1}, above: 0, published: 7}]
"""


def test_the_plan_has_every_bundled_sweep_that_makes_a_claim():
    claiming = {p.stem for p in ROOT.glob("search/bundled/*.yaml") if "\nclaims:" in p.read_text()}
    assert "diversity" in claiming
    assert claiming <= TABLES["PLAN"].keys()


@pytest.mark.parametrize("sweep", sorted(p.name for p in ROOT.glob("reproduction/results/*")))
def test_saved_verdicts_are_those_of_todays_claims(sweep):
    plan = load_plan(str(TABLES["sweep_file"](sweep)), TABLES["PLAN"][sweep])
    saved = TABLES["saved"](sweep, "claims")
    assert list(saved.get("says", [])) == [claim.says for claim in plan.spec.claims]
    runs = TABLES["saved"](sweep, "runs")
    for claim, row in zip(plan.spec.claims, saved.itertuples(), strict=True):
        own = runs[runs["task"] == row.task].dropna(axis=1, how="all")
        if isinstance(plan.keys.get("seeds"), dict):  # it was judged on the seeds of one look
            assert row.verdict in (claim.verdict(row.low, row.high), "not tested")
            continue
        varied = [name for name in plan.tasks[row.task].ranges() if name in own]
        (found,) = check_claims(own, varied, [claim]).itertuples()
        assert found.verdict == row.verdict, claim.says
        assert found.estimate == pytest.approx(row.estimate, abs=1e-4, nan_ok=True), claim.says


@pytest.mark.slow
def test_one_command_trains_saves_and_writes_the_tables():
    shutil.copytree(ROOT / "reproduction", "reproduction", ignore=shutil.ignore_patterns("results"))
    Path("docs").mkdir()
    shutil.copy(ROOT / "docs/tables.py", "docs")
    page = Path("docs/reproduction.md")
    markers = ("claims", "results toy x seeds:score")
    page.write_text("".join(f"<!-- table: {marker} -->\n<!-- end -->\n" for marker in markers))
    Path("reproduction/plan.yaml").write_text("toy: ['space.x=[1,2,3]']")
    Path("reproduction/sweeps/toy.yaml").write_text(SWEEP)
    Path("reproduction/sweeps/toy.py").write_text(
        "def f(params, seed):\n    return {'score': params['x'] * (seed + 4)}"
    )
    subprocess.run([sys.executable, "reproduction/run.py", "--inline"], check=True)

    assert len(pd.read_csv("reproduction/results/toy/runs.csv")) == 9
    # The differences are 4, 5 and 6, and Student's t for three seeds is 4.303.
    assert (
        "| `toy` | Two is more | 7 | 5 [2.516, 7.484] | 3 seeds | supported |" in page.read_text()
    )
    assert "| `3` | 12.00, 15.00, 18.00 |" in page.read_text()

    # A sweep that was stopped between two runs has no unfinished run to show for it.
    with closing(sqlite3.connect("gensweep-store/store.db")) as database, database:
        database.execute("UPDATE sweeps SET record = json_set(record, '$.state', 'interrupted')")
    command = [sys.executable, "reproduction/run.py", "--no-training"]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 1
    assert "did not finish" in refused.stderr
