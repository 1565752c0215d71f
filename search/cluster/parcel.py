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
from gensweep.data.files import digest
from gensweep.search.cluster.protocol import MEASUREMENT_FILE, SWEEP_FILE, build
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.planning.plan import Plan
from gensweep.search.terminal import say
from gensweep.trainables.entry import by_value
from gensweep.trainables.entry.data_files import map_paths
from gensweep.trainables.entry.source import TaskSource
from gensweep.trainables.observing.places import is_under, prefixes
from gensweep.trainables.project.copy import Copy
from gensweep.trainables.project.scan import Limits
from gensweep.trainables.project.scratch import Scratch
from gensweep.trainables.project.snapshot import Project
from gensweep.trainables.project.tree import Tree

_LIMITS = Limits(size=60_000_000, entries_above=0, size_above=0)
MAX_BYTES = 100_000_000  # Ray takes no more than 100 MiB


def pack(plan: Plan, *, data_in_place: bool, is_for_the_store: bool = False) -> bytes:
    """Return the zip file.

    With `data_in_place`, data files are not sent: every node has them at the same paths. A file
    that is to lie in the store only has links to the project's private files.
    """
    if plan.spec.trains_nothing:
        raise InputError("The sweep trains nothing, so it needs no cluster. Use `gensweep run`.")
    limits = replace(_LIMITS, copies_private_files=not is_for_the_store)
    homes = {} if data_in_place else {**_data_homes(plan), **_input_homes(plan)}
    files = {
        str(Path(home, file.relative_to(path))): file
        for path, home in homes.items()
        for file in (sorted(Path(path).rglob("*")) if Path(path).is_dir() else [Path(path)])
        if file.is_file()
    }
    tasks = [_section(task, homes) for task in plan.tasks.values()]
    for section in tasks:
        for key in ("source", "space_function"):
            if section[key]:
                section[key] = _sent(section[key], limits, files)
                if section[key].project and not data_in_place:
                    _tell_what_is_sent(section[key].project, plan)
    keys = {**plan.spec.as_written(), **plan.question.as_written(), "tasks": tasks}
    if plan.brought:
        keys["runs_from"]["path"] = plan.brought.source.in_memory()
    sweep = pickle.dumps({**keys, "commit": plan.commit})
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


def _sent(source: TaskSource, limits: Limits, files: dict[str, Path]) -> TaskSource:
    """Return the source with a snapshot that fits in a job, and add its contents to `files`."""
    if source.project is None:
        return source
    project = source.project.within(limits)
    files |= {_contents_name(tree): tree.contents for tree in project.trees}
    return source.with_project(project)


def _received(source: TaskSource, folder: Path) -> TaskSource:
    """Return a source that was sent, so that this process loads its code from the snapshot."""
    if source.project is None:
        return source
    project = source.project
    project = project.with_contents([folder / _contents_name(tree) for tree in project.trees])
    if not project.code_folders:
        return source.with_project(project)
    scratch = Scratch()
    scratch.keep_as_long_as(Scratch)  # its modules may be imported until the process ends
    copy = Copy(project, scratch.path)
    copy.build({})
    return source.with_project(project).located_by(copy.twin_of)


def _contents_name(tree: Tree) -> str:
    return f"gensweep-project-{digest(str(tree.contents))}.bin"


def _tell_what_is_sent(project: Project, plan: Plan) -> None:
    size = file_size(sum(tree.contents.stat().st_size for tree in project.trees))
    roots = " and ".join(str(tree.root) for tree in project.trees)
    say(f"Sending {roots} ({size}), and nothing above it but the sweep's `inputs`.")
    left = [n for n in project.linked_names() if not is_under(n, prefixes(plan.spec.inputs))]
    if left:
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
    function = _space_function(task.space.definition) if callable(task.space.definition) else None
    by_code = function or task.source.is_pickled
    python = python_version() if by_code else None
    source = replace(task.source, inputs=moved(task.source.inputs))
    return {"source": source, "section": section, "space_function": function, "python": python}


def _space_function(function: Any) -> TaskSource:
    """Return it as a pickle, with the project of any module of the user's that it names."""
    packed = by_value.pack(function)
    source = TaskSource("space", None, packed.pickled, packed.digest, roots=packed.roots)
    return source.in_project(Path.cwd(), (), ()) if packed.roots else source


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
        if task["space_function"]:
            task["section"]["space"] = _received(task["space_function"], folder).load_object()
        tasks[_received(task["source"], folder)] = task["section"]
    commit = keys.pop("commit")
    plan = Plan({**keys, "tasks": tasks}, folder, measured=None)
    plan.commit = commit  # of the code as it was sent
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
    """Return the zip file with a measuring function, and the project that it runs in."""
    buffer, files = io.BytesIO(parcel), dict[str, Path]()
    sent = _sent(function.in_project(Path.cwd(), (), ()), _LIMITS, files)
    with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(MEASUREMENT_FILE, pickle.dumps(sent))
        for name, file in files.items():
            archive.write(file, name)
    return buffer.getvalue()


def unpack_measurement(folder: Path) -> TaskSource:
    return _received(pickle.loads((folder / MEASUREMENT_FILE).read_bytes()), folder)
