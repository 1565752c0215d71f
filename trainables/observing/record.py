"""The record of what a run read, from which a later start learns whether it still counts."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gensweep.trainables.observing import fingerprints
from gensweep.trainables.observing.fingerprints import (
    FILES,
    IF_THERE,
    LIBRARY,
    TREE,
    VARIABLE,
    WORKING_DIRECTORY,
)
from gensweep.trainables.observing.inputs import Inputs
from gensweep.trainables.observing.naming import Names
from gensweep.trainables.observing.notes import ABSENT
from gensweep.trainables.observing.summary import MOST_ON_DISK, Summary
from gensweep.trainables.observing.usage import Stamp, Usage, Use
from gensweep.trainables.observing.variables import variables_that_count
from gensweep.trainables.observing.violations import Violations
from gensweep.trainables.project.overlay import Overlay
from gensweep.trainables.project.snapshot import Project
from gensweep.trainables.project.tree import stamp_of

LOG_FILE, READS_FILE = "observed.jsonl", "reads.json"

_LARGEST_SEARCHED = 200_000  # bytes of a file in which the names of variables are looked for


class DataTouchedError(Exception):
    """The data was written to while a run used it, so nobody knows what the run read."""


class Record:
    """Turns a run's usage into its reads.

    A file's fingerprint is taken soon after it is read, and is kept beside the run's checkpoint. So
    a later attempt can tell whether it may build on the earlier ones.
    """

    def __init__(
        self,
        project: Project,
        overlay: Overlay,
        settings: dict[str, Any],
        variables: Mapping[str, str],
        covered: Iterable[str],
    ) -> None:
        self._project, self._settings, self._variables = project, settings, variables
        self._file = Path(settings["run"], READS_FILE)
        self._inputs = Inputs(project, variables)
        self.usage, self.names = Usage(settings), Names(project, overlay, settings, covered)
        self.violations = Violations(self.usage, self.names, self._has_changed)
        self._known: dict[str, str] = {}
        self._on_disk = 0
        self._library_reads: dict[str, dict[str, str]] = {}  # by a top-level module's path

    def resume(self) -> list[str]:
        """Take in the earlier attempts, and return what they read that has changed since."""
        paths = self.usage.catch_up()
        self.usage.refused.clear()
        self.usage.denied.clear()
        if self._file.exists():
            self._known = json.loads(self._file.read_bytes())
        stale = self._inputs.changed(self._known)
        for path in paths:
            use, name = self.usage.paths[path], self.names.name_of(path)
            if use.read and self.names.is_input(path):
                now = self._stamp_of_original(path)
                if name in self._known:
                    use.read = now or use.read  # its time may differ on this machine
                elif now != use.read:
                    stale.append(name)
        if not stale:
            self.violations.check(paths)
        return stale

    def follow(self) -> None:
        """Take in what has happened. Raises UnsafeRunError or DataTouchedError."""
        paths = self.usage.catch_up()
        if not self.usage.is_traced:
            self._mark_unseen_writes(paths)
        self.violations.check(paths)
        count = len(self._known)
        for path in paths:
            self._fingerprint_early(path)
        self._known |= self._libraries() | self._variable_reads(self.usage.variables, paths)
        if len(self._known) > count:
            partial = self._file.with_name(".reads.partial")
            partial.write_text(json.dumps(self._known))
            partial.replace(self._file)

    def reads(self, entry_files: Mapping[str, bytes]) -> dict[str, str]:
        """Return all that the run has read. Raises DataTouchedError."""
        for path, use in self.usage.paths.items():
            if self.names.is_input(path):
                self._check_untouched(path, use)
        found = {name: self._known[name] for name in self._known if name.startswith(VARIABLE)}
        found |= self._libraries() | self._variable_reads((), (), entry_files)
        summary = Summary(self.usage, self.names, self._inputs, self._known)
        paths = dict(summary.reads(self._settings["landmarks"]))
        # `inspect` looks for a file of each frame's name, even where that is `<string>`.
        paths = {n: f for n, f in paths.items() if not (f == ABSENT and n.endswith(">"))}
        is_relative = (not name.startswith("/") and not name.endswith(".py") for name in paths)
        if self._project.starts_anywhere and any(is_relative):
            found[WORKING_DIRECTORY] = self._inputs.fingerprint(WORKING_DIRECTORY)
        return dict(sorted((found | paths).items()))

    def discard(self) -> None:
        """Remove the files that only a later attempt would need."""
        for file in (self._file, self._settings["log"], self._settings["file"]):
            Path(file).unlink(missing_ok=True)

    def read_since(self, time_ns: int) -> list[str]:
        """Return the files outside `shared` that were read, and are younger than that time."""
        return [
            path
            for path, use in self.usage.paths.items()
            if use.read and use.read[1] > time_ns
            if self.names.name_of(path) == path and not self.names.places.is_open(path)
        ]

    def _fingerprint_early(self, path: str) -> None:
        use, name = self.usage.paths[path], self.names.name_of(path)
        if use.has_many_reads and name + FILES not in self._known and self.names.is_input(path):
            self._known[name + FILES] = self._inputs.fingerprint(name + FILES)
        if not use.read or name in self._known or not self.names.is_input(path):
            return
        if not self._inputs.in_snapshot(name):
            self._on_disk += 1
            if self._on_disk > MOST_ON_DISK:
                return
        prefix = IF_THERE if self.names.is_download(path) else ""
        self._known[name] = prefix + self._inputs.fingerprint(name)

    def _check_untouched(self, path: str, use: Use) -> None:
        name = self.names.name_of(path)
        if self._inputs.in_snapshot(name) or self.names.is_download(path):
            return
        if use.has_many_reads and not self.usage.has_written_in(path):
            now = fingerprints.of_folder_on_disk(Path(path), FILES)
            if now != self._known.get(name + FILES, now):
                raise DataTouchedError(self.names.as_typed(path))
        is_own_doing = not self.names.places.is_in_copy(path) and (use.opened or use.is_removed)
        if use.read and not is_own_doing and self._stamp_of_original(path) != use.read:
            raise DataTouchedError(self.names.as_typed(path))

    def _stamp_of_original(self, path: str) -> Stamp | None:
        copied = self._inputs.in_snapshot(self.names.name_of(path))
        if copied is None:
            return stamp_of(self.names.original_of(path))
        entry = copied[0].entries.get(copied[1])
        return (entry.size, entry.modified_ns) if entry else None

    def _has_changed(self, path: str) -> bool:
        now, name = stamp_of(path), self.names.name_of(path)
        if now is None or now == self.usage.paths[path].opened:
            return False
        return fingerprints.of_file_on_disk(Path(path)) != self._known.get(name)

    def _mark_unseen_writes(self, paths: Iterable[str]) -> None:
        """Python's observer sees no write by native code, so a new file is taken for the run's."""
        for path in paths:
            use = self.usage.paths[path]
            is_new = use.read and use.read[1] >= self._settings["began_ns"]
            if is_new and not self.names.places.is_open(path):
                use.read, use.is_own, use.is_read_back = None, True, True

    def _libraries(self) -> dict[str, str]:
        for path in self.usage.libraries - self._library_reads.keys():
            names = self._library_names(path)
            self._library_reads[path] = {name: self._inputs.fingerprint(name) for name in names}
        return {n: version for own in self._library_reads.values() for n, version in own.items()}

    def _library_names(self, path: str) -> list[str]:
        module = Path(path).name
        if not module.isidentifier() or module == "gensweep" or module.startswith("_"):
            return []
        names = [LIBRARY + name for name in self._inputs.libraries.names_for(path)]
        return names or [path + TREE if Path(path).is_dir() else f"{path}.py"]

    def _variable_reads(
        self, asked: Iterable[str], paths: Iterable[str], texts: Mapping[str, bytes] | None = None
    ) -> dict[str, str]:
        files = dict(texts or {})
        for path in paths:
            use, name = self.usage.paths[path], self.names.name_of(path)
            if use.read and use.read[0] <= _LARGEST_SEARCHED and not name.startswith("/"):
                files[name] = self._script_at(name)
        names = variables_that_count(set(asked), files.items(), self._variables)
        salt = self._settings["salt"]
        return {VARIABLE + n: fingerprints.of_variable(self._variables.get(n), salt) for n in names}

    def _script_at(self, name: str) -> bytes:
        """Return the text of a script or a configuration, and nothing of data."""
        copied, path = self._inputs.in_snapshot(name), Path(self._project.path_of(name))
        if not fingerprints.is_code(name) and (path.suffix not in ("", ".json") or not copied):
            return b""
        if copied:
            return copied[0].content(copied[1]) if copied[1] in copied[0].entries else b""
        return path.read_bytes() if path.is_file() else b""
