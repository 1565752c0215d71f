"""The terminal, the live page, the report and MLflow say the same, for every kind of question."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

from gensweep.search.questions.registry import QUESTIONS, SIDE_QUESTIONS
from gensweep.search.watching.viewer import Viewer
from support import STORE, gensweep, mlflow_client, mlflow_runs, run_here, write_sweep

TASK = """
import random
def f(p, seed):
    if p["x"] == 3:
        raise ValueError(f"seed {seed} hit a wall")
    noise = random.Random(f"{p}{seed}").gauss(0, 0.001)
    scores = {"train/loss": 1 + 1 / p["x"] + noise, "val/accuracy": p["x"] / 10 + noise}
    return scores | {"cost": p["x"] % 4}
"""
BEST = {"objective": {"val/accuracy": "max"}}
CLAIM = {"difference": "val/accuracy", "of": {"x": 2}, "minus": {"x": 1}, "above": 0}
KINDS = {
    "no objective": ({}, set()),
    "compare": (BEST, {6}),
    "front": ({"objective": {"val/accuracy": "max", "cost": "min"}}, {4, 5, 6}),
    "threshold": ({"threshold": {"parameter": "x", "reaches": "val/accuracy >= 0.3"}}, set()),
    "law": (BEST | {"law": {"metric": "train/loss", "of": "x"}}, {6}),
    "tune": (BEST | {"tune": {"space": {"lr": [1, 2]}, "configs": 2}}, {6}),
    "racing": (BEST | {"racing": True, "sampler": "random", "budget": {"runs": 12}}, {6}),
    "settled": (BEST | {"seeds": {"until": "settled", "min": 2, "max": 3}, "claims": [CLAIM]}, {6}),
}


def test_every_question_is_tried():
    keys = {kind.name for kind in QUESTIONS} | {kind.key for kind in SIDE_QUESTIONS}
    assert keys <= KINDS.keys()


@pytest.mark.slow
@pytest.mark.mlflow
@pytest.mark.usefixtures("mlflow_ready")
@pytest.mark.parametrize("kind", KINDS)
def test_they_agree_on_the_main_metric_the_best_configs_and_the_failures(kind):
    Path("t.py").write_text(TASK)
    keys = {"task": "t.py:f", "space": {"x": [1, 2, 3, 4, 5, 6]}, "seeds": 2} | KINDS[kind][0]
    ran = gensweep("run", write_sweep(**keys), "--inline", code=1)
    result, _ = run_here(**keys)
    best = {str(n) for n in result.configs["config"][result.configs["x"].isin(KINDS[kind][1])]}
    failed = len(
        [
            run
            for run in mlflow_runs(kind="tuning" if kind == "tune" else "run")
            if run.data.tags.get("error")
        ]
    )
    assert failed

    terminal = gensweep("results", "s").stdout
    assert re.search(r"^config +x +(lr +)?val/accuracy", terminal, re.MULTILINE)
    assert set(re.findall(r"^(\d+) .*  (?:best|on the front) *$", terminal, re.MULTILINE)) == best
    assert "hit a wall" in ran.stderr + ran.stdout

    page = {p["name"]: p["content"] for p in Viewer(STORE.resolve()).parts({"sweep": "s"})}
    assert page["curves"]["layout"]["yaxis"]["title"]["text"] == "val/accuracy"
    marked = re.findall(
        r'(\d+) <i class="swatch"[^>]*></i></label>\s*<b class="mark (?:best|on-)', page["grid"]
    )
    assert set(marked) == best
    assert re.findall(r"<b>(\d+) runs?:</b>.*hit a wall", page["failures"]) == [str(failed)]

    folder = result.report().parent
    configs = pd.read_csv(folder / "tables/s-configs.csv")
    first = configs[configs["metric"] == configs["metric"].iloc[-1]]
    assert set(first["metric"]) == {"val/accuracy"}
    if "standing" in first:
        leading = first["config"][first["standing"].isin(["recommended", "on the front"])]
        assert set(map(str, leading)) == best
    elif best:
        assert {str(first.set_index("config")["estimate"].idxmax())} == best
    assert "hit a wall" in (folder / "report.html").read_text()

    tags = mlflow_client().get_experiment_by_name("s").tags
    view = json.loads(tags["mlflow.sharedViewState.seeds"])
    assert next(c for c in view["selectedColumns"] if "metrics" in c) == "metrics.`val/accuracy`"
    mark = "front" if kind == "front" else "best"
    tagged = (run.data.tags for run in mlflow_runs(kind="config"))
    assert {own["config"] for own in tagged if own[mark] == "true"} == best
