"""Where a user's code runs: its copy of the project, its rules, and the record of what it reads."""

import fcntl
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Self

from gensweep.data.errors import first_few
from gensweep.trainables.observing.notes import PYTHON, TRACER, Log
from gensweep.trainables.observing.record import DataTouchedError, Record
from gensweep.trainables.observing.rules import Rules
from gensweep.trainables.observing.violations import LeftoverError, UnsafeRunError
from gensweep.trainables.project import run_files
from gensweep.trainables.project.copy import Copy
from gensweep.trainables.project.scratch import Scratch
from gensweep.trainables.project.snapshot import Project
from gensweep.trainables.project.tree import stamp_of
from gensweep.trainables.run import environment
from gensweep.trainables.run.continuing import Continuation, is_continued
from gensweep.trainables.run.failures import CommandKilledError, NoProgressError
from gensweep.trainables.run.kept import KeptProcess
from gensweep.trainables.run.leftovers import CountedTwiceError, Leftovers
from gensweep.trainables.run.records import CHECKPOINT_FILE, Outcome, Progress, RunOrder
from gensweep.trainables.run.settings import observer_settings

_LONGEST_TMPDIR = 50  # the path of a Unix socket below it may take 107 characters


class Workspace:
    """One attempt's surroundings. They are the same for every kind of task, and for measurements.

    A measurement, or a run without a folder, works in a temporary one.
    """

    def __init__(self, order: RunOrder, project: Project) -> None:
        self._order, self._project = order, project
        self._user = environment.of_the_user(order)
        self._problem: Exception | None = None
        self._undo = ExitStack()
        self._words: Sequence[str] = ()
        self._continuation: Continuation | None = None
        self.notes: list[str] = []

    def __enter__(self) -> Self:
        with ExitStack() as undo:
            self._prepare(undo)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._undo:
            run_files.remove_staged_files(self.folder)
            if isinstance(self._problem, LeftoverError | DataTouchedError):
                run_files.start_afresh(self.folder)  # its checkpoint rests on what went wrong
            elif isinstance(self._problem, CountedTwiceError):
                self._start_afresh_as_the_same_run(never_resumes=self._problem.never_resumes)
            elif isinstance(self._problem, NoProgressError):
                self._start_afresh_as_the_same_run()

    def _start_afresh_as_the_same_run(self, *, never_resumes: bool = False) -> None:
        """What it has created outside its folder is still its own to change."""
        outside = [p for p in self.record.usage.made if not p.startswith(f"{self.folder}/")]
        run_files.start_afresh(self.folder)
        Path(self.settings["log"]).touch()
        for path in sorted(outside):
            Log(self.settings).note("made", path)
        if never_resumes:
            Log(self.settings).note("never resumes", "")

    def _prepare(self, undo: ExitStack) -> None:
        order = self._order
        if order.folder and not order.measure:
            self.folder = Path(order.folder).resolve()
            self.folder.mkdir(parents=True, exist_ok=True)
        else:
            self.folder = undo.enter_context(Scratch()).path
        # The keeper holds it too, so no attempt starts while processes of the last one live.
        self._lock = undo.enter_context((self.folder / run_files.LOCK_FILE).open("w"))
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        self._temporary = undo.enter_context(Scratch(_LONGEST_TMPDIR))
        earlier = (
            [Path(path).resolve() for path in order.stage.earlier.values()] if order.stage else []
        )
        copies_all = bool(order.stage and order.stage.copies_all)
        self.copy = Copy(self._project, self.folder, earlier, copies_all=copies_all)
        self.settings = observer_settings(
            order,
            self._project,
            self.copy,
            self._temporary.path,
            is_continued=is_continued(self.folder),
        )
        self._has_checkpoint = (self.folder / CHECKPOINT_FILE).exists()
        self._discard_an_unrecorded_result()
        self._take_over_finished_files()
        stale = self._open_record().resume()
        if stale:
            self.notes.append(f"it starts again, since {first_few(stale)} changed")
            run_files.start_afresh(self.folder)
            self._open_record()
        elif self.record.usage.never_resumes:  # or it would be trained to its end twice again
            self._start_afresh_as_the_same_run(never_resumes=True)
            self._open_record().resume()
        self._leftovers = Leftovers(self.folder, self.settings, self.record.usage)
        self.copy.build(order.inputs.paths if order.inputs else {})
        if is_continued(self.folder):
            self._continuation = Continuation(self.folder, self.record.usage)
        self._links = {
            entry.source: stamp_of(entry.source)
            for tree in self._project.trees
            for entry in tree.linked().values()
        }
        self.variables = environment.for_the_copy(
            self._user,
            self._project.home,
            self.copy,
            self._temporary.path,
            Path(self.settings["file"]),
        )
        self._write_settings()

    def _discard_an_unrecorded_result(self) -> None:
        """Empty the folder of a run that finished while its sweep was killed.

        It would work on its own result. Only a Task knows from its checkpoint that it is done.
        """
        has_finished = (self.folder / run_files.LAYER_FILE).exists()
        if has_finished and not (is_continued(self.folder) or self._has_checkpoint):
            self.notes.append("it starts again, since it finished just as its sweep stopped")
            run_files.start_afresh(self.folder)

    def _take_over_finished_files(self) -> None:
        """If the folder holds a finished run's files, make them this run's own."""
        if not (is_continued(self.folder) or (self.folder / run_files.LAYER_FILE).exists()):
            return
        self.copy.undo_collecting()
        Path(self.settings["log"]).touch()
        log = Log(self.settings)
        for name in run_files.list_files(self.folder):
            if name.startswith(f"{run_files.WORK_FOLDER}/"):
                log.note("made", name)

    def _open_record(self) -> Record:
        order = self._order
        with Path(self.settings["log"]).open("a") as log:
            log.write("\n")  # a kill may have cut the last line short
        covered = [file.path for file in order.task.files.values()]
        covered += order.data.paths if order.data else ()
        for name, path in order.inputs.paths.items() if order.inputs else ():
            covered += [path, os.path.normpath(self._project.home / name)]
        self.record = Record(self._project, self.copy.overlay, self.settings, self._user, covered)
        return self.record

    def _write_settings(self) -> None:
        Path(self.settings["file"]).write_text(json.dumps(self.settings))

    def execute(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        output: IO[bytes],
        hook_settings: Mapping[str, Any],
    ) -> KeptProcess:
        """Start a program in the copy, under a keeper."""
        self.settings.update(hook_settings)
        self._write_settings()
        variables = {**variables, **self.variables}
        program, *arguments = command
        words = [environment.interpreter(program, variables), *arguments]
        self._words = command
        return KeptProcess.execute(words, self.settings, variables, output, [self._lock.fileno()])

    def check(self) -> None:
        """Take in what the run has done. Raises UnsafeRunError if it has broken a rule."""
        if self._problem:
            raise self._problem
        try:
            self.record.follow()
        except UnsafeRunError as error:
            self._problem = error
            raise

    def note_read(self, path: Path) -> None:
        """Count a file that gensweep has read on the run's behalf."""
        Rules(self.settings, sees_everything=False).reads.read(str(path))

    def check_it_was_not_stopped(self, output: str = "") -> None:
        """Raise CommandKilledError if a signal has told it to stop, however it then ended."""
        signals = self.record.usage.stop_signals
        if signals:
            raise CommandKilledError(f"it was told to stop by {signals[0]}", output)

    def follow(self, progress: Progress) -> Progress:
        """Return a report as the sweep is to get it."""
        return self._continuation.follow(progress) if self._continuation else progress

    def conclude(self, last: Progress) -> Progress:
        """Return the run's last report with what it read, once its processes have ended.

        Raises UnsafeRunError, DataTouchedError or CountedTwiceError if the outcome cannot be
        trusted.
        """
        if self._continuation:
            self.check()
            last = self._continuation.follow(last)
        assert last.outcome
        return replace(last, outcome=self._concluded(last.outcome))

    def _concluded(self, outcome: Outcome) -> Outcome:
        # A Task's checkpoint is written only while its data is untouched. Others' may not be.
        if outcome.status == "data_touched" and not (self.folder / CHECKPOINT_FILE).exists():
            self._problem = DataTouchedError(outcome.cause)
            return outcome
        if outcome.status == "no_progress":
            self._problem = NoProgressError(outcome.cause)
            return outcome
        try:
            reads = self._final_reads(outcome)
        except (UnsafeRunError, DataTouchedError) as error:
            self._problem = error
            raise
        if outcome.status in ("finished", "failed"):
            self.check_it_was_not_stopped()
        if outcome.status == "finished":
            if not (self._has_checkpoint or outcome.is_continued):
                self._check_leftovers()
            self._keep_files()
        elif outcome.status == "failed" and outcome.cause:
            outcome = self._with_hint(outcome, outcome.cause)
        since = self._order.sweep_began_ns
        return replace(
            outcome,
            reads=reads,
            young_reads=tuple(self.record.read_since(since)) if since else (),
            environment={**outcome.environment, "observer": self._observer()},
        )

    def _check_leftovers(self) -> None:
        try:
            self._leftovers.check(self.settings.get("files_of_metrics", ()))
        except (CountedTwiceError, LeftoverError) as error:
            self._problem = error
            raise

    def _final_reads(self, outcome: Outcome) -> dict[str, str]:
        self.check()
        if not self.record.usage.is_traced:
            self._check_linked_originals()
            self._note_unseen_reads()
            self.check()
        self.record.violations.check_ending(has_failed=outcome.status == "failed")
        files = self._order.task.files.values()
        return self.record.reads({file.path: file.text.encode() for file in files})

    def _check_linked_originals(self) -> None:
        for path, stamp in self._links.items():
            if stamp_of(path) != stamp:
                raise UnsafeRunError(
                    f"{path} was changed while a run had a link to it. Python's observer cannot "
                    "hold native code or other programs back. If the run writes there, name it "
                    'under `shared`, or give each run an empty one, as in `inputs: ["!logs"]`. '
                    "If another program changed it, start the sweep again."
                )

    def _note_unseen_reads(self) -> None:
        """Without the tracer, count files that the command names, or whose access time moved."""
        log, named = Log(self.settings), {str(self.copy.home / word) for word in self._words}
        for path, modified_ns in self._copied_files():
            with suppress(OSError):
                found = Path(path).stat()
                is_used = found.st_atime_ns != modified_ns or path in named
                use = self.record.usage.paths.get(path)
                if is_used and found.st_mtime_ns == modified_ns and not (use and use.is_own):
                    log.note("read", path, [found.st_size, modified_ns])

    def _copied_files(self) -> Iterator[tuple[str, int]]:
        for tree, top in self.copy.tops.items():
            for key, entry in tree.entries.items():
                if entry.kind == "file":
                    yield f"{top}/{key}", entry.modified_ns

    def _observer(self) -> str:
        usage = self.record.usage
        if not usage.is_traced:
            return PYTHON
        return f"{TRACER}, except for {', '.join(sorted(usage.unseen))}" if usage.unseen else TRACER

    def _with_hint(self, outcome: Outcome, cause: str) -> Outcome:
        hint = self.record.violations.hint_for(cause)
        if not hint and self.record.usage.unseen:
            hint = (
                "A traced program cannot gain privileges, which "
                f"{min(self.record.usage.unseen)} may need. If so, add `observe: python`."
            )
        if not hint:
            return outcome
        return replace(
            outcome, cause=f"{cause.rstrip('.')}. {hint}", error=f"{outcome.error}\n{hint}"
        )

    def _keep_files(self) -> None:
        order = self._order
        if order.folder is None:
            return
        own, made = self.folder / run_files.FILES_FOLDER, run_files.MADE_FOLDER
        if order.measure:
            self.copy.collect(Path(order.folder, made, order.measure.label))
        elif order.stage:
            self.copy.collect_a_stage(own)
        else:
            self.copy.collect_a_run(own if own.is_dir() else self.folder / made)
        self.record.discard()
