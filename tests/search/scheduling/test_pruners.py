import random
from collections import Counter
from pathlib import Path

import pytest

from gensweep.search.scheduling import scheduler
from gensweep.search.scheduling.pruner import Pruner
from support import note, run_here, stored_runs, toy, trained

SCORE = {"objective": {"score": "max"}}


def test_early_stopping_labels_and_never_ranks_and_can_be_undone():
    keys = {"task": toy("ramp"), "space": {"slope": [2, 3, 1, 4]}, **SCORE}
    result, _ = run_here(**keys, early_stopping={"min_steps": 20, "min_configs": 2})
    assert result.configs["status"].tolist() == ["finished", "finished", "stopped", "finished"]
    assert result.curve(3, 0)["step"].tolist() == [10, 20]
    assert result.configs["score"].isna().tolist() == [False, False, True, False]
    assert trained(run_here(**keys)[1], "slope") == [(1, 0)]


def test_a_pruner_can_pause_a_run_and_let_it_go_on(monkeypatch):
    class TwoLegs(Pruner):
        def __init__(self, history, settings):
            self.history = history

        def pause_step(self, run):
            return None if Path("promoted").exists() else 10

        def promotions(self):
            return [(run.key, run.seed) for run in self.history.all_runs()]

    monkeypatch.setitem(scheduler.PRUNERS, "median", TwoLegs)
    run_here(task=toy("Walk"), early_stopping=True)
    (paused,) = stored_runs()
    assert (paused.status, paused.step, paused.until_step) == ("paused", 12, 10)
    assert run_here(task=toy("Walk"), early_stopping=True)[1] == []
    Path("promoted").touch()
    assert run_here(task=toy("Walk"), early_stopping=True)[0].runs["status"].tolist() == [
        "finished"
    ]
    assert len(note("starts.log").read_text().splitlines()) == 40  # no step was taken twice


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [1, 3])
def test_the_median_rule_stops_a_bad_config_and_none_that_differs_by_noise(seeds):
    def task(params, seed):
        rng = random.Random(f"{params} {seed}")
        own = rng.gauss(0, 0.05) if seeds > 1 else 0
        for step in range(10):
            yield {"score": step / 10 + own + rng.gauss(0, 0.05) - (params["x"] == 24)}

    keys = {"space": {"x": list(range(25))}, "seeds": seeds, "early_stopping": True, **SCORE}
    statuses = run_here(task=task, **keys)[0].configs["status"]
    assert statuses[24] == "stopped"
    assert (statuses[:24] == "stopped").sum() <= 1


HALVING = {"task": toy("Walk"), "early_stopping": {"method": "halving"}, "fixed": {"steps": 90}}


@pytest.mark.slow
def test_halving_resumes_the_best_from_their_checkpoints_and_can_be_undone():
    keys = {**HALVING, "space": {"width": list(range(2, 38, 2))}, "seeds": 2}
    result, _ = run_here(**keys)
    steps = Counter(note("starts.log").read_text().splitlines())
    assert set(steps.values()) == {1}
    assert steps.total() < 18 * 2 * 90 / 2.5
    assert {9, 27, 90} <= {run.step for run in stored_runs()} <= {9, 27, 81, 90}
    assert set(result.configs["status"]) == {"finished", "paused"}
    assert result.configs.query("status == 'paused'")["ood/accuracy"].isna().all()
    at_first_rung = {
        number: sum(result.curve(number, seed)["ood/accuracy"][0] for seed in (0, 1))
        for number in result.configs["config"]
    }
    leader = max(at_first_rung, key=at_first_rung.get)
    assert len(result.curve(leader, 0)) > 1
    assert "stopped early" in result.report().read_text()
    assert run_here(**keys)[1] == []

    whole = run_here(**{**keys, "early_stopping": None})[0].configs
    assert set(whole["status"]) == {"finished"}
    assert len(note("starts.log").read_text().splitlines()) == 18 * 2 * 90
    kept = result.configs.query("status == 'finished'")
    assert kept["ood/accuracy"].equals(whole["ood/accuracy"][kept.index])


def test_halving_takes_a_search_and_a_function_to_a_finished_best():
    keys = {"task": toy("ramp"), "space": {"slope": {"min": 0.0, "max": 1.0}}, **SCORE}
    keys["early_stopping"] = {"method": "halving", "min_steps": 10, "factor": 2}
    for configs in (2, 12):
        result, _ = run_here(**keys, configs=configs)
        assert result.best["slope"] == result.configs["slope"].max()
    assert (result.configs["status"] == "paused").sum() >= 6
