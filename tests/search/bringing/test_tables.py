"""Tables of finished runs, as people and tools save them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gensweep.search import Sweep, load_results
from support import gensweep, mlflow_runs, rows, run_here, stored_runs, trained, write_sweep

CLEAN = "width,seed,acc\n16,0,0.5\n16,1,0.7\n32,0,0.8\n32,1,0.9\n"
SOURCE = {"path": "t.csv", "parameters": ["width"], "seed": "seed"}
TASK = """import random
def train(p, seed):
    noise = random.Random(f"{p['width']}{p['n']}{seed}").gauss(0, 0.02)
    return {"accuracy": round(min(0.9, p["n"] / 100 + p["width"] / 200) + noise, 6)}
"""
SPACE = {"width": [16, 32], "n": [10, 20, 40, 80]}


def bring(text, code=0, source=SOURCE, **keys):
    Path(source["path"]).write_bytes(text if isinstance(text, bytes) else text.encode())
    done = gensweep("run", write_sweep(runs_from=source, **keys), code=code)
    return " ".join((done.stdout + done.stderr).split())


def means():
    return {row["width"]: (round(row["acc"], 9), row["n"]) for row in rows("s")}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        "Table 2\n\n" + CLEAN.replace("\n", "\n\n") + ",,\n",
        CLEAN.replace(",0,", ",0.0,").replace("0.5", "5e-1"),
        CLEAN + "width,seed,acc\n16,mean,0.6\n32,,0.85\n",
        CLEAN + "16,0,0.5\n",
        "\n".join(",".join(f'"{c}"' for c in line.split(",")) for line in CLEAN.split()),
    ],
)
def test_a_table_reads_alike_however_it_was_saved(text):
    bring(text)
    assert means() == {16: (0.6, 2), 32: (0.85, 2)}


def test_json_lines_and_a_dataframe_give_the_same():
    Path("clean.csv").write_text(CLEAN)
    frame = pd.read_csv("clean.csv")
    bring(frame.to_json(orient="records", lines=True), source=SOURCE | {"path": "t.jsonl"})
    assert means() == {16: (0.6, 2), 32: (0.85, 2)}
    result = Sweep(name="frame", runs_from=SOURCE | {"path": frame}).run()
    assert result.configs["acc"].tolist() == pytest.approx([0.6, 0.85])


def test_what_is_left_out_is_counted_and_named_and_never_averaged_in():
    said = bring(
        "Name,State,width,seed,lr,acc\n"
        "a,finished,16,0,0.1,0.5\nb,finished,16,1,0.1,0.7\nc,crashed,16,2,0.1,0.1\n"
        "d,finished,16,0,0.1,0.5\ne,finished,16,0,0.2,0.2\nf,finished,16,1,0.2,0.3\n"
        "mean,finished,16,-,0.1,0.6\n",
        claims=[{"mean": "acc", "where": {"lr": 0.1}, "above": 0}],
    )
    assert [(row["lr"], row["acc"], row["n"]) for row in rows("s")] == [
        (0.1, 0.6, 2),
        (0.2, 0.25, 2),
    ]
    for part in (
        "state crashed: c",
        "duplicates of an earlier run: d",
        "means of other runs: mean",
    ):
        assert part in said
    assert "lr also vary" in said
    assert "1 run(s) of these configs did not finish" in rows("s", "--claims")[0]["reason"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            CLEAN.replace("width", "size"),
            "no column 'width', or none with a value. Its columns are",
        ),
        ("Step,a - acc,a - acc__MIN,a - acc__MAX\n1,2,2,2\n", "export of a chart"),
        ("width,seed,acc\n", "holds no run"),
        ('width,seed,acc\n16,0,"1,234"\n', "thousands or decimals"),
        (CLEAN + "1,2,3,4,5\n", "as many cells as the header"),
    ],
)
def test_a_file_that_is_no_such_table_is_refused_with_the_cause(text, said):
    assert said in bring(text, code=2)
    assert not stored_runs()


def test_import_points_to_runs_from_and_no_pickle_is_read():
    Path("t.csv").write_text(CLEAN)
    assert "runs_from" in gensweep("import", "t.csv", code=2).stderr
    assert "reads no .pkl" in bring(CLEAN, code=2, source=SOURCE | {"path": "t.pkl"})


def test_reading_again_adds_only_what_is_new_and_loses_nothing():
    bring(CLEAN)
    before = {run.uid for run in stored_runs()}
    assert "1 new run(s) from t.csv; 4 were here" in bring(CLEAN + "32,2,1.0\n")
    assert before < {run.uid for run in stored_runs()}
    assert not any(run.lendable for run in stored_runs())
    assert "as the sweep s.1" in bring(CLEAN.replace("0.5", "0.6"))
    assert means() == {16: (0.65, 2), 32: (0.85, 2)}
    assert sorted(load_results("s.1").runs["acc"]) == [0.5, 0.7, 0.8, 0.9, 1]


def test_init_says_which_columns_it_took_for_what():
    lines = [
        f"run-{k},finished,{m},{d},{s},{0.5 + k / 97},{1 + k / 89},/out/{k}"
        for k, (m, d, s) in enumerate((m, d, s) for m in "ab" for d in "xy" for s in range(3))
    ]
    header = "Name,State,method,dataset,seed,val/accuracy,loss,folder"
    Path("export.csv").write_text("\n".join([header, *lines]))
    said = gensweep("init", "export.csv").stdout
    for part in ("parameters: method, dataset", "seed: seed", "metrics: val/accuracy, loss"):
        assert part in said
    assert "b has the highest mean val/accuracy" in gensweep("run", "sweep.yaml").stdout


def test_runs_that_were_exported_and_brought_in_give_the_same_tables_and_verdicts():
    Path("t.py").write_text(TASK)
    keys = {
        "objective": {"accuracy": "max"},
        "threshold": {"parameter": "n", "success": "accuracy >= 0.45"},
        "claims": [
            {"difference": "accuracy", "of": {"width": 32}, "minus": {"width": 16}, "above": 0},
            {"trend": "accuracy", "along": "n", "above": 0},
        ],
    }
    own, _ = run_here(name="own", task="t.py:train", space=SPACE, seeds=3, **keys)
    export = gensweep("results", "own", "--runs", "--format", "csv").stdout
    bring(export, source=SOURCE | {"parameters": ["width", "n"]}, **keys)
    brought = load_results("s")
    columns = ["width", "param/n", "n", "accuracy", "accuracy_low", "accuracy_high"]
    pd.testing.assert_frame_equal(own.configs[columns], brought.configs[columns])
    for table in ("claims", "thresholds"):
        ours, theirs = (getattr(result, table).drop(columns="task") for result in (own, brought))
        pd.testing.assert_frame_equal(ours, theirs)
    pd.testing.assert_frame_equal(own.table("n", "width"), brought.table("n", "width"))
    assert set(brought.claims["verdict"]) == {"supported"}
    assert "brought in from t.csv" in brought.report().read_text()
    compared = json.loads(gensweep("compare", "own", "s", "--format", "json").stdout)
    assert compared


def test_beside_a_task_they_count_and_a_disagreement_is_said():
    Path("t.py").write_text(TASK)
    Path("t.csv").write_text("width,n,seed,accuracy\n16,10,0,0.81\n16,10,1,0.8\n99,10,0,0.5\n")
    space = {"width": [16, 32], "n": [10]}
    result, orders = run_here(task="t.py:train", space=space, seeds=3, runs_from=SOURCE)
    assert sorted(trained(orders, "width")) == [(16, 2), (32, 0), (32, 1), (32, 2)]
    assert result.runs["brought_from"].dropna().tolist() == ["t.csv: line 2", "t.csv: line 3"]
    said = " ".join(gensweep("results", "s").stdout.split())
    assert "disagree with those made here on accuracy" in said
    assert "lie outside the sweep's space: line 4" in said


def test_without_seeds_the_interval_is_welchs():
    from scipy import stats

    rng = np.random.default_rng(0)
    low, high = rng.normal(1, 0.1, 4), rng.normal(1.5, 0.3, 7)
    frame = pd.DataFrame({"width": [16] * 4 + [32] * 7, "score": [*low, *high]})
    claim = {"difference": "score", "of": {"width": 32}, "minus": {"width": 16}, "above": 0}
    bring(frame.to_csv(index=False), source={"path": "t.csv"}, claims=[claim])
    (found,) = rows("s", "--claims")
    expected = stats.ttest_ind(high, low, equal_var=False).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx(tuple(expected))
    assert "unpaired" in found["interval"]


@pytest.mark.mlflow
@pytest.mark.usefixtures("mlflow_ready")
def test_mlflow_shows_them_as_brought_in():
    bring(CLEAN)
    runs = mlflow_runs()
    assert sorted(run.data.metrics["acc"] for run in runs) == [0.5, 0.7, 0.8, 0.9]
    assert all(run.data.tags["brought_from"].startswith("t.csv") for run in runs)
