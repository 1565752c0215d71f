"""MLflow and its helper processes, when they fail."""

import os
import shutil
from pathlib import Path

import psutil
import pytest

from gensweep.search.ports import free_port
from gensweep.search.tracking.server import mlflow_server
from support import (
    STORE,
    gensweep,
    mlflow_runs,
    run_here,
    toy,
    write_sweep,
)


@pytest.mark.mlflow
@pytest.mark.slow
def test_with_mlflow_down_the_sweep_finishes_and_it_all_arrives_at_the_next_start(
    empty_mlflow_database,
):
    port = free_port(None, usual=0)
    uri = f"http://127.0.0.1:{port}"
    sweep = write_sweep(task=toy("bowl"), space={"x": [0, 1, 2]}, fixed={"nap": 1})
    tracked = {**os.environ, "MLFLOW_TRACKING_URI": uri}
    assert gensweep("run", sweep, "--inline", env=tracked).stderr.count("Warning: MLflow") == 1
    assert not (STORE / "mlflow.db").exists()
    Path("server").mkdir()
    shutil.copy(empty_mlflow_database, "server")
    with mlflow_server(Path("server").resolve(), port):
        assert "Warning" not in gensweep("run", sweep, env=tracked).stderr
        assert [run.info.status for run in mlflow_runs(uri=uri)] == ["FINISHED"] * 3
    assert len(Path("starts.log").read_text().splitlines()) == 3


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
