"""One attempt at a command: start it, follow what it reports, and say how it ended."""

import errno
import os
import shlex
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from gensweep.data.errors import last_line
from gensweep.trainables.entry.command_task import CommandTask
from gensweep.trainables.metrics.command_metrics import START_MARK, CommandMetrics
from gensweep.trainables.metrics.curve import Event
from gensweep.trainables.metrics.reader import Points
from gensweep.trainables.project.run_files import FILES_FOLDER, OUTPUT_FILE
from gensweep.trainables.run import environment
from gensweep.trainables.run.arrival import Arrival
from gensweep.trainables.run.continuing import is_continued
from gensweep.trainables.run.failures import (
    CommandError,
    CommandKilledError,
    NoProgressError,
    describe_exit,
)
from gensweep.trainables.run.kept import KeptProcess
from gensweep.trainables.run.reading import Needs, with_readings
from gensweep.trainables.run.records import Outcome, RunOrder
from gensweep.trainables.run.workspace import Workspace
from gensweep.trainables.startup.respelling import Sent

_POLL_SECONDS = 0.1


class Attempt:
    """The command writes straight into the run's output file, which keeps all its attempts.

    So it never waits for gensweep, and what it reported before an interruption is read again.
    """

    def __init__(self, task: CommandTask, order: RunOrder, workspace: Workspace) -> None:
        self._task, self._order, self._workspace = task, order, workspace
        must_report = order.stage is None or order.stage.must_report
        self._needs = Needs(order.required_metrics, order.needed_finals, must_report)
        folder, home = workspace.folder, workspace.copy.home
        self._metrics = CommandMetrics(task.command, order.params, self._needs.names, folder, home)
        self._sent = [self._in_the_copy(sent) for sent in task.line.sent(order.params, order.seed)]
        self._arrival = Arrival(folder, task.label, self._sent, order.unchecked)

    def amend(self, outcome: Outcome) -> Outcome:
        """Return the outcome with what only a command's sources and its parser can say."""
        if outcome.status != "finished":
            return replace(outcome, remarks=tuple(self._metrics.reported.remarks))
        return replace(
            with_readings(outcome, self._task.command, self._metrics, self._needs),
            defaults=self._arrival.defaults,
            unseen_parameters=tuple(self._arrival.unseen(self._order.params)),
        )

    def events(self) -> Generator[object, None, None]:
        """Run the command, and yield its reports. Those of earlier attempts come first."""
        output = self._workspace.folder / OUTPUT_FILE
        earlier, start = None, 0  # the curve and the bytes of output that earlier attempts left
        if output.exists():
            start = output.stat().st_size
            yield from self._metrics.news(has_ended=False, echo=False)
            points = self._metrics.read(has_ended=True).points
            earlier = points if points or not self._order.stage else None
            if earlier is None and not is_continued(self._workspace.folder):
                raise NoProgressError("nothing shows which of its files it had finished")
        if self._metrics.loggers.has_rival_runs:
            raise NoProgressError("it cannot be told with which of its several runs it would go on")
        self._metrics.begin_attempt()
        with closing(self._start()) as process:
            while not process.has_ended(_POLL_SECONDS):
                self._check_workspace()
                self._arrival.check_so_far()
                yield from self._metrics.news(has_ended=False)
                yield Event.WAITING
            if process.is_out_of_memory:
                cause = f"the system ran out of memory, and killed {self._task.label}"
                raise CommandError(cause, "")
            self._check_workspace()
            yield from self._metrics.news(has_ended=True)
        is_as_before = earlier is not None and _is_as_before(self._metrics.reported.points, earlier)
        # A run that was paused at its last step may have trained again, to the same curve.
        has_nothing_new = is_as_before and not self._metrics.has_reported_several_times(start)
        self._check_ending(process.code or 0, has_nothing_new)

    def _check_workspace(self) -> None:
        self._workspace.check()
        self._metrics.events_elsewhere = self._workspace.record.usage.events_elsewhere

    def _in_the_copy(self, sent: Sent) -> Sent:
        def moved(value: Any) -> Any:
            if isinstance(value, list):
                return [moved(item) for item in value]
            if isinstance(value, dict):
                return {key: moved(item) for key, item in value.items()}
            return self._workspace.copy.in_the_copy(value) if isinstance(value, str) else value

        return Sent(sent.name, moved(sent.value), sent.option, moved(sent.words))

    def _start(self) -> KeptProcess:
        task, order, workspace = self._task, self._order, self._workspace
        own, output_file = workspace.folder / FILES_FOLDER, workspace.folder / OUTPUT_FILE
        names = order.stage.earlier if order.stage else ()
        folders = {f"{n}.dir": workspace.copy.dir_of_stage(k) for k, n in enumerate(names)}
        words = task.line.fill(
            order.params, order.seed, {"dir": own, **folders}, self._write_config_file()
        )
        words = [workspace.copy.in_the_copy(word) for word in words]
        variables = environment.for_a_command(task, order, own)
        files_of_metrics = ["*tfevents*", self._metrics.loggers.path.name]
        if task.command.metrics_file:
            files_of_metrics.append(PurePath(task.command.metrics_file).name)
        settings = {
            "logged": str(self._metrics.loggers.path),
            "offline": environment.is_offline(variables),
            "dir": str(own),
            "parsed": str(self._arrival.path),
            "sent": [[sent.name, sent.value, sent.option, sent.words] for sent in self._sent],
            "output": str(output_file),
            "files_of_metrics": files_of_metrics,
        }
        shown = shlex.join(words).replace("\n", " ").replace("\r", " ")
        with output_file.open("ab", buffering=0) as output:
            if output.tell():
                output.write(b"\n")
            output.write(f"{START_MARK}{shown}\n".encode())
            return workspace.execute(words, variables, output, settings)

    def _write_config_file(self) -> Path | None:
        line, workspace = self._task.line, self._workspace
        if line.file_name is None:
            return None
        text = self._task.config_text(self._order.params, self._order.seed, workspace.copy.home)
        file = workspace.folder / line.file_name
        if line.base:  # its text may be private, so it stays out of the store
            file = Path(workspace.variables["TMPDIR"], line.file_name)
            workspace.note_read(workspace.copy.home / line.base)
        file.write_text(text, "utf-8")
        return file

    def _check_ending(self, code: int, has_nothing_new: bool) -> None:
        label, output = self._task.label, "\n".join(self._metrics.last_lines)
        if code < 0:
            raise CommandKilledError(f"{label} {describe_exit(code)}", output)
        if code and os.strerror(errno.ENOSPC) in last_line(output):
            raise OSError(errno.ENOSPC, last_line(output))
        self._workspace.check_it_was_not_stopped(output)
        cause = self._why_it_failed(code)
        self._arrival.check_ending(has_failed=cause is not None)
        if has_nothing_new:
            raise NoProgressError("its resumed attempt reported nothing new")
        if cause:
            raise CommandError(cause, output)

    def _why_it_failed(self, code: int) -> str | None:
        label, error = self._task.label, self._metrics.closing_error()
        if code:
            lines = self._metrics.last_lines
            said = [line for line in lines if not line.startswith("Set the environment var")]
            ending = f": {said[-1].strip()}" if said else ""
            return f"{label} {describe_exit(code)}{ending}"
        for crash in self._workspace.record.usage.crashes:
            span = crash.output_start, crash.output_end
            if crash.has_logged or self._metrics.has_reports_between(*span):
                ending = f": {error}" if error else ""
                return f"{crash.name} {describe_exit(crash.code)} inside {label}{ending}"
        if error:
            return f"{label} exited with code 0, but its output ends in a traceback: {error}"
        return None


def _is_as_before(now: Points, earlier: Points) -> bool:
    """Return whether an attempt got no further than the earlier ones.

    If their only report has changed its values, the script has worked on its own result.
    """
    if len(now) == len(earlier) == 1:
        return now[0].step == earlier[0].step and now[0].values.keys() == earlier[0].values.keys()
    return now.shared_start(earlier) == len(now) == len(earlier)
