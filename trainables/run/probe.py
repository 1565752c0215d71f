"""Running a program briefly under a run's rules, to learn something about it."""

import logging
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gensweep.trainables.entry.source import TaskSource
from gensweep.trainables.observing.record import DataTouchedError
from gensweep.trainables.observing.violations import LeftoverError, UnsafeRunError
from gensweep.trainables.project.snapshot import Project
from gensweep.trainables.run import environment
from gensweep.trainables.run.arrival import read_notes
from gensweep.trainables.run.patience import Patience
from gensweep.trainables.run.records import RunOrder
from gensweep.trainables.run.workspace import Workspace

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Probed:
    options: list[tuple[str, list[dict[str, Any]]]]
    """For each of its parsers: `flags` or `hydra`, and the options."""
    output: str
    code: int | None
    """None if it had to be ended."""
    refusal: str | None
    """What it was kept from doing."""
    is_traced: bool
    read: frozenset[str]
    """The names of the files that it read."""


def probe(
    words: Sequence[str],
    home: Path,
    seconds: float,
    *,
    lists_options: bool = False,
    tell: Callable[[str], object] = log.info,
) -> Probed:
    """Run a program in a copy of the project at `home`, and remove all that it has made.

    It is ended once it has used so many processor `seconds`, which a busy machine stretches. With
    `lists_options` it is ended as soon as it reads its options.
    """
    order = RunOrder(TaskSource("probe", None, ""), {}, 0)
    with Workspace(order, Project(home, home)) as workspace, tempfile.TemporaryFile() as output:
        usage, folder = workspace.record.usage, workspace.folder
        words = [workspace.copy.in_the_copy(word) for word in words]
        variables = {**environment.NO_TELEMETRY, **os.environ, "WANDB_MODE": "disabled"}
        files = {name: folder / name for name in ("logged", "parsed")}
        for file in files.values():
            file.touch()
        settings: dict[str, Any] = {name: str(file) for name, file in files.items()}
        settings |= {
            "offline": True,
            "dir": str(folder),
            "sent": [],
            "lists_options": lists_options,
        }
        with closing(workspace.execute(words, variables, output, settings)) as process:
            patience = Patience(
                process.pid or os.getpid(), f"{Path(words[-1]).name} to start", tell
            )
            while not process.has_ended(0.1) and patience.lasts() and patience.work < seconds:
                pass
        refusal = None
        try:
            workspace.check()
        except (LeftoverError, DataTouchedError):  # no result is taken from it
            pass
        except UnsafeRunError as error:
            refusal = str(error)
        _remove_what_it_made(workspace)
        output.seek(0)
        read = (workspace.record.names.name_of(p) for p, use in usage.paths.items() if use.read)
        return Probed(
            [note[1:] for note in read_notes(files["parsed"]) if note[0] == "options"],
            output.read().decode(errors="replace"),
            process.code,
            refusal,
            usage.is_traced,
            frozenset(read),
        )


def _remove_what_it_made(workspace: Workspace) -> None:
    """A file left at a fixed path would be in the way of the first run."""
    places = workspace.record.names.places
    for path in sorted(workspace.record.usage.made, reverse=True):
        if not (places.is_in_copy(path) or places.is_open(path) or "/__pycache__" in path):
            with suppress(OSError):
                if Path(path).is_dir() and not Path(path).is_symlink():
                    Path(path).rmdir()
                else:
                    Path(path).unlink()
