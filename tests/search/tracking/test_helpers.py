"""MLflow and its helper processes, when they fail."""

import os
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from gensweep.search.ports import quiet_port
from gensweep.search.tracking.location import experiment_name
from gensweep.search.tracking.server import mlflow_server
from support import (
    STORE,
    gensweep,
    mlflow_client,
    mlflow_runs,
    note,
    rows,
    run_here,
    toy,
    write_sweep,
)

TOKEN = "made-up"


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", TOKEN)


@pytest.mark.mlflow
@pytest.mark.slow
def test_with_mlflow_down_the_sweep_finishes_and_it_all_arrives_at_the_next_start(
    empty_mlflow_database,
):
    port = quiet_port()
    uri = f"http://127.0.0.1:{port}"
    sweep = write_sweep(task=toy("bowl"), space={"x": [0, 1, 2]}, fixed={"nap": 1})
    tracked = {**os.environ, "MLFLOW_TRACKING_URI": uri}
    assert gensweep("run", sweep, "--inline", env=tracked).stderr.count("Warning: MLflow") == 1
    assert not (STORE / "mlflow.db").exists()
    Path("server").mkdir()
    shutil.copy(empty_mlflow_database, "server")
    with mlflow_server(Path("server").resolve(), port, TOKEN):
        assert "Warning" not in gensweep("run", sweep, env=tracked).stderr
        assert [run.info.status for run in mlflow_runs(uri=uri)] == ["FINISHED"] * 3
    assert len(note("starts.log").read_text().splitlines()) == 3


@pytest.mark.mlflow
@pytest.mark.usefixtures("mlflow_ready")
def test_a_writer_that_dies_is_shown_and_replaced(capsys):
    def kills_it(params, seed):
        for child in psutil.Process().children():
            if "tracking.writer" in " ".join(child.cmdline()):
                child.kill()
        return {"y": 1}

    run_here(task=kills_it)
    assert "writes to MLflow was ended by SIGKILL" in capsys.readouterr().err
    assert [run.info.status for run in mlflow_runs()] == ["FINISHED"]


@contextmanager
def outside_server(folder, port, empty_database):
    Path(folder).mkdir()
    shutil.copy(empty_database, folder)
    with ExitStack() as running:
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("MLFLOW_TRACKING_URI")  # which names this very server
            running.enter_context(mlflow_server(Path(folder).resolve(), port, TOKEN))
        yield mlflow_client(f"http://127.0.0.1:{port}")


@pytest.mark.mlflow
@pytest.mark.slow
def test_a_refused_upload_and_a_replaced_database_lose_no_metric(
    empty_mlflow_database, monkeypatch
):
    port, sweep = quiet_port(), write_sweep(task=toy("bowl"), space={"x": [0, 1, 2]})
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://127.0.0.1:{port}")

    def losses():
        return sorted(run.data.metrics["loss"] for run in mlflow_runs(uri=uri))

    with outside_server("first", port, empty_mlflow_database) as client:
        (in_the_way := Path("first/mlflow-artifacts")).touch()  # so no folder can be made there
        said = gensweep("run", sweep, "--inline").stderr
        assert said.count("Warning") == said.count("It still gets every metric") == 1
        assert losses() == sorted(row["loss"] for row in rows("s"))
        in_the_way.unlink()
        assert "Warning" not in gensweep("run", sweep).stderr
        assert all(client.list_artifacts(run.info.run_id) for run in mlflow_runs(uri=uri))
        ours = client.get_experiment_by_name("s").experiment_id
    with outside_server("second", port, empty_mlflow_database) as client:
        assert client.create_experiment("someone else's") == ours
        assert "Warning" not in gensweep("report", "s").stderr
        assert losses() == sorted(row["loss"] for row in rows("s"))
        assert (len(mlflow_runs(kind="report", uri=uri)), client.search_runs([ours])) == (1, [])


@pytest.mark.mlflow
@pytest.mark.slow
def test_a_folder_will_do_as_the_tracking_uri(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := Path("mlruns").resolve().as_uri())
    sweep = write_sweep(task=toy("bowl"), space={"x": [0, 1]})
    assert "Warning" not in gensweep("run", sweep, "--inline").stderr
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    assert ["loss" in run.data.metrics for run in mlflow_runs(uri=uri)] == [True, True]


def test_databricks_gets_a_path_as_the_name():
    assert experiment_name("s", "databricks://profile") == "/Shared/s"
    assert experiment_name("s", "http://127.0.0.1") == "s"
