"""Which runs one sweep may take from another."""

from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import torch

from gensweep.search import InputError
from support import TOYS, gensweep, rows, run_here, run_traced, stored_runs, toy, write_sweep


@pytest.mark.slow
def test_reuse_follows_code_and_data_content():
    Path("mine.py").write_text(TOYS.read_text())
    Path("a.txt").write_text("one")
    Path("b.txt").write_text("one")
    keys = {"task": "mine.py:Walk", "fixed": {"data_file": "a.txt"}}
    made = run_traced(**keys)[0]
    copy, orders = run_traced(task="mine.py:Walk", name="copy", fixed={"data_file": "b.txt"})
    assert (orders, copy.runs["reused_from"].tolist()) == ([], ["s"])
    assert copy.curve(1, 0).equals(made.curve(1, 0))
    assert len(run_traced(**keys, name="afresh", reuse=False)[1]) == 1
    Path("a.txt").write_text("two")
    with pytest.raises(InputError, match="data files changed"):
        run_traced(**keys)
    assert len(run_traced(**keys, name="new data")[1]) == 1
    Path("mine.py").write_text(
        TOYS.read_text().replace("self.position + move", "self.position - move")
    )
    with pytest.raises(InputError, match="its code was edited"):
        run_traced(**keys, name="new data")
    assert run_traced(**keys, name="new code")[0].best["ood/accuracy"] < 0


class Trainer:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, params, seed):
        return {"y": self.factor}

    def fit(self, params, seed):
        return {"y": self.factor}


def over_a_frame(factor):
    frame = pd.DataFrame({"value": [factor], "word": ["a"]})
    return lambda params, seed: {"y": frame["value"].sum()}


def over_a_model(factor):
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.constant_(model.weight, factor)
    return lambda params, seed: {"y": model.weight.item()}


def over_a_set(factor):
    words = set("abc"[:factor])
    return lambda params, seed: {"y": len(words)}


def with_a_keyword(factor):
    return partial(lambda params, seed, holder: {"y": holder.y}, holder=SimpleNamespace(y=factor))


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [Trainer, lambda n: Trainer(n).fit, over_a_frame, over_a_model, over_a_set, with_a_keyword],
)
def test_an_object_is_known_by_all_that_it_holds(make):
    run_traced(name="one", task=make(1))
    assert run_here(name="two", task=make(2))[0].configs["y"].tolist() == [2]
    assert run_traced(name="again", task=make(1))[1] == []
    with pytest.raises(InputError, match="a value that it refers to has changed"):
        run_traced(name="one", task=make(2))


def test_a_reuse_says_which_sweep_and_when():
    run_traced(name="first", task=toy("bowl"), space={"x": [0, 1]})
    said = gensweep("run", write_sweep(task=toy("bowl"), space={"x": [0, 1]}), "--inline").stderr
    day = stored_runs("first")[0].day
    assert f"Reused 2 run(s) that the sweep 'first' made on {day}." in said
    assert {(r["reused_from"], r["reused_date"]) for r in rows("s", "--runs")} == {("first", day)}
