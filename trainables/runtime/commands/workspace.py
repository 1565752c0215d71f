"""The folder in which a command runs: the user's, with the snapshot in place of its code.

All else in the user's folder, and in the two above it, is there as a link. So relative paths lead
where they would by hand, while what the command writes beside its script is the run's alone. A
file that the sweep leaves out is missing there, and such a folder is empty.
"""

import os
import shutil
from collections.abc import Container, Iterator, Mapping
from pathlib import Path

from gensweep.trainables.loading import command_files
from gensweep.trainables.loading.command_files import CROWDED, OUTPUT_FOLDERS
from gensweep.trainables.loading.command_task import CommandTask
from gensweep.trainables.runtime import run_files
from gensweep.trainables.runtime.run_files import FILES_FOLDER, WORK_FOLDER

_LEVELS_ABOVE = 2


def working_folder(task: CommandTask, folder: Path) -> Path:
    names = ("_",) * (_LEVELS_ABOVE + 1) + Path(task.home).parts[1:]
    return folder.joinpath(WORK_FOLDER, *names[-_LEVELS_ABOVE:])


def build(task: CommandTask, inputs: Mapping[str, str], folder: Path) -> Path:
    """In a run's `folder`. `inputs` says where each of the sweep's lies on this machine."""
    run_files.take_back_lent(folder)
    work = working_folder(task, folder)
    copies = {work / name: file for name, file in task.files.items()}
    wanted = {Path(os.path.normpath(work / name)): Path(path) for name, path in inputs.items()}
    links = {link: to for link, to in wanted.items() if link.is_relative_to(folder / WORK_FOLDER)}
    own = {work / name: is_folder for name, is_folder in _not_shared(task)}
    own = {path: own[path] for path in own if links.keys().isdisjoint((path, *path.parents))}
    for path in (work / "_", *copies, *links, *own):
        (path if own.get(path) else path.parent).mkdir(parents=True, exist_ok=True)
    originals = {work: Path(task.home), **links}
    above = zip(work.parents[:_LEVELS_ABOVE], Path(task.home).parents, strict=False)
    for place, original in (*originals.items(), *above):
        links = {**dict(_links_into(place, original, folder, own)), **links}
    links = {
        link: to for link, to in links.items() if link not in copies and not os.path.lexists(link)
    }
    run_files.note_lent(folder, [path.relative_to(folder).as_posix() for path in (*copies, *links)])
    for path, file in copies.items():
        path.write_bytes(file.content)
        path.chmod(0o755 if file.executable else 0o644)
    for link, target in links.items():
        link.symlink_to(target)
    return work


def _not_shared(task: CommandTask) -> Iterator[tuple[str, bool]]:
    """What is left out, and where output will go. Each with whether it is a folder."""
    unseen, metrics = task.command.unseen, task.command.metrics_file
    is_in_users_folder = metrics and Path(task.home, metrics).parent.is_dir()
    if metrics and is_in_users_folder and OUTPUT_FOLDERS.isdisjoint(Path(metrics).parts):
        yield metrics, False
    for name in command_files.entries(Path(task.home), unseen):
        path = Path(task.home, name)
        is_folder = path.is_dir()
        if command_files.is_left_out(name, unseen) or (is_folder and not any(path.glob("[!.]*"))):
            yield name, is_folder


def _links_into(
    place: Path, original: Path, folder: Path, own: Container[Path]
) -> Iterator[tuple[Path, Path]]:
    """What `original` has and `place` lacks, down through the folders that both have."""
    if not (place.is_dir() and os.access(original, os.R_OK) and original.is_dir()):
        return
    entries = list(original.iterdir())
    is_above = (
        not place.is_relative_to(folder / WORK_FOLDER)
        or len(place.relative_to(folder / WORK_FOLDER).parts) < _LEVELS_ABOVE
    )
    for entry in () if is_above and len(entries) > CROWDED else entries:
        if place / entry.name in own:
            continue
        if not (place / entry.name).is_dir():
            if entry.name not in OUTPUT_FOLDERS:
                yield place / entry.name, entry
        elif not is_above:
            yield from _links_into(place / entry.name, entry, folder, own)


def collect(task: CommandTask, folder: Path) -> None:
    """Once the command has finished: move what it made into `{dir}`, where that name is free."""
    work = working_folder(task, folder)
    for cache in list(work.glob("**/__pycache__")):
        shutil.rmtree(cache, ignore_errors=True)
    for made in list(work.glob("*")):
        if not os.path.lexists(place := folder / FILES_FOLDER / made.name):
            made.rename(place)
    run_files.take_back_lent(folder)
