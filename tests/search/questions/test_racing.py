import random

import pytest

from gensweep.search import InputError
from support import gensweep, note, plan_of, run_here, toy

SCORE = {"objective": {"score": "max"}}


def hill(params, seed):
    noise = random.Random(f"{params} {seed}").gauss(0, 0.05)
    lucky = 0.6 if (params["x"], seed) == (9, 0) else 0
    return {"score": 1 - ((params["x"] - 4) / 8) ** 2 + noise + lucky}


def test_seeds_go_to_the_contenders_and_one_lucky_seed_does_not_win():
    keys = {"task": hill, "space": {"x": list(range(12))}, "sampler": "grid", "racing": True}
    assert run_here(**keys, **SCORE, budget={"runs": 12})[0].configs["score"].idxmax() == 9
    result, orders = run_here(**keys, **SCORE, budget={"runs": 40}, seeds=8)
    seeds = result.configs.set_index("x")["n"]
    assert (len(orders), seeds.sum()) == (28, 40)
    assert result.best["x"] in (3, 4, 5)
    assert seeds[11] == 1 < seeds[result.best["x"]] <= seeds.max() <= 8
    assert f"best: x={result.best['x']}:" in gensweep("status", "s").stdout
    assert f"config {result.best['config']} (x = {result.best['x']})" in result.report().read_text()


@pytest.mark.slow
@pytest.mark.parametrize("sampler", [None, "tpe"])
def test_a_sampler_hears_of_every_run_across_starts(sampler):
    keys = {"task": hill, "space": {"x": list(range(-40, 9))}, "racing": True, "sampler": sampler}
    first = run_here(**keys, **SCORE, budget={"runs": 14})[1]
    result, second = run_here(**keys, **SCORE, budget={"runs": 32})
    runs = [(order.params["x"], order.seed) for order in first + second]
    assert len(runs) == len(set(runs)) == 32
    assert abs(result.best["x"] - 4) <= 2
    assert result.best["n"] > 1


def test_a_config_with_a_failed_seed_gets_no_more_and_is_not_recommended():
    keys = {"task": toy("moody"), "space": {"mood": ["fine", "raises"]}, "seeds": 4, **SCORE}
    result, _ = run_here(**keys, racing=True, sampler="grid")
    assert result.runs.groupby("mood").size().to_dict() == {"fine": 4, "raises": 2}
    assert result.best["mood"] == "fine"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"seeds": 1}, "needs at least 2"),
        ({"budget": None}, "needs `configs` or a `budget`"),
        ({"objective": {"x": "min"}}, "racing: it needs one objective"),
        ({"objective": {"a": "min", "b": "max"}}, "racing: it needs one objective"),
        ({"early_stopping": True}, "cannot go with `racing`"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(keys, message):
    race = {"task": hill, "space": {"x": [1, 2]}, "racing": True, "budget": {"runs": 9}, **SCORE}
    with pytest.raises(InputError, match=message):
        plan_of(**{**race, **keys})


def fragile(params, seed):
    with note("ticks").open("a") as file:
        file.write("x")
    if note("ticks").stat().st_size in (15, 21):
        raise KeyboardInterrupt
    return hill(params, seed)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["gp", "tpe", "random"])
def test_an_inline_race_makes_the_same_runs_after_kills(sampler):
    keys = {"task": fragile, "space": {"x": {"min": 0.0, "max": 9.0}}, "sampler": sampler, **SCORE}
    keys |= {"racing": True, "budget": {"runs": 12}, "reuse": False}
    whole = run_here(**keys, name="whole")[0]
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            run_here(**keys)
    resumed, columns = run_here(**keys)[0], ["x", "seed", "score"]
    assert resumed.runs[columns].equals(whole.runs[columns])
    assert resumed.best["x"] == whole.best["x"]
