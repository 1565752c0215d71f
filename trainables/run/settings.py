"""What the observers are told about a run: its own folders, the user's, and the open ones."""

import os
import sys
import time
from pathlib import Path
from typing import Any

from gensweep.data.cache import CACHE_VARIABLE, STORE_DATABASE
from gensweep.trainables.observing import caches
from gensweep.trainables.observing.record import LOG_FILE
from gensweep.trainables.project import run_files
from gensweep.trainables.project.copy import Copy
from gensweep.trainables.project.snapshot import Project
from gensweep.trainables.run.environment import of_the_user
from gensweep.trainables.run.records import RunOrder

_OWN_CODE = [
    str(Path(__file__).resolve().parents[2] / package)
    for package in ("analysis", "data", "search", "trainables")
]


def observer_settings(
    order: RunOrder, project: Project, copy: Copy, temporary: Path, *, is_continued: bool
) -> dict[str, Any]:
    """Return what the observers must know, as JSON can hold it."""
    folder, trees, user = copy.work.parent, project.trees, of_the_user(order)
    shared = [os.path.realpath(path) for path in project.shared_paths]
    open_caches = caches.caches(user)
    open_caches += _real(order.cache, os.environ.get(CACHE_VARIABLE))
    uncounted = [*_OWN_CODE, *caches.credentials(user)]
    if order.folder:  # a run may look up earlier results, in a database that every run changes
        store = Path(order.folder).resolve().parent.parent
        open_caches.append(str(store / "locks"))
        uncounted.append(f"{store / STORE_DATABASE}*")
    roots = [tree.root for tree in trees if tree.root != tree.root.parent]
    # A project may be the home folder or /tmp, of which not everything is its own.
    not_project = [f"{root}/.*" for root in roots if root == Path.home()]
    searched = f"{user.get('PATH', '')}:{user.get('LD_LIBRARY_PATH', '')}"
    landmarks = [folder, temporary, project.home, copy.home, Path.home(), sys.base_prefix]
    landmarks += [copy.work / key for key in copy.overlay.made_folders]
    return {
        "observer": order.observer,
        "began_ns": time.time_ns() - 10**7,  # files get their times from a coarser clock
        "salt": order.salt,
        "file": str(folder / ".observer.json"),
        "log": str(folder / LOG_FILE),
        "staged": str(folder / run_files.STAGED_FILE),
        "run": str(folder),
        "work": str(copy.work),
        "home": str(copy.home),
        "temporary": str(temporary),
        "trees": [[str(top), str(tree.top)] for tree, top in copy.tops.items()],
        "roots": [[str(tree.root), copy.twin_of(str(tree.root))] for tree in trees],
        "emptied": [
            str(top / key)
            for tree, top in copy.tops.items()
            for key, entry in tree.entries.items()
            if entry.kind == "emptied"
        ],
        # A run may write to the next four, and what it reads in the last two of them counts.
        "own": [str(folder), str(temporary), *_real(order.folder)],
        "caches": open_caches,
        "downloads": caches.downloads(user),
        "shared": shared,
        "uncounted": uncounted,
        "stages": [str(stage) for stage in copy.earlier_stages],
        "inherited": [str(folder / run_files.FILES_FOLDER)] if is_continued else [],
        "project": [str(root) for root in roots],
        "not_project": not_project,
        "own_code": _OWN_CODE,
        "searched": _real(*(path for path in searched.split(":") if path.startswith("/"))),
        "landmarks": [*map(str, landmarks), *_OWN_CODE],
    }


def _real(*paths: str | None) -> list[str]:
    return [os.path.realpath(Path(path).expanduser()) for path in paths if path]
