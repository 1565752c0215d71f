"""All that a sweep needs on a cluster, and nothing else, as one zip file."""

import io
import pickle
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gensweep.analysis.text import file_size
from gensweep.data.errors import InputError, first_few
from gensweep.search.cluster.protocol import MEASUREMENT_FILE, SWEEP_FILE, build
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.planning.plan import Plan
from gensweep.search.terminal import say
from gensweep.trainables.loading import by_value, snapshots
from gensweep.trainables.loading.command_task import CommandTask
from gensweep.trainables.loading.data_files import map_paths
from gensweep.trainables.loading.project import Project
from gensweep.trainables.loading.source import TaskSource
from gensweep.trainables.runtime.outside_reads import is_under

_PROJECT_FILE = "gensweep-project.bin"
MAX_BYTES = 100_000_000  # Ray takes no more than 100 MiB


def pack(plan: Plan, *, data_in_place: bool) -> bytes:
    """With `data_in_place`, data files are not sent: every node has them at the same paths."""
    homes = {} if data_in_place else {**_data_homes(plan), **_input_homes(plan)}
    files = {
        str(Path(home, file.relative_to(path))): file
        for path, home in homes.items()
        for file in (sorted(Path(path).rglob("*")) if Path(path).is_dir() else [Path(path)])
        if file.is_file()
    }
    tasks = [_section(task, homes) for task in plan.tasks.values()]
    for section in tasks:
        if isinstance(command := section["source"].target, CommandTask):
            sent = command.for_a_cluster()
            section["source"] = replace(section["source"], target=sent)
            files[_PROJECT_FILE] = sent.project.contents
            if not data_in_place:
                _tell_what_is_sent(sent.project, plan)
    keys = {**plan.spec.as_written(), **plan.question.as_written(), "tasks": tasks}
    sweep = pickle.dumps({**keys, "commit": plan.commit, "recipe_settings": plan.recipe_settings})
    if (size := len(sweep) + sum(file.stat().st_size for file in files.values())) > MAX_BYTES:
        raise InputError(
            f"The sweep and its data ({', '.join(homes) or 'no files'}) come to "
            f"{size / 1e6:.0f} MB, and a job takes {MAX_BYTES / 1e6:.0f}. Put the data on every "
            "node at the same path, and submit with --data-in-place."
        )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(SWEEP_FILE, sweep)
        for name, file in files.items():
            archive.write(file, name)
    return buffer.getvalue()


def _tell_what_is_sent(project: Project, plan: Plan) -> None:
    size = file_size(project.contents.stat().st_size)
    say(f"Sending {project.root} ({size}), and nothing above it but the sweep's `inputs`.")
    names = (project.name_of(key) for key in project.linked())
    if left := [n for n in names if not is_under(n, [i.rstrip("/") for i in plan.spec.inputs])]:
        say(f"Warning: these are too large to send, so runs will lack them: {first_few(left)}.")


def _data_homes(plan: Plan) -> dict[str, str]:
    """Each data file or folder that the sweep names, and its place in the zip file."""
    paths: set[str] = set()
    for task in plan.tasks.values():
        space = task.as_written()["space"]
        for name in task.path_parameters:
            map_paths([task.fixed.get(name), space.get(name, {}).get("values")], paths.add)
    named = sorted(paths)
    return {path: f"data/{number}/{Path(path).name}" for number, path in enumerate(named)}


def _input_homes(plan: Plan) -> dict[str, str]:
    """Where it can, an input keeps its relative path, so that a function finds it there."""
    homes = {}
    for task in plan.tasks.values():
        for number, (name, path) in enumerate(task.source.inputs.items()):
            is_inside = not Path(name).is_absolute() and not {"..", "~"} & {*Path(name).parts}
            is_named = is_inside and Path(name).name == Path(path).name
            homes[path] = name if is_named else f"inputs/{number}/{Path(path).name}"
    return homes


def _section(task: TaskPlan, homes: Mapping[str, str]) -> dict[str, Any]:
    section = task.as_written()
    section["fixed"] = dict(task.fixed)

    def moved(value: Any) -> Any:
        return map_paths(value, lambda path: homes.get(path, path))

    for name in task.path_parameters:
        if name in task.fixed:
            section["fixed"][name] = moved(task.fixed[name])
        if name in section["space"]:
            allowed = section["space"][name]
            allowed["values"] = moved(allowed["values"])
    function = by_value.pack(task.space.definition) if callable(task.space.definition) else None
    by_code = function or isinstance(task.source.target, bytes)
    python = python_version() if by_code else None
    source = replace(task.source, inputs=moved(task.source.inputs))
    return {"source": source, "section": section, "space_function": function, "python": python}


def python_version() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def unpack(folder: Path) -> Plan:
    """On the head, in the job's working directory."""
    try:
        keys = pickle.loads((folder / SWEEP_FILE).read_bytes())
    except (ImportError, AttributeError):
        raise InputError("An earlier gensweep submitted this sweep. Submit it again.") from None
    tasks = {}
    for task in keys["tasks"]:
        if task["python"] not in (None, python_version()):
            raise InputError(
                f"The sweep holds functions from Python {task['python']}, and the cluster runs "
                f"{python_version()}. Use the same, or a YAML sweep that names its task as "
                "file.py:object."
            )
        if function := task["space_function"]:
            snapshots.serve(function.files)
            task["section"]["space"] = pickle.loads(function.pickled)
        source = task["source"]
        if isinstance(command := source.target, CommandTask):
            project = command.project.with_contents(folder / _PROJECT_FILE)
            source = replace(source, target=replace(command, project=project))
        tasks[source] = task["section"]
    commit, recipe_settings = keys.pop("commit"), keys.pop("recipe_settings", None)
    plan = Plan({**keys, "tasks": tasks}, folder, measured=None)
    plan.commit = commit  # of the code as it was sent
    plan.recipe_settings = recipe_settings
    return plan


def repack(folder: Path) -> bytes:
    """Return what the head unpacked into `folder`, so that a later command can send it again."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.comment = build().encode()
        for file in sorted(folder.rglob("*")):
            archive.write(file, file.relative_to(folder))
    return buffer.getvalue()


def with_measurement(parcel: bytes, function: TaskSource) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(parcel), "a") as archive:
        archive.writestr(MEASUREMENT_FILE, pickle.dumps(function))
    return buffer.getvalue()
