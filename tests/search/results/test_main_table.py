"""Methods by datasets: `across`, `gensweep table`, and settings with commands of their own."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from gensweep.analysis import aggregates
from gensweep.data.errors import InputError
from gensweep.search import load_results
from support import gensweep, plan_of, rows, run_here, write_sweep

MEANS = {"ours": (0.9, 0.7, 0.4), "erm": (0.6, 0.6, 0.3), "a_b": (0.7, 0.701, 0.2)}
DATASETS = ("scan", "cogs", "cfq")
METHOD = """import argparse
parser = argparse.ArgumentParser()
for name in ("--dataset", "--seed", "--KNOB"):
    parser.add_argument(name, type=float, default=1)
given = parser.parse_args()
print(REPORT % (given.dataset / 10 + LEVEL - abs(given.KNOB - 2) / 10 + given.seed / 1e9))
"""


@pytest.fixture
def table():
    lines = ["method,dataset,seed,accuracy"]
    for shift, (method, means) in enumerate(MEANS.items()):
        for dataset, mean in zip(DATASETS, means, strict=True):
            noise = np.roll([-0.01, 0, 0.01], shift)
            lines += [f"{method},{dataset},{seed},{mean + noise[seed]}" for seed in range(3)]
    Path("t.csv").write_text("\n".join(lines))
    claim = {"difference": "accuracy", "of": {"method": "ours"}, "minus": {"method": "a_b"}}
    sweep = write_sweep(
        runs_from={"path": "t.csv", "seed": "seed"},
        across="dataset",
        objective={"accuracy": "max"},
        baseline={"method": "erm"},
        claims=[claim | {"above": 0}],
    )
    return gensweep("run", sweep).stdout


def test_each_column_has_its_best_its_ties_and_the_aggregates(table):
    cells = json.loads(gensweep("table", "s", "--format", "json").stdout)
    best = {cell["dataset"]: cell["method"] for cell in cells if cell["best"]}
    assert best == dict.fromkeys(("scan", "cfq", "mean", "iqm", "rank"), "ours") | {"cogs": "a_b"}
    assert [(c["method"], c["dataset"]) for c in cells if c["tied"]] == [("ours", "cogs")]
    ours = {cell["dataset"]: cell["estimate"] for cell in cells if cell["method"] == "ours"}
    assert (ours["mean"], ours["iqm"], ours["rank"]) == pytest.approx((2 / 3, 3.4 / 5, 4 / 3))
    assert load_results("s").best["method"] == "ours"
    assert "ours has the highest mean accuracy" in table
    assert "inconclusive on cogs" in rows("s", "--claims")[0]["reason"]


def test_every_format_marks_the_same_cells_and_the_report_leads_with_it(table):
    markdown, latex = (gensweep("table", "s", "--format", f).stdout for f in ("markdown", "latex"))
    assert (markdown.count("**") / 2, latex.count(r"\textbf{")) == (6, 6)
    assert r"a\_b" in markdown
    assert r"a\_b" in latex
    assert gensweep("table", "s", "--format", "csv").stdout.count("True") == 7
    page = load_results("s").report().read_text().partition("<article>")[0]
    assert "ours has the highest mean" in page
    assert "Changing dataset" not in page
    assert (page.count('class="best '), page.count(" tied ")) == (6, 1)
    assert "does not vary 'data'" in gensweep("table", "s", "--columns", "data", code=2).stderr


def test_the_interquartile_mean_is_scipys_and_equal_methods_get_no_clear_rank():
    values = np.random.default_rng(0).lognormal(size=(4, 5))
    assert aggregates.interquartile_mean(values) == pytest.approx(
        stats.trim_mean(values.ravel(), 0.25)
    )
    same = aggregates.mean_ranks(np.array([values, values[:, ::-1] + 1e-3]))
    assert [found[:3] for found in same] == [(1, 1, 2), (2, 1, 2)]
    apart = aggregates.mean_ranks(np.array([values, values + 100]))
    assert [found[:3] for found in apart] == [(1, 1, 1), (2, 2, 2)]


def test_a_method_has_its_own_command_metrics_and_tuning():
    for name, knob, level, report in (
        ("ours", "alpha", "0.5", """'{"accuracy": %f}'"""),
        ("erm", "lr", "0.3", "'acc = %f'"),
    ):
        text = METHOD.replace("KNOB", knob).replace("LEVEL", level).replace("REPORT", report)
        Path(f"{name}.py").write_text(text)
    settings = {
        "ours": {"command": "python ours.py --seed {seed}", "tune": {"space": {"alpha": [1, 2]}}},
        "erm": {
            "command": "python erm.py --seed {seed}",
            "metrics": {"accuracy": "acc = {number}"},
            "tune": {"space": {"lr": [2, 3]}},
        },
    }
    result, _ = run_here(
        space={"method": {"settings": settings}, "dataset": [1, 2]},
        across="dataset",
        objective={"accuracy": "max"},
        tune={"configs": 2},
    )
    found = result.configs.sort_values(["method", "dataset"])
    assert found["accuracy"].tolist() == pytest.approx([0.4, 0.5, 0.6, 0.7])
    assert found["lr"].fillna(0).tolist() == [2, 2, 0, 0]
    page = result.report().read_text()
    assert "with method=ours for alpha" in page
    assert ">nan<" not in page


def test_a_top_level_space_holds_for_each_task():
    tasks = {"seq2seq": {"space": {"primitives": [3]}}, "multimodal": {}}
    plan = plan_of(tasks=tasks, space={"hidden_size": [32, 64]}, fixed={"steps": 7})
    cells = [(c.task, c.params["hidden_size"], c.params["steps"]) for c in plan.design.cells]
    assert cells == [(task, size, 7) for task in tasks for size in (32, 64)]


def test_across_must_name_a_parameter_that_varies():
    with pytest.raises(InputError, match="across: the sweep does not vary 'data'"):
        plan_of(task="seq2seq", space={"primitives": [3, 4]}, across="data")
