"""Reports of stored sweeps. The statistics have their own tests."""

import re
from pathlib import Path

import pandas as pd
import pytest

from gensweep.analysis.report import plot_effect, write_report
from gensweep.search import InputError
from support import gensweep, mlflow_client, plan_of, run_here, toy

HOSTILE = "=<script>$\\alpha_{ & ../../x"


def names(page, folder):
    return sorted(path.name for path in (page.parent / folder).iterdir())


def test_a_published_figure_finds_a_parameter_that_is_called_like_a_column():
    published = {"source": "A paper", "values": [{"n": 2, "score": 9.5}]}
    result, _ = run_here(
        task=lambda params, seed: {"score": params["n"]}, space={"n": [1, 2]}, published=published
    )
    configs = pd.read_csv(result.report("out").parent / "tables/s-configs.csv")
    assert configs["published"].fillna(0).tolist() == [0, 9.5]


@pytest.mark.usefixtures("mlflow_ready")
@pytest.mark.mlflow
@pytest.mark.pictures
@pytest.mark.slow
def test_the_command_finds_a_planted_effect_and_logs_one_report():
    claim = {"says": "Steeper is higher", "trend": "score", "along": "slope", "above": 0}
    published = {"source": "A paper", "values": [{"slope": 2, "score": 9.5}]}
    keys = {"task": toy("ramp"), "space": {"slope": [1, 2, 3]}, "seeds": 3}
    run_here(**keys, claims=[claim], published=published, baseline={"slope": 2})
    run_here(name="other", task=toy("trade"), space={"x": [1]})
    Path("out").mkdir()
    Path("out/private.txt").write_text("mine")
    for _ in range(2):
        page = Path(gensweep("report", "s", "other", "--out", "out").stdout.strip())

    assert page == Path("out/report.html").resolve()
    claims = pd.read_csv("out/tables/s-claims.csv")
    assert claims[["estimate", "verdict"]].to_numpy().tolist() == [
        [pytest.approx(10.1), "supported"]
    ]
    assert pd.read_csv("out/tables/s-differences.csv")["estimate"].tolist() == pytest.approx(
        [-5.05, 5.05]
    )
    assert pd.read_csv("out/tables/s-configs.csv")["published"].fillna(0).tolist() == [0, 9.5, 0]
    assert Path("out/figures/s-curves.pdf").read_bytes().startswith(b"%PDF")
    html = page.read_text()
    assert "One seed is too few" in html.partition("<h2>other: the evidence</h2>")[2]
    assert set(re.findall(r'src="(\w+):', html)) == {"data"}
    links = [link for link in re.findall(r'<a href="([^"]+)"', html) if not link.startswith("#")]
    assert {Path(link).suffix for link in links} == {".png", ".pdf", ".csv", ".tex"}
    assert all((page.parent / link).exists() for link in links)

    client = mlflow_client()
    for name in ("s", "other"):
        experiment = client.get_experiment_by_name(name).experiment_id
        (run,) = client.search_runs([experiment], "tags.kind = 'report'")
        files = {file.path for file in client.list_artifacts(run.info.run_id)}
        assert (files, run.info.status) == ({"report.html", "figures", "tables"}, "FINISHED")
    assert "Did you mean 's'" in gensweep("report", "ss", code=2).stderr
    assert "is a file" in gensweep("report", "s", "--out", page, code=2).stderr


def test_failed_configs_are_named_and_never_averaged():
    moods = {"mood": ["fine", "raises", "nan", "silent"]}
    result, _ = run_here(task=toy("moody"), space=moods, seeds=2, objective={"score": "max"})
    page = result.report()
    html = page.read_text()
    failures = pd.read_csv(page.parent / "tables/s-failures.csv", index_col="parameters")["cause"]
    assert failures["mood=raises"] == "ZeroDivisionError: seed 1 is unlucky"
    assert "3 configs gave no result, and are left out" in html
    assert "has not finished" not in html
    table = pd.read_csv(page.parent / "tables/s-configs.csv").dropna(subset="estimate")
    assert table[["mood", "estimate"]].to_numpy().tolist() == [["fine", 1.5]]

    result, _ = run_here(
        task=toy("moody"), space=moods, seeds=3, budget={"hours": 1e-12}, sampler="grid"
    )
    assert "has not finished" in result.report().read_text()

    result, _ = run_here(name="hopeless", task=toy("broken"), space={"x": [1]})
    assert "No config has a result yet" in result.report().read_text()


def test_an_adaptive_search_gets_its_own_figures_and_a_warning():
    space = {"x": {"min": 0.0, "max": 1.0}, "waste": {"min": 0.0, "max": 0.05}}
    objective = {"gain": "max", "cost": "min"}
    result, _ = run_here(task=toy("trade"), space=space, configs=14, objective=objective)
    page = result.report()
    assert "not a balanced experiment" in page.read_text()
    wanted = ("progress", "parallel-coordinates", "importance", "pareto", "heat-x-waste")
    assert {f"s-{name}.png" for name in wanted} <= set(names(page, "figures"))
    shares = pd.read_csv(page.parent / "tables/s-importance.csv", index_col=0)["importance"]
    assert shares["x"] > 0.8


@pytest.mark.slow
@pytest.mark.pictures
def test_built_in_tasks_get_mechanisms_and_representations():
    tasks = {"multimodal": {"space": {"colors": [8]}}, "seq2seq": {"space": {"primitives": [3, 9]}}}
    page = run_here(tasks=tasks, preset="tiny")[0].report()
    wanted = ["multimodal-representations", "seq2seq-representations", "seq2seq-finding"]
    assert {f"s-{name}.png" for name in wanted} <= set(names(page, "figures"))
    assert "untrained" in pd.read_csv(page.parent / "tables/s-seq2seq-geometry.csv")
    html = re.sub(r"base64,[^\"]*", "", page.read_text())
    assert "n/a" not in html
    assert "takes 4 configs or more" in html


def test_users_text_stays_text():
    runs = pd.DataFrame({HOSTILE: [HOSTILE, "_b"], "seed": 0, "$y": [1.0, 2.0]})
    claim = {"says": f"λ ≥ {HOSTILE}", "mean": "$y", "above": 0}
    page = write_report(runs, [HOSTILE], ["$y"], "a/out", title=HOSTILE, claims=[claim])
    assert page.read_text().count("<script>") == 1  # the page's own
    assert [path.name for path in Path().glob("*")] + [p.name for p in Path("a").glob("*")] == [
        "a",
        "out",
    ]
    (csv,), (latex,) = (page.parent.glob(f"tables/*-configs.{kind}") for kind in ("csv", "tex"))
    assert pd.read_csv(csv)[f"'{HOSTILE}"][0] == f"'{HOSTILE}"
    escaped = r"=\textless{}script\textgreater{}\$\textbackslash{}alpha\_\{ \& ../../x"
    assert escaped in latex.read_text()
    assert r"$\lambda$ $\geq$ " + escaped in next(page.parent.glob("*/*-claims.tex")).read_text()


def test_the_effect_figure_shows_every_seed():
    runs = pd.DataFrame({"x": [1, 1, 2, 2], "seed": [0, 1, 0, 1], "y": [0.1, 0.3, 0.6, 0.8]})
    (axes,) = plot_effect(runs, ["x"], ["y"]).axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("x", "y")
    seeds, means = (list(line.get_ydata()) for line in axes.lines)
    assert (seeds, means) == ([0.1, 0.3, 0.6, 0.8], pytest.approx([0.2, 0.7]))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"claims": [{"mean": "ood/acuracy", "above": 0}]}, "claims.0: .* mean 'ood/accuracy'"),
        ({"claims": [{"mean": "ood/accuracy", "abov": 0}]}, "claims.0.abov: .* mean 'above'"),
        ({"claims": [{"mean": "ood/accuracy"}]}, "`above` or `below`"),
        ({"claims": [{"trend": "ood/accuracy", "above": 0}]}, "a trend needs along"),
        ({"claims": [{"mean": "ood/accuracy", "along": "lr", "above": 0}]}, "takes no along"),
        ({"claims": [{"mean": "lr", "where": {"primitives": 0}, "above": 0}]}, "0 is refused"),
        ({"claims": [{"mean": "lr", "task": "seq", "above": 0}]}, "no task 'seq'"),
        ({"claims": [{"trend": "lr", "along": "architecture", "above": 0}]}, "not numbers"),
        ({"metric_ranges": {"ood/acuracy": [0, 1]}}, "metric_ranges: .* mean 'ood/accuracy'"),
        ({"metric_ranges": {"train/loss": [1, 0]}}, "least value first"),
        ({"baseline": {"primitive": 3}}, "baseline.primitive: .* mean 'primitives'"),
        ({"published": {"source": "A", "values": [{"ood": 1}]}}, "published: .* no 'ood'"),
    ],
)
def test_bad_claims_are_refused_before_any_run(keys, message):
    with pytest.raises(InputError, match=message):
        plan_of(
            task="seq2seq", space={"primitives": [3, 9], "architecture": ["transformer"]}, **keys
        )


def test_a_config_with_no_score_is_not_said_to_equal_the_baseline():
    def task(params, seed):
        return {"y": None if params["x"] == 3 else params["x"] * (100 + seed), "z": 1}

    result, _ = run_here(task=task, space={"x": [1, 2, 3]}, seeds=3, objective={"y": "max"})
    text = "1 higher, 0 lower, and 0 that cannot be told from it. 1 more have no y to compare."
    assert text in result.report().read_text()


def test_a_declared_range_reaches_the_report():
    keys = {"task": lambda params, seed: {"bleu": 100 * (seed % 2)}, "seeds": 3}
    page = run_here(**keys, metric_ranges={"bleu": [0, 100]}, intervals="cautious")[0].report()
    (row,) = pd.read_csv(page.parent / "tables/s-configs.csv").itertuples()
    assert 0 < row.low < row.estimate < row.high < 100


@pytest.mark.pictures
def test_letters_that_no_font_has_are_named():
    runs = pd.DataFrame({"x": ["\U00010d02", "é"], "seed": 0, "y": [1.0, 2.0]})
    assert (
        "No installed font has \U00010d02, so"
        in write_report(runs, ["x"], ["y"], "out").read_text()
    )
