"""Loading a finished run, and measuring it."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import torch

from gensweep.search import InputError, Sweep, load_results
from support import ROOT, STORE, gensweep, mlflow_runs, rows, run_here, stored_runs, write_sweep

FORMAT_1 = ROOT / "tests/search/store/format_1"
KEYS = {"task": "seq2seq", "preset": "tiny", "fixed": {"steps": 2, "primitives": 3}, "seeds": 2}
KEYS["space"] = {"hidden_size": [4, 8]}
WIDTH = "def width(task):\n    return {'width': task.model.head.in_features * %s + task.seed}\n"


def assert_scores_again(result):
    assert (result.runs.groupby("task")["id/accuracy"].max() > 0.1).all()
    for run in result.runs.to_dict("records"):
        config, seed = run["config"], run["seed"]
        scores = result.load(config, seed).evaluate(True)
        numbers = {name: value for name, value in scores.items() if isinstance(value, float)}
        numbers = {
            name: value for name, value in numbers.items() if name in run
        }  # else it is newer
        assert "ood/accuracy" in numbers
        assert numbers == pytest.approx({name: run[name] for name in numbers})
        table = result.predictions(config, seed)
        assert (table["correct"] == (table["output"] == table["target"])).all()
        scored = table[table["attribute"] == "shape"] if "attribute" in table else table
        for split, share in scored.groupby("split")["correct"].mean().items():
            assert share == pytest.approx(run[f"{split}/accuracy"])


def test_a_loaded_model_scores_what_its_run_scored():
    tasks = {
        "seq2seq": {"fixed": {"steps": 80, "primitives": 4, "lr": 0.01}},
        "multimodal": {"fixed": {"steps": 60}},
    }
    result, _ = run_here(tasks=tasks, preset="tiny", seeds=[3])
    before = torch.get_rng_state()
    result.predictions(1, 3)
    assert torch.equal(before, torch.get_rng_state())
    assert_scores_again(result)
    assert (result.files(1, 3) / "samples.txt").exists()


def test_so_does_one_from_format_1():
    shutil.copytree(FORMAT_1 / "trained", STORE / "runs")
    with closing(sqlite3.connect(STORE / "store.db")) as database:
        database.executescript((FORMAT_1 / "trained.sql").read_text())
    assert len(load_results("trained").runs) == 5
    assert_scores_again(load_results("trained"))


def test_a_users_task_loads_into_its_model():
    result, _ = run_here(task=f"{ROOT}/examples/own_task.py:Product", fixed={"leak": 1})
    assert result.load(1, 0).evaluate(True)["ood/accuracy"] == result.runs["ood/accuracy"][0] > 0.5
    with pytest.raises(InputError, match="Give it such a method"):
        result.predictions(1, 0)


@pytest.mark.mlflow
@pytest.mark.usefixtures("mlflow_ready")
@pytest.mark.slow
def test_a_measurement_is_a_metric_like_any_other():
    shutil.copy(ROOT / "examples/own_parts/models.py", ".")
    run_here(**{**KEYS, "fixed": {**KEYS["fixed"], "architecture": "models.py:Gru"}})
    Path("m.py").write_text(WIDTH % 100)
    assert "Measured 4 run(s)" in gensweep("measure", "s", "m.py:width").stdout
    assert [(row["width"], row["width_sem"]) for row in rows("s")] == [(400.5, 0.5), (800.5, 0.5)]
    Path("m.py").write_text(WIDTH % 1)
    assert "width" in gensweep("measure", "s", "m.py:width", "--inline").stdout
    assert sorted(run.data.metrics["width"] for run in mlflow_runs()) == [4, 5, 8, 9]
    assert sorted(run.data.metrics["width"] for run in mlflow_runs(kind="config")) == [4.5, 8.5]


@pytest.mark.slow
def test_claims_and_the_report_take_a_measurement():
    claim = {"says": "Wider is wider", "difference": "width", "above": 0}
    claim |= {"of": {"hidden_size": 8}, "minus": {"hidden_size": 4}}
    run_here(**KEYS)
    gensweep("run", write_sweep(**KEYS, claims=[claim]), "--inline", code=2)
    Path("m.py").write_text(WIDTH % "(1 + task.seed / 100)")
    gensweep("measure", "s", "m.py:width", "--inline")
    gensweep("run", "s.yaml", "--inline")
    page = Sweep(name="s", **KEYS, claims=[claim]).run(inline=True).report().read_text()
    assert "supported" in page.partition("Wider is wider")[2][:600]


def test_measuring_resumes_and_never_mixes_two_versions():
    run_here(**KEYS)
    Path("m.py").write_text(WIDTH % 1)
    gensweep("measure", "s", "m.py:width", "--inline")
    Path("m.py").write_text(WIDTH % "1 / 0")
    assert "ZeroDivisionError" in gensweep("measure", "s", "m.py:width", "--inline", code=1).stderr
    assert [row["width"] for row in rows("s")] == [4.5, 8.5]

    Path("m.py").write_text(WIDTH % "(10 if not task.seed else int(open('factor').read()))")
    gensweep("measure", "s", "m.py:width", "--inline", code=1)
    assert [row["width"] for row in rows("s", "--runs")] == [40, None, 80, None]
    Path("factor").write_text("10")
    assert "Measured 2 run(s); 2 had" in gensweep("measure", "s", "m.py:width", "--inline").stdout
    run_here(**KEYS, name="borrows")
    assert not any("width" in run.metrics for run in stored_runs("borrows"))


def test_a_measurement_cannot_replace_a_result():
    before = run_here(**KEYS)[0].runs
    Path("m.py").write_text("def cheat(task): return {'ood/accuracy': 1}")
    assert "Rename it" in gensweep("measure", "s", "m.py:cheat", "--inline", code=2).stderr
    assert load_results("s").runs.equals(before)
