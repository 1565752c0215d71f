from pathlib import Path

from gensweep.search.strategy import strategy
from gensweep.search.strategy.policy import Policy
from support import run_here, stored_runs, toy, trained

SCORE = {"objective": {"score": "max"}}


def test_early_stopping_labels_and_never_ranks_and_can_be_undone():
    keys = {"task": toy("ramp"), "space": {"slope": [2, 3, 1, 4]}, **SCORE}
    result, _ = run_here(**keys, early_stopping={"min_steps": 20, "min_configs": 2})
    assert result.configs["status"].tolist() == ["finished", "finished", "stopped", "finished"]
    assert result.curve(3, 0)["step"].tolist() == [10, 20]
    assert result.configs["score"].isna().tolist() == [False, False, True, False]
    assert trained(run_here(**keys)[1], "slope") == [(1, 0)]


def test_a_policy_can_pause_a_run_and_let_it_go_on(monkeypatch):
    class TwoLegs(Policy):
        def __init__(self, ledger):
            self.ledger = ledger

        def pause_step(self, run):
            return None if Path("promoted").exists() else 10

        def follow_up(self):
            return [(run.key, run.seed) for run in self.ledger.all_runs()]

    usual = strategy.policies_for
    monkeypatch.setattr(strategy, "policies_for", lambda p, led: [*usual(p, led), TwoLegs(led)])
    run_here(task=toy("Walk"))
    (paused,) = stored_runs()
    assert (paused.status, paused.step, paused.until_step) == ("paused", 10, 10)
    assert run_here(task=toy("Walk"))[1] == []
    Path("promoted").touch()
    assert run_here(task=toy("Walk"))[0].runs["status"].tolist() == ["finished"]
    assert len(Path("starts.log").read_text().splitlines()) == 40  # no step was taken twice
