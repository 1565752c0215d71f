"""MLflow must always show what `results` does."""

import math
import sqlite3
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from alembic import command
from mlflow import MlflowClient, MlflowException
from mlflow.store.db.utils import _get_alembic_config

from gensweep.search.execution.training import Training
from gensweep.search.store.database import Store
from gensweep.search.tracking import mirror as mirror_module
from gensweep.search.tracking import own_database
from gensweep.search.tracking.location import explain_failure, own_uri
from gensweep.search.tracking.mirror import Mirror
from gensweep.search.tracking.views import NOTE_TAG
from support import STORE, mlflow_client, mlflow_runs, note, rows, run_here, stored_runs

pytestmark = pytest.mark.usefixtures("mlflow_ready")


def mirror(live=False, client=None):
    """What the writer does, without the start of its process."""
    driver_gone = threading.Event()
    if not live:
        driver_gone.set()
    with Store(STORE.resolve()) as store:
        Mirror(client or mlflow_client(), store, "s", None, pytest.fail).sync(driver_gone)


def shown(run):
    return {name: value for name, value in run.data.metrics.items() if not math.isnan(value)}


def values_among(cells):
    """MLflow shows a value's step in its own way."""
    return {name: value for name, value in cells if value is not None and "_step" not in name}


def assert_mlflow_equals_results():
    mirror()
    parents = {int(run.data.tags["config"]): run for run in mlflow_runs(kind="config")}
    assert len(parents) == len(mlflow_runs(kind="config"))
    for row in rows("s"):
        means = list(row.items())[list(row).index("n") :] if row["status"] == "finished" else []
        assert shown(parents[row["config"]]) == values_among(means)
    children = {(int(r.data.tags["config"]), int(r.data.params["seed"])): r for r in mlflow_runs()}
    assert len(children) == len(mlflow_runs()) == len(stored_runs())
    for row in rows("s", "--runs"):
        child, metrics = children[row["config"], row["seed"]], list(row.items())
        metrics = metrics[list(row).index("error") + 1 :]
        assert shown(child) == values_among(metrics)
        assert child.data.tags["mlflow.parentRunId"] == parents[row["config"]].info.run_id


def test_means_follow_seeds_that_are_taken_away_exchanged_or_fail():
    def task(params, seed):
        return {"y": 1 / (9 - seed), "y_sem": 7}

    run_here(task=task, seeds=3)
    assert_mlflow_equals_results()
    mlflow_client().set_tag(mlflow_runs(kind="config")[0].info.run_id, "my note", "keep this")
    for seeds in (1, [2], [0, 9]):
        run_here(task=task, seeds=seeds)
        assert_mlflow_equals_results()
    assert mlflow_runs(kind="config")[0].data.tags["my note"] == "keep this"


def test_a_run_shows_its_last_values_and_none_that_turned_nan():
    def task(params, seed):
        yield {"step": 10, "ratio": 1, "loss": 1, "back": 5, "tie": 5}
        yield {"step": 10, "tie": 4}
        yield {"step": 3, "ratio": math.nan, "loss": math.nan if seed else 0.5, "back": 2}

    run_here(task=task, seeds=2)
    assert_mlflow_equals_results()


def test_a_run_that_starts_again_shows_only_its_second_curve():
    def task(params, seed):
        yield {"y": 1 if note("again").exists() else 9}
        if not note("again").exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_here(task=task, checkpoint_seconds=0)
    mirror(live=True)
    note("again").touch()
    run_here(task=task)
    assert_mlflow_equals_results()
    history = mlflow_client().get_metric_history(mlflow_runs()[0].info.run_id, "y")
    assert [point.value for point in history] == [1]


def test_so_it_does_if_a_new_writer_first_meets_it_during_its_second_curve(monkeypatch):
    def task(params, seed):
        yield {"y": 1 if note("again").exists() else 9}
        if not note("again").exists():
            raise KeyboardInterrupt
        yield {"y": 2}

    with pytest.raises(KeyboardInterrupt):
        run_here(task=task, checkpoint_seconds=0)
    mirror(live=True)
    note("again").touch()
    driver_gone, record = threading.Event(), Training.record
    monkeypatch.setattr(mirror_module, "_YOUNG_SECONDS", 0)
    with Store(STORE.resolve()) as store:
        writer = Mirror(mlflow_client(), store, "s", None, pytest.fail)

        def record_and_write(training, run, progress):
            goes_on = record(training, run, progress)
            writer.sync(driver_gone)
            return goes_on

        monkeypatch.setattr(Training, "record", record_and_write)
        run_here(task=task, checkpoint_seconds=0)
        driver_gone.set()
        writer.sync(driver_gone)
    (run,) = mlflow_runs()
    history = mlflow_client().get_metric_history(run.info.run_id, "y")
    assert [point.value for point in history] == [1, 2]


def test_points_that_arrived_as_the_server_died_are_not_kept_beside_their_repeats(monkeypatch):
    def task(params, seed):
        yield {"y": 1}
        if not note("again").exists():
            raise KeyboardInterrupt
        yield {"y": 2}

    log_batch = MlflowClient.log_batch

    def dies_before_the_tags(client, run_id, metrics=(), params=(), tags=()):
        """MLflow's server commits a batch's parameters, metrics and tags one after another."""
        if metrics:
            log_batch(client, run_id, metrics, params)
            raise ConnectionError
        log_batch(client, run_id, metrics, params, tags)

    with pytest.raises(KeyboardInterrupt):
        run_here(task=task, checkpoint_seconds=0)
    with monkeypatch.context() as patch:
        patch.setattr(MlflowClient, "log_batch", dies_before_the_tags)
        with pytest.raises(ConnectionError):
            mirror(live=True)
    note("again").touch()
    run_here(task=task, checkpoint_seconds=0)
    mirror()
    (run,) = mlflow_runs()
    history = mlflow_client().get_metric_history(run.info.run_id, "y")
    assert [point.value for point in history] == [1, 2]


def test_a_step_that_an_earlier_release_stored_and_mlflow_cannot_holds_up_nothing():
    run_here(task=lambda params, seed: {"y": seed}, seeds=2)
    with Store(STORE) as store:
        store.save_points(stored_runs()[0], 0, [(10**19, 0.0, {"y": 0.0})])
    assert_mlflow_equals_results()


def test_a_threshold_has_a_run_that_follows_it():
    keys = {
        "space": {"n": {"min": 1, "max": 100}},
        "threshold": {"parameter": "n", "success": "y > 40"},
    }
    for runs in (12, 14):
        result, _ = run_here(
            task=lambda params, seed: {"y": params["n"]}, **keys, budget={"runs": runs}
        )
        assert_mlflow_equals_results()
        (entry,) = mlflow_runs(kind="threshold")
        assert entry.data.metrics["threshold/estimate"] == result.thresholds["estimate"][0]
        assert entry.data.metrics["threshold/runs"] == runs


def test_trials_are_kept_apart_from_the_winner_and_the_best_is_tagged():
    keys = {"space": {"w": [1, 2]}, "tune": {"space": {"lr": [1, 2]}}, "objective": {"y": "max"}}
    run_here(task=lambda params, seed: {"y": params["w"] * params["lr"]}, **keys)
    mirror()
    winners = {run.info.run_name: run.data.tags["best"] for run in mlflow_runs(kind="config")}
    assert winners == {
        f"{row['config']}: w={row['w']} lr=2": str(row["w"] == 2).lower() for row in rows("s")
    }
    assert [len(mlflow_runs(kind=kind)) for kind in ("trial", "tuning", "run")] == [2, 4, 2]
    assert {run.info.status for run in mlflow_runs(kind="trial")} == {"FINISHED"}


def test_a_long_curve_is_thinned_in_the_view_and_whole_in_the_store():
    result, _ = run_here(task=lambda params, seed: ({"y": step} for step in range(8000)))
    assert_mlflow_equals_results()
    history = mlflow_client().get_metric_history(mlflow_runs()[0].info.run_id, "y")
    assert (len(result.curve(1, 0)), len(history)) == (8000, 1000 + 3 * 500 + 1)


def test_names_and_descriptions_follow_the_sweep_and_a_failure_gives_its_reason():
    keys = {"task": lambda params, seed: {"y": 1 / params["x"]}}
    run_here(**keys, fixed={"k": 1}, space={"x": [0, 1]}, description="Old")
    mirror()
    run_here(**keys, space={"x": [0, 1], "k": [1]}, description="New <b>")
    mirror()
    shown = {run.info.run_name: run.data.tags["error"] for run in mlflow_runs(kind="config")}
    assert shown == {"1: x=0 k=1": "ZeroDivisionError: division by zero", "2: x=1 k=1": ""}
    assert mlflow_client().get_experiment_by_name("s").tags[NOTE_TAG].endswith(r"New \<b\>")


@pytest.mark.parametrize("is_later", [False, True])
def test_a_database_of_another_mlflow_is_upgraded_or_built_anew(is_later):
    run_here(task=lambda params, seed: {"y": 1})
    mirror()
    if is_later:
        with closing(sqlite3.connect(STORE / "mlflow.db")) as database, database:
            database.execute("UPDATE alembic_version SET version_num = 'future'")
    else:
        command.downgrade(_get_alembic_config(own_uri(STORE.resolve())), "-1")
    assert not own_database._is_current(STORE.resolve())
    own_database.ensure_database(STORE.resolve())
    assert own_database._is_current(STORE.resolve())
    assert (STORE / "mlflow.db.unreadable").exists() == is_later
    with closing(sqlite3.connect(STORE / "mlflow.db")) as database:
        assert database.execute("SELECT count(*) FROM runs").fetchone() == (0 if is_later else 2,)


def test_a_full_disk_is_named():
    full = sqlite3.OperationalError("database or disk is full")
    wrapped = MlflowException("(raised as a result of Query-invoked autoflush; ...)")
    wrapped.__cause__ = full
    assert explain_failure(None, wrapped).endswith("(database or disk is full)")


def test_mlflow_gets_only_the_end_of_a_long_output():
    Path("train.py").write_text("print('x' * 12_000_000); print('{\"score\": 1}')")
    run_here(command="python train.py")
    mirror()
    (copy,) = STORE.glob("mlflow-artifacts/**/output.txt")
    assert 1_000_000 < copy.stat().st_size <= 10_000_000
    assert copy.read_text().endswith('{"score": 1}\n')


def test_a_config_lasts_as_long_as_its_runs_and_is_marked_if_it_did_not_fit():
    keys = {"task": lambda params, seed: {"y": 1}, "objective": {"y": "max"}, "fit": "y >= 2"}
    run_here(**keys)
    with Store(STORE.resolve()) as store:
        (run,) = stored_runs()
        store.save_run(
            store.sweep("s").uid, replace(run, started=run.started - 900, ended=run.ended - 900)
        )
    result, _ = run_here(**keys, seeds=2)
    mirror()
    (config,) = mlflow_runs(kind="config")
    seconds = (config.info.end_time - config.info.start_time) / 1000
    assert seconds == pytest.approx(result.runs["time/wall_s"].sum(), abs=0.002)
    assert config.data.tags["best"] == "true"
    assert config.data.tags["fitted"].startswith("NO: 2 of 2")
