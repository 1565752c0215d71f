"""Parameters that vary together are one axis."""

import re
from pathlib import Path

import pytest

from gensweep.search import InputError, load_results
from gensweep.search.definition.settings import Resources
from gensweep.search.execution import placement
from gensweep.search.execution.executor import Capacity, NodeKind
from support import gensweep, plan_of, run_here

SIZES = {"small": {"width": 64, "lr": 0.01}, "large": {"width": 256, "lr": 0.003}}


def task(params, seed):
    assert params.keys() == {"width", "lr"}
    return {"score": params["width"] + seed}


def effects():
    folder = Path(load_results("s").report()).parent
    return sorted({re.search(r"effect-[a-z]+", p.name)[0] for p in folder.rglob("*effect-*.pdf")})


def test_named_settings_are_one_axis_and_the_task_gets_their_parameters():
    claim = {"difference": "score", "of": {"size": "large"}, "minus": {"size": "small"}, "above": 0}
    keys = {"task": task, "seeds": 2, "claims": [claim]}
    result, _ = run_here(**keys, space={"size": {"settings": SIZES}})
    assert result.configs[["size", "width"]].values.tolist() == [["small", 64], ["large", 256]]
    assert "config  size   score" in gensweep("results", "s").stdout
    assert effects() == ["effect-size"]
    more = {**SIZES, "tiny": {"width": 8, "lr": 0.1}}
    assert len(run_here(**keys, space={"size": {"settings": more}})[1]) == 2


@pytest.mark.parametrize(("is_tied", "drawn"), [(True, ["size"]), (False, ["lr", "width"])])
def test_what_a_python_space_ties_together_is_one_effect(is_tied, drawn):
    def space(trial):
        size = trial.suggest_categorical("size", ["small", "large"])
        return SIZES[size] | ({} if is_tied else {"lr": trial.suggest_categorical("lr", [1, 2])})

    run_here(task=task, space=space)
    assert effects() == [f"effect-{name}" for name in drawn]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"space": {"size": {"settings": [1]}}}, "Give each name its parameters"),
        ({"space": {"size": {"settings": SIZES}, "lr": [1]}}, "lr is also set elsewhere"),
        ({"space": {"size": {"settings": SIZES}}, "baseline": {"size": "smal"}}, "mean 'small'"),
        ({"task": "seq2seq", "space": {"a": {"settings": {"b": {"lr": "x"}}}}}, "space.a: b.lr:"),
        ({"resources": {"gpu": 2}}, "only a `command`"),
        ({"resources": {"gpu": 1.5}}, "whole number of cards"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(InputError, match=message):
        plan_of(**{"task": task, **keys})


def test_a_run_of_several_cards_stays_on_one_node():
    capacity = Capacity((NodeKind(16, 3, alive=2, most=2),))
    assert placement.slots(placement.choose(Resources(gpu=2), None, capacity), capacity) == 2
    with pytest.raises(InputError, match="no node can ever have"):
        placement.choose(Resources(gpu=4), None, capacity)
