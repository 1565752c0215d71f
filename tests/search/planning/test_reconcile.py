"""Running a stored sweep again, with another spec."""

import shlex
from pathlib import Path

import pytest
from pydantic import create_model

from gensweep.search import InputError, load_results
from gensweep.search.planning.files import sweep_files
from gensweep.trainables.seq2seq.config import Seq2SeqConfig
from gensweep.trainables.seq2seq.outline import Seq2SeqOutline
from support import gensweep, run_here, toy, trained


def test_extending_runs_only_what_is_new():
    keys = {"task": toy("Walk"), "space": {"width": [2, 4]}}
    run_here(**keys)
    assert run_here(**keys)[1] == []
    assert trained(run_here(**keys, seeds=2)[1], "width") == [(2, 1), (4, 1)]
    assert trained(run_here(task=toy("Walk"), space={"width": [2, 6, 4]}, seeds=2)[1], "width") == [
        (6, 0),
        (6, 1),
    ]
    result, orders = run_here(task=toy("Walk"), space={"width": [4], "steps": [40, 20]}, seeds=2)
    assert trained(orders, "steps") == [(20, 0), (20, 1)]
    assert result.configs["status"].tolist() == ["dropped", "finished", "dropped", "finished"]


def test_a_change_that_mixes_results_is_refused_and_restart_keeps_them():
    keys = {"task": toy("Walk"), "space": {"width": [2, 4]}}
    run_here(**keys)
    with pytest.raises(InputError, match=r"Walk\.steps: 40 -> 30"):
        run_here(**keys, fixed={"steps": 30})
    assert len(run_here(**keys, fixed={"steps": 30}, restart=True)[1]) == 2
    assert load_results("s.1").configs["steps"].tolist() == [40, 40]
    assert load_results("s").configs["steps"].tolist() == [30, 30]


def test_a_sweep_with_nothing_finished_takes_a_mended_task():
    Path("mine.py").write_text("def f(params, seed): return {'y': 1 / 0}")
    assert run_here(task="mine.py:f")[0].configs["status"].tolist() == ["failed"]
    Path("mine.py").write_text("def f(params, seed): return {'y': 1}")
    assert run_here(task="mine.py:f")[0].configs["status"].tolist() == ["finished"]


def test_a_changed_default_relabels_no_run_and_the_refusal_says_how_to_go_on(monkeypatch):
    """As an upgrade would change it, with no new version."""
    keys = {"task": "seq2seq", "preset": "tiny", "fixed": {"steps": 2, "primitives": 3}}
    run_here(**keys)
    run_here(**keys, name="both", space={"dropout": [0.1, 0.3]})
    changed = create_model("Changed", __base__=Seq2SeqConfig, dropout=(float, 0.3))
    monkeypatch.setattr(Seq2SeqOutline, "config_class", changed)
    with pytest.raises(InputError, match=r"(?s)dropout: 0\.1 -> 0\.3.*--set fixed\.dropout=0\.1\n"):
        run_here(**keys, seeds=2)
    assert load_results("s").configs["dropout"].tolist() == [0.1]
    both, orders = run_here(**keys, name="both", space={"dropout": [0.1, 0.3]})
    assert (both.configs["dropout"].tolist(), orders) == ([0.1, 0.3], [])
    borrowed = run_here(**keys, name="new")[0].configs
    assert (
        borrowed["train/loss"][0] == both.configs["train/loss"][1] != both.configs["train/loss"][0]
    )
    assert run_here(**{**keys, "fixed": {**keys["fixed"], "dropout": 0.1}})[1] == []


def test_a_task_that_gains_a_parameter_keeps_its_runs(monkeypatch):
    keys = {"task": "seq2seq", "preset": "tiny", "fixed": {"steps": 2, "primitives": 3}}
    run_here(**keys)
    wider = create_model("Wider", __base__=Seq2SeqConfig, depth=(int, 1))
    monkeypatch.setattr(Seq2SeqOutline, "config_class", wider)
    result, orders = run_here(**keys)
    assert (result.configs["depth"].tolist(), orders) == ([1], [])


def test_a_bundled_sweep_whose_recipe_changed_goes_on_with_the_printed_settings(monkeypatch):
    monkeypatch.setattr(sweep_files, "_BUNDLED", Path("bundled").resolve())
    Path("bundled").mkdir()
    recipe = "{task: seq2seq, preset: tiny, fixed: {steps: %d}, space: {primitives: [3]}}"
    Path("bundled/s.yaml").write_text(recipe % 2)
    gensweep("run", "s", "--inline")
    Path("bundled/s.yaml").write_text(recipe % 3)
    settings = gensweep("run", "s", code=2).stderr.partition("values, add ")[2].split("\n")[0]
    gensweep("run", "s", "--inline", "--set", "seeds=2", *shlex.split(settings))
    assert load_results("s").runs["steps"].tolist() == [2, 2]
