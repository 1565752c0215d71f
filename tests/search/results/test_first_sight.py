"""What the report and the tables say first, and the figures and the study in Python."""

import json
import math
import random
import re
from pathlib import Path

import matplotlib
import optuna
import pytest
from matplotlib.figure import Figure

from gensweep.analysis.censoring import Crossings
from gensweep.analysis.report.canvas import render
from gensweep.search import InputError, load_results
from gensweep.search.questions.registry import read_history
from gensweep.search.tracking.views import experiment_tags
from support import gensweep, rows, run_here

RATES = {"space": {"lr": [1e-4, 1e-3, 1e-2]}, "seeds": 3}


def rate(params, seed):
    noise = random.Random(f"{params}{seed}").gauss(0, 0.01)
    accuracy = 0.9 - params.get("bend", 0.35) * (math.log10(params["lr"]) + 3) ** 2 + noise
    for step in (1, 2):
        yield {"train/loss": 1 / step + noise, "val/accuracy": accuracy - params.get("harm", 0)}


def headline(page):
    return re.sub("<.*?>", "", re.search(r'class="finding">(.*?)</p>', page.read_text())[1])


def test_a_peak_is_the_headline_and_noise_makes_none():
    said = headline(run_here(task=rate, **RATES)[0].report())
    assert re.match(r"The lr matters, and 0.001 is best.* by 0.3\d\d \(95% interval 0\.[23]", said)
    flat = run_here(name="flat", task=rate, fixed={"bend": 0}, **RATES)[0]
    assert "matters" not in headline(flat.report())


def test_two_sweeps_are_compared_on_the_held_out_metric_and_by_how_much():
    for name, harm in (("plain", 0.2), ("aug", 0)):
        run_here(name=name, task=rate, fixed={"harm": harm}, **RATES)
    said = headline(Path(gensweep("report", "plain", "aug").stdout.strip()))
    assert re.search(r"mean val accuracy goes from .* a difference of 0\.(19|20)", said)
    assert "both" in load_results("aug").figures(against="plain")


def test_equal_seeds_get_no_interval_but_their_verdict_is_cautious():
    def task(params, seed):
        return {"accuracy": 1.0, "time/epoch": [0.1, 0.1, 9][seed]}

    keys = {"task": task, "seeds": 3, "claims": [{"mean": "accuracy", "above": 0.5}]}
    result, _ = run_here(**keys)
    run_here(name="t", **keys)
    (row,) = rows("s")
    assert (row["accuracy_low"], row["time/epoch_low"]) == (None, 0)
    assert (
        result.claims["low"][0] == row["accuracy_cautious_low"] == pytest.approx(0.025 ** (1 / 3))
    )
    assert "1.000 (all 3 equal)" in gensweep("results", "s").stdout
    assert "0.000 (all 3 equal)" in gensweep("compare", "s", "t").stdout
    assert "1.000 (all 3 equal)" in result.report().read_text()
    assert not any(
        len(bar) for lines in result.figure().axes[0].collections for bar in lines.get_segments()
    )


def test_the_median_step_has_the_sign_tests_interval():
    assert Crossings(list(range(1, 11)), []).median_estimate[:3] == (5.5, 2, 9)
    assert math.isnan(Crossings(list(range(1, 8)), [20] * 3).median_estimate.high)
    assert math.isnan(Crossings([1, 2, 3], []).median_estimate.low)


def test_a_correlation_with_something_held_fixed_links_to_what_is_left():
    def task(params, seed):
        return {"y": 10 * params["a"] - params["b"], "z": 10 * params["a"] + params["b"]}

    claim = {"correlation": "y", "against": "z", "holding": "a", "below": 0}
    result, _ = run_here(task=task, space={"a": [1, 2, 3], "b": [0, 1]}, claims=[claim])
    x, y = result.figure("y-against-z-holding-a").axes[0].lines[-1].get_data()
    assert (*x, *y) == pytest.approx([-0.5, 0.5] * 3 + [0.5, -0.5] * 3)


def test_every_figure_draws_on_a_callers_axes_in_the_callers_style():
    result, _ = run_here(task=rate, **RATES)
    style = {"font.size": 17, "axes.prop_cycle": matplotlib.rcsetup.cycler(color=["#123456"])}
    with matplotlib.rc_context(style):
        for name in result.figures():
            axes = Figure().add_subplot()
            assert result.figure(name, ax=axes) is axes.figure
            assert (axes.has_data(), axes.xaxis.label.get_size()) == (True, 17)
        assert matplotlib.colors.to_hex(result.figure().axes[0].lines[-1].get_color()) == "#123456"
    with pytest.raises(InputError, match="no figure 'nope'"):
        result.figure("nope")


def test_tick_labels_that_would_touch_are_turned():
    for width, rotation in ((1.5, 45), (9, 0)):
        axes = Figure((width, 2), layout="constrained").add_subplot()
        axes.set_xticks(range(5), ["100000"] * 5)
        render(axes.figure)
        assert axes.get_xticklabels()[0].get_rotation() == rotation


def test_the_study_has_the_configs_own_values_and_optunas_plots_take_it():
    space = {"lr": {"min": 1e-4, "max": 1e-2, "log": True}, "kind": ["a", "b"], "size": [8, 16]}
    result, _ = run_here(task=rate, space=space, configs=6, objective={"val/accuracy": "max"})
    study = result.study()
    assert study.best_params == {name: result.best[name] for name in space}
    assert study.best_value == result.best["val/accuracy"]
    assert len(optuna.visualization.plot_slice(study).data[0].x) == 6
    assert optuna.visualization.plot_parallel_coordinate(study).data


@pytest.mark.parametrize(
    ("metric", "order"),
    [("val/perplexity", "attributes.start_time"), ("loss", "metrics.`loss`")],
)
def test_mlflow_ranks_only_where_the_direction_is_known(metric, order):
    run_here(task=lambda params, seed: {metric: params["x"]}, space={"x": [2, 1]})
    tags = experiment_tags(read_history("s", None), "1", live=False)
    view = json.loads(tags["mlflow.sharedViewState.result"])
    assert (view["orderByKey"], view["orderByAsc"]) == (order, True)
