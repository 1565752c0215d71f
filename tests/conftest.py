import gc
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings

# Before anything imports MLflow: the tests' own clients must send no telemetry either.
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true", OMP_NUM_THREADS="1")
for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS", "GENSWEEP_STORE", "GENSWEEP_CACHE_GB"):
    os.environ.pop(name, None)
# Tests share the cores, so Ray's workers must not yield to them; and many processes import us.
os.environ.update(RAY_worker_niceness="0")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # or every full collection would search all of torch, Ray and MLflow


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    os.environ["GENSWEEP_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_CONFIG_HOME"] = str(tmp_path_factory.mktemp("settings"))


@pytest.fixture
def tmp_path(tmp_path):
    """A run gets a copy of the two folders above it too, so those must not hold other tests."""
    (tmp_path / "above/it").mkdir(parents=True)
    return tmp_path / "above/it"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch, shared_cache):
    monkeypatch.chdir(tmp_path)
    notes = tempfile.mkdtemp(dir=os.environ["GENSWEEP_CACHE"])
    monkeypatch.setenv("GENSWEEP_TEST_NOTES", notes)


@pytest.fixture(autouse=True)
def checkout_is_linked(monkeypatch):
    """A function in a test's module has the checkout as its code, which each run would copy."""
    from gensweep.trainables.project import scan, snapshot, tree
    from gensweep.trainables.run import workspace

    checkout = Path(__file__).parents[1]

    def scan_of(home, root, hidden, shared, limits):
        limits = replace(limits, entries=0) if home == checkout else limits
        return scan.Scan(home, root, hidden, shared, limits)

    def stamp_of_a_link(path):
        """Other tests make caches in the checkout's folders, which is not this run's doing."""
        return None if Path(path).is_relative_to(checkout) else tree.stamp_of(path)

    monkeypatch.setattr(snapshot, "Scan", scan_of)
    monkeypatch.setattr(workspace, "stamp_of", stamp_of_a_link)


@pytest.fixture(autouse=True)
def mlflow_only_if_marked(request, monkeypatch):
    """Its helper takes seconds to start. A sweep in a process of its own always has it."""
    from gensweep.search.tracking import tracker

    if not request.node.get_closest_marker("mlflow"):
        monkeypatch.setattr(tracker.Tracker, "start", lambda _: None)
        monkeypatch.setattr(tracker, "log_report", lambda *_: None)


@pytest.fixture(scope="session")
def empty_mlflow_database(tmp_path_factory):
    from gensweep.search.store.database import Store
    from gensweep.search.tracking.own_database import ensure_database

    folder = tmp_path_factory.mktemp("template")
    with Store(folder, write=True):
        ensure_database(folder)
    return folder / "mlflow.db"


@pytest.fixture
def mlflow_ready(empty_mlflow_database, own_folder):
    """The store begins with MLflow's empty tables, which take seconds to create."""
    Path("gensweep-store").mkdir()
    shutil.copy(empty_mlflow_database, "gensweep-store")


@pytest.fixture(autouse=True)
def card_only_if_marked(request, monkeypatch):
    """Unmarked tests compare results exactly, which only a CPU promises."""
    import torch

    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    elif not torch.cuda.is_available():
        pytest.skip("needs a CUDA card")


@pytest.fixture(autouse=True)
def ray_only_if_marked(request, monkeypatch):
    """Ray takes ten seconds to start. Other tests' runs get the same processes without it."""
    marks = (request.node.get_closest_marker(name) for name in ("ray", "cluster"))
    monkeypatch.setenv("GENSWEEP_EXECUTOR", "ray" if any(marks) else "processes")


@pytest.fixture(autouse=True)
def pictures_only_if_marked(request, monkeypatch):
    """Other tests' reports still build every figure, but do not lay it out as PNG and PDF."""
    marks = (request.node.get_closest_marker(name) for name in ("pictures", "browser"))
    if not any(marks):
        from gensweep.analysis.report import page

        monkeypatch.setattr(page, "render", lambda figure: {"pdf": b"", "png": b""})


@pytest.fixture
def tab(tmp_path_factory):
    from browsing import browser_tab

    with browser_tab(tmp_path_factory.mktemp("browser")) as page:
        yield page
