"""The log to which the observers write what a run does, one JSON line for each event.

A line is `[event, path, detail]`. A path inside the run's folder is written relative to that
folder, so that the log still holds when the run resumes on another machine.

    read      a file was opened for reading; the detail is its size and time
    look      a path was looked for or measured; the detail is what was found
    list      a folder was listed
    many      so many files of a folder were read that they are no longer noted one by one
    link      a symbolic link was followed; the detail is its target
    linked    a symbolic link was made; the detail is its target
    made      a file or folder was created
    changed   a file was opened for writing; the detail is its size and time before that
    replaced  a file was written anew
    removed   a file or folder was removed
    moved     a file of the copy got this path; the detail is its earlier one; also `moved folder`
    exists    something was to be created where there was something already
    library   a file of an installed library was read
    variable  the project's Python asked for an environment variable
    refused   a write was refused; the detail says by which rule
    denied    a file was refused for reading and writing, which a program may get over
    insisted  it has not got over that
    observer  an attempt began, with `tracer` or `python` as its observer
    unseen    a program was started that the tracer cannot follow

Three events are about how an attempt ended; see `endings.py`.

    told to stop  it got this signal from outside
    carried on    that signal went to gensweep's own handler, which ignores it
    crashed       this program failed; the detail is its exit code, whether it logged metrics,
                  and which bytes of the output it may have printed

One is gensweep's own conclusion; see `run/leftovers.py`.

    never resumes  a whole attempt read nothing of what the one before it had left
"""

from __future__ import annotations

import json
import os
from typing import Any

TRACER, PYTHON = "tracer", "python"
ABSENT, PRESENT, FOLDER, SIZE = "absent", "present", "folder", "size "
SETTINGS_VARIABLE = "GENSWEEP_OBSERVER"  # names the file with the run's settings
HOOK_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "startup", "site")

# The start-up hook speaks to the tracer by asking `access` about these paths.
IS_TRACED = "/proc/gensweep/is-traced"
IGNORE_LISTING = "/proc/gensweep/ignore-the-next-listing"
UNSEEN_FOLDER = 0x67737770  # no real descriptor; see `startup/quiet.py`


class Log:
    """One process's access to the log."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._file: str = settings["log"]
        self._run: str = settings["run"] + "/"
        self._written: set[tuple[str, str]] = set()
        self._offset = 0

    def note(self, event: str, path: str, detail: Any = None) -> None:
        append_line(self._file, [event, self.shorten(path), detail])

    def note_once(self, event: str, path: str, detail: Any = None) -> None:
        if (event, path) not in self._written:
            self.note(event, path, detail)
            self._written.add((event, path))

    def shorten(self, path: str) -> str:
        if path.startswith(self._run):
            return path[len(self._run) :]
        return path

    def new_events(self) -> list[tuple[str, str, Any]]:
        """Return the events that any process has noted since the last call."""
        with open(self._file, "rb") as file:
            file.seek(self._offset)
            text = file.read()
        end = text.rfind(b"\n") + 1
        self._offset += end
        events = []
        for line in text[:end].splitlines():
            try:
                events.append(tuple(json.loads(line)))
            except ValueError:  # it is empty, or a kill has cut it short
                continue
        return events


def append_line(path: str, value: Any) -> None:
    """Add a line of JSON to a file. No descriptor is kept, since a forked child may close all."""
    file = os.open(path, os.O_WRONLY | os.O_APPEND)
    try:
        os.write(file, (json.dumps(value) + "\n").encode())
    finally:
        os.close(file)
