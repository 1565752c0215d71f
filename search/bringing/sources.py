"""Reading whichever source a sweep's `runs_from` names."""

import glob
from pathlib import Path

from gensweep.data.errors import InputError, brief
from gensweep.search.bringing.found import Source
from gensweep.search.definition.runs_from import RunsFrom
from gensweep.search.definition.settings import CommandSection


def read_source(asked: RunsFrom, folder: Path, reading: CommandSection) -> Source:
    """Return all that it holds. A relative path starts at `folder`, or at the working directory."""
    from gensweep.search.bringing import folders, mlflow_runs, tables  # pandas is slow to import

    if isinstance(asked.path, Source):  # it was read before it was sent to a cluster
        return asked.path
    if hasattr(asked.path, "iloc"):
        return _with_runs(tables.of_frame(asked.path))
    if not isinstance(asked.path, str):
        raise InputError(f"{brief(asked.path)} is no path. Give one, or a DataFrame.")
    place = asked.path.removeprefix("sqlite:///")
    has_it = (folder / place).exists() or any(glob.iglob(place, root_dir=folder))  # noqa: PTH207
    start = folder if has_it else Path.cwd()
    path = start / Path(asked.path).expanduser()
    if asked.experiment is not None:
        return _with_runs(mlflow_runs.read_experiment(asked.path, start, asked.experiment))
    if "://" in asked.path or path.name in ("mlruns", "mlflow.db"):
        raise InputError("it looks like MLflow's. Add `experiment`, with the name of one.")
    if path.is_file():
        return _with_runs(tables.read_table(path))
    if not (path.is_dir() or glob.has_magic(asked.path)):
        raise InputError(f"there is no {asked.path} in {folder}. Check the path.")
    return folders.read_folders(asked.path, start, reading)


def _with_runs(source: Source) -> Source:
    if not source.runs:
        raise InputError(f"{source.title} holds no run. It needs a header, and a row for each.")
    return source
