"""`derive`, on curves that are written out."""

from pathlib import Path

import pytest

from gensweep.search import InputError
from support import gensweep, mlflow_runs, plan_of, run_here, run_traced, write_sweep

TASK = """
def f(params, seed):
    late = {"steady": [3, 3, 4], "seldom": [1, 9, 9]}[params["arm"]][seed]
    for step, loss in enumerate([5, 2, 3, 4], 1):
        yield {"step": 10 * step, "val/accuracy": 0.95 - step / 100 if step >= late else 0.1,
               "val/loss": loss, "test/accuracy": step / 10}
"""
DERIVE = {
    "best": {"max": "val/accuracy"},
    "least": {"min": "val/loss"},
    "grok_step": {"first": "val/accuracy >= 0.9"},
    "chosen": {"value": "test/accuracy", "at": {"min": "val/loss"}},
    "late_loss": {"mean": "val/loss", "last": 2},
}
KEYS = {"task": "curves.py:f", "space": {"arm": ["steady", "seldom"]}, "seeds": 3}


@pytest.fixture(autouse=True)
def task(own_folder):
    Path("curves.py").write_text(TASK)


def test_adding_changing_or_removing_them_trains_nothing():
    run_traced(**KEYS)
    result, orders = run_traced(**KEYS, derive=DERIVE)
    assert result.runs.loc[0, list(DERIVE)].tolist() == pytest.approx([0.92, 2, 30, 0.2, 3.5])
    assert result.runs["grok_step_censored_at"].fillna(0).tolist() == [0, 0, 0, 0, 40, 40]
    changed, more = run_traced(**KEYS, derive={"best": {"max": "val/loss"}})
    assert (changed.runs["best"][0], orders, more) == (5, [], [])
    assert "least" not in changed.runs
    borrower, none = run_traced(**KEYS, name="other", derive={"least": {"min": "test/accuracy"}})
    assert (borrower.runs["least"][0], "best" in borrower.runs, none) == (0.1, False, [])


@pytest.mark.pictures
def test_a_run_that_never_crosses_is_censored_and_flatters_nothing():
    sweep = write_sweep(**KEYS, derive=DERIVE, objective={"grok_step": "min"})
    assert "grok_step is the first step with" in gensweep("run", sweep, "--dry-run").stdout
    assert "1 of 3 reached it" in gensweep("run", sweep, "--inline").stdout
    result, _ = run_here(**KEYS, derive=DERIVE, objective={"grok_step": "min"})
    assert result.best["arm"] == "steady"
    assert result.configs["grok_step_reached"].tolist() == [3, 1]
    assert result.configs["grok_step_median"].fillna(0).tolist() == [30, 0]
    page = result.report()
    assert "1 of 3 reached it" in page.read_text()
    assert (page.parent / "figures/s-emergence-grok_step.png").exists()
    assert (page.parent / "figures/s-curves.png").exists()
    constrained, _ = run_here(**KEYS, derive=DERIVE, constraints=["grok_step <= 35"])
    assert constrained.configs["feasible"].tolist() == [True, False]


@pytest.mark.slow
@pytest.mark.mlflow
@pytest.mark.usefixtures("mlflow_ready")
def test_mlflow_follows_a_changed_derivation():
    for how, value in (("max", 5), ("min", 2)):
        run_here(**KEYS, derive={"extreme": {how: "val/loss"}})
        for kind in ("run", "config"):
            assert {run.data.metrics["extreme"] for run in mlflow_runs(kind=kind)} == {value}


def test_a_curve_that_no_run_has_is_refused_by_name():
    typo = {"best": {"max": "val/acuracy"}}
    _, orders = run_here(**KEYS, derive=typo)
    assert len(orders) == 1
    assert "no run has a curve of val/acuracy" in gensweep("status", "s").stdout
    with pytest.raises(InputError, match=r"derive.best: .* nearest names are val/accuracy"):
        run_here(**KEYS, derive=typo)
    with pytest.raises(InputError, match="have a metric of that name"):
        run_here(**KEYS, derive={"val/loss": {"min": "val/accuracy"}})
    assert len(run_here(**KEYS, derive=DERIVE)[1]) == 5


@pytest.mark.parametrize(
    ("derive", "more", "message"),
    [
        ({"x": {"max": "ood/acuracy"}}, {}, "derive.x: seq2seq has no 'ood/acuracy'"),
        ({"x": {"max": "lr"}}, {}, "lr has no curve"),
        ({"lr": {"max": "ood/accuracy"}}, {}, "Rename it"),
        ({"x": {"value": "ood/accuracy"}}, {}, "`value` with `at`"),
        ({"x": {"first": "ood/accuracy"}}, {}, "in the form"),
        ({"x": {"max": "test/accuracy"}}, {"objective": {"x": "max"}}, "cannot steer a search"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(derive, more, message):
    with pytest.raises(InputError, match=message):
        plan_of(task="seq2seq", derive=derive, **more)


def test_a_measurement_gets_the_curve_and_results_say_which_runs_lack_it():
    result, _ = run_here(**KEYS | {"seeds": 2})

    def area(folder, curve):
        return {"area": float(curve["val/loss"].sum()), "is_a_path": isinstance(folder, Path)}

    assert result.measure(area, inline=True) is result
    assert result.runs[["area", "is_a_path"]].values.tolist() == [[14, 1]] * 4
    run_here(**KEYS)
    assert "2 of 6 finished runs lack the measurement area" in gensweep("results", "s").stdout
