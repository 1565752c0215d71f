import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gensweep.analysis import statistics
from gensweep.analysis.correlations import correlation_interval, within_interval
from gensweep.analysis.report import check_claims, correlations, effects, paired_differences
from gensweep.analysis.runs import Runs

BOUNDS = ["estimate", "low", "high"]


def table(**by_level):
    """`a=[...]` gives the scores of x="a", a seed each."""
    return pd.DataFrame(
        {"x": level, "seed": seed, "y": y}
        for level, scores in by_level.items()
        for seed, y in enumerate(scores)
    )


def synthetic(rng, effect=0.0, levels=5, seeds=3):
    """Each seed has its own luck in all configs. `g` follows x, and has no bearing on `y`."""
    x, seed = (a.ravel() for a in np.meshgrid(np.arange(levels), np.arange(seeds)))
    luck = rng.normal(size=(2, seeds))[:, seed] * 0.1 + rng.normal(size=(2, len(x))) * 0.02
    rise = effect * x / (levels - 1)
    return pd.DataFrame({"x": 2**x, "seed": seed, "y": rise + luck[0], "g": rise + luck[1]})


def test_a_mean_has_students_interval_and_one_seed_has_none():
    found = effects(table(a=[1, 2, 3], b=[5]), ["x"], "y").set_index("x")
    # Standard error 1/√3, and t(2) = 4.303.
    assert found.loc["a", BOUNDS].tolist() == pytest.approx([2, -0.484, 4.484], abs=1e-3)
    assert found.loc["b", "estimate"] == 5
    assert np.isnan(found.loc["b", "low"])
    assert "too few" in found.loc["b", "reason"]


def test_differences_are_paired_by_seed():
    runs = table(a=[10, 20, 30], b=[11, 22, 33, 99]).sample(frac=1, random_state=0)
    (row,) = paired_differences(runs, ["x"], "y", {"x": "a"}).itertuples()
    assert (row.x, row.n) == ("b", 3)
    assert [row.estimate, row.low, row.high] == pytest.approx([2, -0.484, 4.484], abs=1e-3)


def test_a_config_with_a_failed_seed_is_left_out_and_a_running_one_is_not():
    runs = table(a=[1, 2], b=[100, 0], c=[3, 0])
    runs["status"] = ["finished", "finished", "finished", "diverged", "finished", "running"]
    found = effects(runs, ["x"], "y")
    assert found[["x", "estimate", "n"]].to_numpy().tolist() == [["a", 1.5, 2], ["c", 3, 1]]


def test_tables_that_cannot_be_read_rightly_are_refused():
    with pytest.raises(ValueError, match="every parameter that varies"):
        effects(table(a=[1], b=[2]), [], "y")
    with pytest.raises(ValueError, match="no column 'z'"):
        effects(table(a=[1]), ["x"], "z")


def test_a_parameter_may_have_any_name_and_any_values():
    runs = pd.DataFrame({"n": [[1, 2], None, 3], "seed": 0, "y": [1, 2, 3]})
    assert effects(runs, ["n"], "y")["param/n"].tolist() == ["[1, 2]", "unset", 3]


def test_coefficients_agree_with_scipy_and_with_the_partial_formula():
    runs = synthetic(np.random.default_rng(0), effect=0.05, levels=12)
    means, found = runs.groupby("x").mean(), correlations(runs, ["x"], "y", "g")["estimate"]
    assert found["Pearson"] == pytest.approx(stats.pearsonr(means.g, means.y).statistic)
    assert found["Spearman"] == pytest.approx(stats.spearmanr(means.g, means.y).statistic)
    r = np.corrcoef([means.g, means.y, range(12)])
    partial = (r[0, 1] - r[0, 2] * r[1, 2]) / np.sqrt((1 - r[0, 2] ** 2) * (1 - r[1, 2] ** 2))
    assert found["x held fixed"] == pytest.approx(partial)


def test_holding_the_parameter_tells_a_bystander_from_a_mediator():
    runs = synthetic(np.random.default_rng(0), effect=1, levels=12)
    bystander = correlations(runs, ["x"], "y", "g")
    assert bystander.loc["Pearson", "low"] > 0.9
    mediator = correlations(runs.assign(y=runs.y + 5 * runs.g), ["x"], "y", "g")
    for row in ("x held fixed", "within configs"):
        assert bystander.loc[row, "low"] < 0 < bystander.loc[row, "high"]
        assert mediator.loc[row, "low"] > 0.5


def test_more_seeds_do_not_narrow_an_interval_over_configs():
    runs = synthetic(np.random.default_rng(0), seeds=1, levels=6)
    copies = pd.concat([runs.assign(seed=seed) for seed in range(20)])
    few, many = (correlations(t, ["x"], "y", "g").loc["Pearson", BOUNDS] for t in (runs, copies))
    assert few.tolist() == pytest.approx(many.tolist())


def test_a_correlation_with_a_constant_or_of_two_configs_is_undefined():
    runs = synthetic(np.random.default_rng(0))
    assert correlations(runs.assign(g=0.1), ["x"], "y", "g")["estimate"].isna().all()
    assert "too few" in correlations(runs[runs.x < 3], ["x"], "y", "g").loc["Pearson", "reason"]


def test_a_planted_effect_gets_each_verdict():
    runs = synthetic(np.random.default_rng(1), effect=0.3)
    ends = {"difference": "y", "of": {"x": 16}, "minus": {"x": 1}}
    claims = [
        ({**ends, "above": 0}, "supported"),
        ({**ends, "above": -0.05, "below": 0.05}, "contradicted"),
        ({**ends, "above": 0.3}, "inconclusive"),
        ({**ends, "of": {"x": 32}, "above": 0}, "inconclusive"),
        ({"trend": "y", "along": "x", "above": 0.2, "below": 0.4}, "supported"),
        ({"trend": "y", "along": "x", "below": 0}, "contradicted"),
        ({"correlation": "y", "against": "g", "above": 0}, "supported"),
        ({"mean": "y", "where": {"x": 1}, "above": 1}, "contradicted"),
        ({"mean": "absent", "above": 1}, "inconclusive"),
    ]
    found = check_claims(runs, ["x"], [claim for claim, _ in claims])
    assert found["verdict"].tolist() == [verdict for _, verdict in claims]
    assert found["reason"][3] == "no finished run has x=32"
    one_seed = check_claims(runs[runs.seed == 0], ["x"], [claims[0][0]])
    assert one_seed["verdict"].tolist() == ["inconclusive"]


def test_differences_and_trends_compare_like_with_like():
    # y = x + 100 z, and the cell (x=3, z=0) is missing.
    runs = pd.DataFrame(
        {"x": x, "z": z, "seed": seed, "y": x + 100 * z}
        for x, z in [(1, 0), (2, 0), (1, 1), (2, 1), (3, 1)]
        for seed in (0, 1)
    )
    claims = [
        {"difference": "y", "of": {"x": 3}, "minus": {"x": 1}, "above": 0},
        {"trend": "y", "along": "x", "above": 0},
    ]
    assert check_claims(runs, ["x", "z"], claims)["estimate"].tolist() == pytest.approx([2, 2])


def coverage(found, truth=0.0):
    return np.mean([one.low <= truth <= one.high for one in found])


@pytest.mark.slow
def test_intervals_over_seeds_cover_95_percent_of_null_sweeps():
    rng = np.random.default_rng(0)
    sweeps = [Runs.of(synthetic(rng), ["x"]) for _ in range(250)]
    for measure in (
        lambda runs: statistics.mean(runs.where({"x": 1}), "y"),
        lambda runs: statistics.difference(runs, "y", {"x": 16}, {"x": 1}),
        lambda runs: statistics.trend(runs, "y", "x"),
    ):
        found = [measure(runs).sample().estimate() for runs in sweeps]
        assert 0.92 <= coverage(found) <= 0.98
        assert coverage(found, truth=1) < 0.05


@pytest.mark.parametrize("kind", ["pearson", "spearman", "held", "within"])
def test_intervals_over_configs_cover_95_percent_of_null_sweeps(kind):
    rng, ranks = np.random.default_rng(0), np.arange(9.0)

    def measure():
        x, y = rng.normal(size=(2, 9, 3))
        if kind == "within":
            shared = ranks[:, None] + 3 * rng.normal(size=3)
            return within_interval(x + shared, y + shared)
        if kind == "held":
            return correlation_interval(x[:, 0] + ranks, y[:, 0] + ranks, "pearson", ranks[:, None])
        return correlation_interval(x[:, 0], y[:, 0], kind, None)

    assert 0.92 <= coverage([measure() for _ in range(500)]) <= 0.985


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_a_metric_can_be_held_fixed(method):
    driver, *noise = np.random.default_rng(0).normal(size=(3, 60))
    runs = pd.DataFrame({"x": range(60), "seed": 0, "driver": driver})
    runs["y"], runs["g"] = driver + 0.2 * np.array(noise)
    claim = {"correlation": "y", "against": "g", "method": method, "above": 0}
    claims = [claim, {**claim, "holding": "driver"}, {**claim, "holding": "absent"}]
    plain, held, absent = check_claims(runs, ["x"], claims).itertuples()
    assert plain.estimate > 0.9
    assert held.low < 0 < held.high
    assert absent.reason == "no finished run has absent"
