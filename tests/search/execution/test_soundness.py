"""Sweeps whose numbers could be wrong stop, and the line that they name gives the right ones."""

import random
from pathlib import Path

import numpy as np
import pytest

from gensweep.search import load_results
from gensweep.search.execution.copies import evidence_of_a_copy
from gensweep.search.questions.registry import read_history
from gensweep.search.results.answers import findings
from support import gensweep, rows, run_here, stored_runs, write_sweep

IGNORES_ITS_SEED = """import json, random, sys
random.seed(sys.argv[2])
jitter = random.SystemRandom().uniform(-1e-7, 1e-7)
print(json.dumps({"loss": random.gauss(1, 0.2) + jitter, "train_runtime": jitter}))
"""


def run(text, code=0, command="python train.py", **keys):
    Path("train.py").write_text(text)
    done = gensweep("run", write_sweep(command=command, **keys), "--inline", code=code)
    return done.stdout + done.stderr


def test_copies_of_one_run_stop_the_sweep_and_never_make_an_interval():
    keys = {"command": "python train.py {seed} {width}", "space": {"width": [1, 3]}, "seeds": 4}
    keys["claims"] = [{"difference": "loss", "of": {"width": 3}, "minus": {"width": 1}, "above": 0}]
    assert "seeds 0 and 1 of width=1 gave the same curves" in run(IGNORES_ITS_SEED, 1, **keys)
    assert len(stored_runs()) == 3
    assert "unchecked: [seed]" in run(IGNORES_ITS_SEED, 1, **keys)
    assert len(stored_runs()) == 3
    run(IGNORES_ITS_SEED, **keys | {"seeds": 1})
    assert "6 of 8 runs repeat" in run(IGNORES_ITS_SEED, unchecked=["seed"], **keys)
    assert [(row["n"], row["loss_low"]) for row in rows("s")] == [(1, None), (1, None)]
    assert [row["verdict"] for row in rows("s", "--claims")] == ["inconclusive"]


@pytest.mark.parametrize(
    "keys",
    [
        {"racing": True, "objective": {"loss": "min"}, "seeds": 3, "budget": {"runs": 9}},
        {"seeds": {"until": "settled", "max": 5}, "claims": [{"mean": "loss", "above": 0}]},
        {"threshold": {"parameter": "x", "success": "loss <= 0.5"}, "seeds": 3, "sampler": "grid"},
    ],
)
def test_every_question_ends_and_counts_copies_once(keys):
    def train(params, seed):
        return {"loss": random.Random(params["x"]).random()}

    result, _ = run_here(task=train, space={"x": [1, 2, 3]}, unchecked="seed", **keys)
    assert len(result.runs) > 3
    assert {row["n"] for row in rows("s")} == {1}
    if "threshold" in keys:
        assert rows("s", "--thresholds")[0]["runs"] == 3
    gensweep("report", "s")


def test_copies_that_were_reused_stop_the_sweep_too():
    keys = {"command": "python train.py {seed} 1"}
    run(IGNORES_ITS_SEED, seeds=2, unchecked="seed", **keys)
    assert "gave the same curves" in run(IGNORES_ITS_SEED, 1, name="other", seeds=2, **keys)


def test_fresh_seeds_that_are_copies_confirm_nothing():
    run(IGNORES_ITS_SEED, command="python train.py {seed} 1", objective={"loss": "min"})
    said = gensweep("confirm", "s", "--seeds", 3, "--inline", "--format", "json").stdout
    assert '"low": null' in said
    assert "copies of one run count once" in said


def test_a_seed_that_the_command_never_passes():
    text = """import argparse, random
p = argparse.ArgumentParser(); p.add_argument("--seed", type=int, default=42); p.parse_args()
print({"loss": random.SystemRandom().random()})"""
    assert "Add `--seed {seed}` to the command" in run(text, 1, seeds=3)
    assert len(stored_runs()) == 1
    run(text, command="python train.py --seed {seed}", seeds=3, name="passed")


def test_two_configs_of_a_program_whose_parser_is_unseen():
    text = "import random, sys; random.seed(sys.argv[1]); print({'loss': random.random()})"
    keys = {"space": {"a": [1], "widht": [1, 2, 3]}}
    assert "never have got widht. gensweep cannot see" in run(text, 1, **keys)
    assert len(stored_runs()) == 2
    run(text, unchecked=["widht"], **keys)
    assert len(stored_runs()) == 3


def test_a_parameter_that_a_parser_took_may_have_no_effect():
    text = """import argparse
p = argparse.ArgumentParser(); p.add_argument("--workers"); p.parse_args()
print({"loss": 0.7234598123476})"""
    run(text, space={"workers": [1, 2]})


@pytest.mark.parametrize("kind", [float, np.float32, lambda share: round(share, 4)])
def test_equal_accuracies_are_no_sign_of_a_copy(kind):
    rng = random.Random(0)
    for _ in range(2000):
        size = rng.choice([3, 100, 512, 3920, 7706, 10_000, 50_000])
        curves = {"accuracy": [(1, float(kind(rng.randint(0, size) / size)))]}
        assert evidence_of_a_copy(curves, curves) < 4


def test_equal_losses_and_long_curves_are():
    rng = random.Random(0)
    for kind in (float, np.float32, lambda loss: round(loss, 7)):
        singles = [{"loss": [(1, float(kind(rng.gauss(1, 0.2))))]} for _ in range(200)]
        assert sum(evidence_of_a_copy(curves, curves) >= 4 for curves in singles) >= 190
    curve = [(step, rng.randint(0, 1000) / 1000) for step in range(10)]
    assert evidence_of_a_copy({"accuracy": curve}, {"accuracy": curve}) > 4
    assert evidence_of_a_copy({"accuracy": curve}, {"accuracy": [(0, 0.5), *curve[1:]]}) == 0


def test_a_percentage_that_is_held_against_a_share():
    text = "import sys; print({'step': 1, 'acc': 20.4 + int(sys.argv[1])})"
    keys = {"command": "python train.py {seed}", "seeds": 3}
    assert "Write 90 there" in run(text, 1, constraints=["acc >= 0.9"], **keys)
    assert len(stored_runs()) == 1
    run(text, constraints=["acc >= 90"], **keys)
    keys["claims"] = [{"mean": "acc", "above": 0.9}]
    run(text, 1, **keys)
    assert [row["verdict"] for row in rows("s", "--claims")] == ["not tested"]
    run(text, metric_ranges={"acc": [0, 100]}, **keys)
    assert [row["verdict"] for row in rows("s", "--claims")] == ["supported"]


def test_a_doubt_stops_a_sweep_that_comes_to_need_its_metric_and_else_is_shown_everywhere():
    text = """print('{"loss": 1}'); open("m.csv", "w").write("loss\\n2")"""
    doubt = "m.csv gives loss as 2.0, and printed JSON as 1.0"
    assert doubt in run(text, metrics_file="m.csv")
    assert doubt in gensweep("results", "s").stdout
    assert doubt in gensweep("results", "s", "--format", "csv").stderr
    assert doubt in Path(gensweep("report", "s").stdout.strip()).read_text()
    assert any(doubt in line for line in findings(read_history("s", None)))  # the live page's
    keys = {"metrics_file": "m.csv", "objective": {"loss": "min"}}
    assert "The sweep stopped, since its numbers could be wrong" in run(text, 1, **keys)
    keys["fixed"] = {"x": 1}
    assert doubt in run(text, 1, name="new", **keys)
    run(text, name="new", reports={"source": "printed JSON"}, **keys)
    assert load_results("new").runs["loss"].tolist() == [1]


def test_a_claim_reads_the_metric_that_the_table_shows():
    def train(params, seed):
        return {"sparsity": params["sparsity"] / 2 + seed / 1000, "error": 0.3 + seed / 1000}

    claims = [{"mean": "sparsity", "above": 0.5}, {"mean": "error", "below": 0.5}]
    claims.append({"trend": "sparsity", "along": "sparsity", "above": 0})
    run_here(task=train, space={"sparsity": [0.8, 0.85, 0.9]}, seeds=3, claims=claims)
    estimates = [row["estimate"] for row in rows("s", "--claims")]
    assert estimates == pytest.approx([0.426, 0.301, 0.05])


@pytest.mark.parametrize("place", ["step", "iter", "global_step"])
def test_derive_sees_every_report(place):
    def train(params, seed):
        for step, accuracy, loss in [(100, 0.1, 9), (300, 0.9, 1), (300, 0.3, 7), (400, 0.5, 5)]:
            yield {place: step, "accuracy": np.float32(accuracy), "loss": loss}

    derive = {"best": {"max": "accuracy"}, "late": {"mean": "accuracy", "last": 3}}
    derive |= {"chosen": {"value": "accuracy", "at": {"min": "loss"}}}
    derive |= {"grok": {"first": "accuracy >= 0.9"}}
    runs = run_here(task=train, derive=derive)[0].runs
    assert runs[[*derive]].values[0].tolist() == pytest.approx([0.9, 1.7 / 3, 0.9, 300])
