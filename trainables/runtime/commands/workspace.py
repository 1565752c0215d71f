"""The folder in which a command runs: the user's, with the snapshot in place of its code.

All else in the user's folder, and in the two above it, is there as a link. So relative paths lead
where they would by hand, while what the command writes beside its script is the run's alone.
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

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
    for path in (work / "_", *copies, *links):
        path.parent.mkdir(parents=True, exist_ok=True)
    originals = {work: Path(task.home), **links}
    above = zip(work.parents[:_LEVELS_ABOVE], Path(task.home).parents, strict=False)
    for place, original in (*originals.items(), *above):
        links = {**dict(_links_into(place, original, folder)), **links}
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


def _links_into(place: Path, original: Path, folder: Path) -> Iterator[tuple[Path, Path]]:
    """What `original` has and `place` lacks, down through the folders that both have."""
    if not (place.is_dir() and os.access(original, os.R_OK) and original.is_dir()):
        return
    entries = list(original.iterdir())
    is_above = (
        not place.is_relative_to(folder / WORK_FOLDER)
        or len(place.relative_to(folder / WORK_FOLDER).parts) < _LEVELS_ABOVE
    )
    for entry in () if is_above and len(entries) > CROWDED else entries:
        if not (place / entry.name).is_dir():
            if entry.name not in OUTPUT_FOLDERS:
                yield place / entry.name, entry
        elif not is_above:
            yield from _links_into(place / entry.name, entry, folder)


def collect(task: CommandTask, folder: Path) -> None:
    """Once the command has finished: move what it made into `{dir}`, where that name is free."""
    work = working_folder(task, folder)
    for cache in list(work.glob("**/__pycache__")):
        shutil.rmtree(cache, ignore_errors=True)
    for made in list(work.glob("*")):
        if not os.path.lexists(place := folder / FILES_FOLDER / made.name):
            made.rename(place)
    run_files.take_back_lent(folder)
