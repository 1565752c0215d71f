"""What the page shows of one run."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.text import Text

from gensweep.analysis.text import file_size, format_metric, format_value, printable
from gensweep.data.errors import InputError
from gensweep.search.definition.space import label
from gensweep.search.questions.history import History
from gensweep.search.results.stages import position_of, state_of_stage
from gensweep.search.store.records import RunRecord
from gensweep.search.watching.followed import Followed
from gensweep.trainables.config import DEFAULT_PRESET
from gensweep.trainables.metrics.command_metrics import START_MARK
from gensweep.trainables.project import run_files
from gensweep.trainables.project.run_files import OUTPUT_FILE

PICTURES = {".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".gif": "image/gif"}
_OUTPUT_BYTES, _MOST_BYTES = 100_000, 50_000_000
_MOST_FILES, _MOST_PICTURES = 200, 24


def find_run(history: History, address: Mapping[str, str]) -> RunRecord:
    wanted = address.get("config"), address.get("seed")
    for run in history.all_runs():
        if (str(history.configs[run.key].number), str(run.seed)) == wanted:
            return run
    raise InputError("The sweep has no run of config {} with seed {}.".format(*wanted))


def shown_stage(history: History, run: RunRecord, address: Mapping[str, str]) -> RunRecord:
    """Return the stage whose output and files an address asks for, or else the run itself."""
    return history.stages_of(run).get(address.get("stage", ""), run)


def _own_files(history: History, run: RunRecord) -> dict[str, Any]:
    """Return the run's files by name. None is a link, or lies outside the store."""
    folder = history.files(run)
    is_inside = folder.resolve().is_relative_to(history.store_folder.resolve())
    files = run_files.list_files(folder, with_work=run.status != "running") if is_inside else {}
    files.pop(run_files.LAYER_FILE, None)
    return files


def read_file(history: History, run: RunRecord, name: str) -> bytes:
    if (found := _own_files(history, run).get(name)) is None:
        raise InputError(f"The run has no file {name!r}.")
    if found.st_size > _MOST_BYTES:
        raise InputError(f"That file is too large for the page. It is {history.files(run) / name}.")
    return (history.files(run) / name).read_bytes()


def _stages(followed: Followed, run: RunRecord, shown: RunRecord) -> list[dict[str, Any]]:
    history = followed.history
    stages, cells = history.stages_of(run), list[dict[str, Any]]()
    for name in dict.fromkeys([*stages, *history.stage_names]):
        stage = stages.get(name)
        if stage is None:
            cells.append({"name": name, "status": "waiting", "values": "", "note": "not begun"})
            continue
        cells.append(
            {
                "name": name,
                "status": followed.status(stage),
                "values": history.describe_stage("", stage).strip(),
                "note": state_of_stage(replace(stage, status=followed.status(stage))),
                "is_shown": history.files(stage) == history.files(shown),
            }
        )
    return cells


def run_view(followed: Followed, run: RunRecord, shown: RunRecord) -> dict[str, Any]:
    """`shown` is the run, or the stage of it whose command, output and files are wanted."""
    history = followed.history
    config, files = history.configs[run.key], _own_files(history, shown)
    start, output = "", ""
    if OUTPUT_FILE in files:
        start, output = _ends_of(history.files(shown) / OUTPUT_FILE)
    names = dict.fromkeys([*followed.curves(run), *run.metrics])
    listed = sorted(files)[:_MOST_FILES]
    return {
        "name": history.describe_run(run),
        "status": "unscored"
        if run.status == "finished" and history.lacking(run)
        else followed.status(run),
        "position": "starting again" if run.has_old_curve else position_of(history, run),
        "stages": _stages(followed, run, shown),
        "continued_from": None if run.continued_from is None else format_value(run.continued_from),
        "reused_from": run.reused_from,
        "failure": printable(run.error or history.problem(run) or ""),
        "command": _command(history, run, start),
        "parameters": {
            name: v if isinstance(v, str) else label(v) for name, v in config.params.items()
        },
        "values": {name: format_metric(followed.latest(run, name)) for name in names} | run.missing,
        "output": output,
        "files": {name: file_size(files[name].st_size) for name in listed},
        "more_files": len(files) - len(listed),
        "pictures": [
            (n, files[n].st_mtime_ns) for n in listed if Path(n).suffix.lower() in PICTURES
        ][:_MOST_PICTURES],
    }


def _ends_of(path: Path) -> tuple[str, str]:
    """Return the first line of some output, and its end as a terminal would leave it."""
    with path.open("rb") as file:
        first = file.readline(_OUTPUT_BYTES).decode(errors="replace")
        is_cut = file.seek(max(0, path.stat().st_size - _OUTPUT_BYTES))
        lines = file.read().decode(errors="replace").split("\n")
    shown = (
        printable(Text.from_ansi(line.rstrip("\r")).plain) if not line.isprintable() else line
        for line in lines
    )
    return first, ("[`gensweep logs` has the start.]\n" if is_cut else "") + "\n".join(shown)


def _command(history: History, run: RunRecord, first_line: str) -> str:
    """Return what a script was started as, or else the command that repeats the run."""
    if first_line.startswith(START_MARK):
        return first_line.removeprefix(START_MARK).strip()
    config = history.configs[run.key]
    task = history.spec.tasks.get(config.task)
    if task is None or not isinstance(task.reference, str):
        return ""
    given = {n: v for n, v in config.params.items() if n in {*task.fixed, *config.varied}}
    settings = (
        f"--set={name}={v if isinstance(v, str) else label(v)}" for name, v in given.items()
    )
    preset = [f"--preset={task.preset}"] if task.preset != DEFAULT_PRESET else []
    return shlex.join(
        ["gensweep", "train", task.reference, *preset, *settings, f"--seed={run.seed}"]
    )
