"""One attempt at a command: start it, follow what it reports, and say how it ended."""

import errno
import json
import os
import shlex
from collections.abc import Generator
from contextlib import closing

from gensweep.data.errors import last_line
from gensweep.trainables.entry.command_task import CommandTask
from gensweep.trainables.metrics.command_metrics import START_MARK, CommandMetrics
from gensweep.trainables.metrics.curve import Event
from gensweep.trainables.metrics.pattern_advice import propose_patterns
from gensweep.trainables.metrics.printed import PrintedMappings
from gensweep.trainables.project.run_files import FILES_FOLDER, OUTPUT_FILE
from gensweep.trainables.run import environment
from gensweep.trainables.run.failures import CommandError, CommandKilledError, describe_exit
from gensweep.trainables.run.kept import KeptProcess
from gensweep.trainables.run.records import RunOrder
from gensweep.trainables.run.workspace import Workspace

_POLL_SECONDS = 0.1


class Attempt:
    """The command writes straight into the run's output file, which keeps all its attempts.

    So it never waits for gensweep, and what it reported before an interruption is read again.
    """

    def __init__(self, task: CommandTask, order: RunOrder, workspace: Workspace) -> None:
        self._task, self._order, self._workspace = task, order, workspace
        printed = PrintedMappings(order.params, order.required_metrics)
        self._metrics = CommandMetrics(task.command, printed, workspace.folder, workspace.copy.home)
        self.sources: dict[str, list[str]] | None = None
        """The metrics that each source gave, once the command has come to a good end."""

    @property
    def remarks(self) -> tuple[str, ...]:
        return tuple(self._metrics.reported.remarks)

    def events(self) -> Generator[object, None, None]:
        """Run the command, and yield its reports. Those of earlier attempts come first."""
        yield from self._metrics.news(has_ended=False, echo=False)
        self._metrics.begin_attempt()
        with closing(self._start()) as process:
            while not process.has_ended(_POLL_SECONDS):
                self._check_workspace()
                yield from self._metrics.news(has_ended=False)
                yield Event.WAITING
            if process.is_out_of_memory:
                cause = f"the system ran out of memory, and killed {self._task.label}"
                raise CommandError(cause, "")
            self._check_workspace()
            yield from self._metrics.news(has_ended=True)
        self._check_ending(process.code or 0)

    def _check_workspace(self) -> None:
        self._workspace.check()
        self._metrics.events_elsewhere = self._workspace.record.usage.events_elsewhere

    def _start(self) -> KeptProcess:
        task, order, workspace = self._task, self._order, self._workspace
        own = workspace.folder / FILES_FOLDER
        words = task.line.fill(order.params, order.seed, own)
        words = [workspace.copy.in_the_copy(word) for word in words]
        task.line.write_file(order.params, order.seed, own)
        variables = environment.for_a_command(task, order, own)
        for_the_loggers = {
            "logged": str(self._metrics.loggers.path),
            "offline": environment.is_offline(variables),
            "dir": str(own),
        }
        shown = shlex.join(words).replace("\n", " ").replace("\r", " ")
        with (workspace.folder / OUTPUT_FILE).open("ab", buffering=0) as output:
            if output.tell():
                output.write(b"\n")
            output.write(f"{START_MARK}{shown}\n".encode())
            return workspace.execute(words, variables, output, for_the_loggers)

    def _check_ending(self, code: int) -> None:
        output = "\n".join(lines := self._metrics.last_lines)
        if code < 0:
            raise CommandKilledError(f"{self._task.label} {describe_exit(code)}", output)
        if code and os.strerror(errno.ENOSPC) in last_line(output):
            raise OSError(errno.ENOSPC, last_line(output))
        if code:
            said = [line for line in lines if not line.startswith("Set the environment var")]
            ending = f": {said[-1].strip()}" if said else ""
            raise CommandError(f"{self._task.label} {describe_exit(code)}{ending}", output)
        self.sources = self._metrics.reported.sources
        if not self._metrics.reported.points:
            raise CommandError(f"{self._task.label} reported nothing. {self._advice()}", output)

    def _advice(self) -> str:
        command = self._task.command
        if command.metrics_file:
            return f"It wrote no numbers to {command.metrics_file} in {{dir}} or its own folder."
        if command.patterns:
            return "No line of its output matches a pattern under `metrics`."
        if proposed := propose_patterns(self._metrics.last_lines):
            return (
                "It prints prose, which gensweep reads only by patterns. If these are its metrics, "
                f"add them to the sweep file and run it again: metrics: {json.dumps(proposed)}"
            )
        return (
            'Have it print lines like {"loss": 0.5}, or log to wandb, TensorBoard or MLflow; or '
            "give `metrics` or `metrics_file`."
        )
