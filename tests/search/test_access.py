"""The live page and MLflow answer only to the token in the printed link."""

import os
import stat
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

from gensweep.search.ports import quiet_port
from support import STORE, gensweep, run_here, start_gensweep


def browser():
    return urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )


def status(opener, url, **headers):
    try:
        return opener.open(urllib.request.Request(url, None, headers)).status
    except urllib.error.HTTPError as error:
        return error.code


@contextmanager
def served(command, port):
    with start_gensweep(command, "--port", port) as server:
        try:
            yield next(line for line in server.stdout if "http://" in line).split()[-1]
        finally:
            server.terminate()


@pytest.mark.slow
@pytest.mark.usefixtures("mlflow_ready")
@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("watch", "parts?sweep=s"),
        pytest.param(
            "ui", "api/2.0/mlflow/experiments/get?experiment_id=0", marks=pytest.mark.slow
        ),
    ],
)
def test_only_the_link_lets_a_browser_in_and_its_bookmark_outlasts_a_restart(command, path):
    run_here(task=lambda params, seed: {"y": 1})
    port, ours, stranger = quiet_port(), browser(), browser()
    bookmark = f"http://127.0.0.1:{port}/{path}"
    with served(command, port) as link:
        token = link.rpartition("token=")[2]
        assert status(stranger, bookmark) == status(stranger, f"{bookmark}&token=wrong") == 403
        assert status(stranger, bookmark, Cookie=f"gensweep-{port}=") == 403
        assert status(browser(), bookmark, Authorization=f"Bearer {token}") == 200
        assert status(ours, link) == status(ours, bookmark) == 200
        assert status(ours, bookmark, Origin=f"http://127.0.0.1:{port}") == 200
        assert status(ours, bookmark, Origin="http://127.0.0.1:9") == 403
    assert not any(token in log.read_text() for log in STORE.glob("logs/*"))
    with served(command, port) as second_link:
        assert second_link != link
        assert (status(ours, bookmark), status(stranger, link)) == (200, 403)


def test_a_new_store_is_its_owners_alone_and_git_does_not_see_it():
    subprocess.run(["git", "init", "-q"], check=True)
    run_here(task=lambda params, seed: {"y": 1})
    assert stat.S_IMODE(STORE.stat().st_mode) == 0o700
    assert subprocess.check_output(["git", "status", "--short"]) == b""


def test_a_store_in_a_folder_with_other_files_changes_nothing_of_theirs():
    Path("f.py").write_text("def f(params, seed): return {'y': 1}")
    Path("s.yaml").write_text("task: f.py:f")
    os.mkdir("lab", 0o755)  # noqa: PTH102
    Path("lab/notes.md").touch()
    gensweep("run", "s.yaml", "--inline", "--store", "lab")
    modes = [stat.S_IMODE(Path("lab", name).stat().st_mode) for name in (".", "store.db", "runs")]
    assert modes == [0o755, 0o600, 0o700]
    assert not Path("lab/.gitignore").exists()
