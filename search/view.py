"""Progress on standard error: a live view on a terminal, and plain lines anywhere else."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from gensweep.analysis.text import duration, show
from gensweep.search.ledger import Summary, telling_metrics
from gensweep.search.records import RunRecord
from gensweep.search.scheduler import RunQueue

_REDRAW_SECONDS = 0.5
_HEARTBEAT_SECONDS = 60.0
_ROWS = 12


class View:
    """`quiet` keeps warnings and drops progress."""

    def __init__(self, *, quiet: bool = False) -> None:
        self._console = Console(
            stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        self._quiet = quiet
        self._progress: _Progress | None = None
        self._live: Live | None = None
        self._shown = 0.0
        self._problems: set[str] = set()

    def note(self, text: str) -> None:
        self._console.print(text)

    @contextmanager
    def showing(self, queue: RunQueue, running: Callable[[], list[RunRecord]]) -> Iterator[None]:
        if self._quiet:
            yield
            return
        self._progress, self._shown = _Progress(queue, running), time.monotonic()
        left = queue.remaining()
        self.note(
            f"Sweep {queue.ledger.sweep.name}: "
            + (f"{left} run(s) to train." if left else "searching.")
        )
        if self._console.is_terminal and not self._console.is_dumb_terminal:
            self._live = Live(console=self._console, auto_refresh=False, transient=True)
            self._live.start()
        try:
            yield
        finally:
            if self._live:
                self._live.stop()
            self._progress = self._live = None

    def ended(self, run: RunRecord) -> None:
        if not (progress := self._progress):
            return
        ledger = progress.queue.ledger
        progress.record(run)
        if problem := ledger.problem(run):
            result = "the same error" if problem in self._problems else problem
            self._problems.add(problem)
        elif self._live:
            return
        else:
            names = [
                name
                for name in ledger.objective or telling_metrics([run])[:2]
                if name in run.metrics
            ]
            result = ", ".join(f"{name} {show(run.metrics[name])}" for name in names)
        parts = (f"{ledger.describe_run(run)}: {run.status}", result, progress.time_left())
        self.note(f"[{progress.count()}] " + "; ".join(filter(None, parts)))
        self._shown = time.monotonic()

    def refresh(self) -> None:
        if self._progress:
            self._progress.start_clock_with_first_step()
        waited = time.monotonic() - self._shown
        if self._progress and self._live and waited > _REDRAW_SECONDS:
            self._live.update(self._progress.render(), refresh=True)
        elif self._progress and waited > _HEARTBEAT_SECONDS:
            parts = (f"{len(self._progress.running())} running", self._progress.time_left())
            self.note(f"[{self._progress.count()}] " + "; ".join(filter(None, parts)))
        else:
            return
        self._shown = time.monotonic()


class _Progress:
    def __init__(self, queue: RunQueue, running: Callable[[], list[RunRecord]]) -> None:
        self.queue, self.running = queue, running
        self._started, self._done = time.monotonic(), 0
        self._paced_from = self._started
        self._best: dict[str, Summary] = {}
        self._consider(queue.ledger.summaries())

    def start_clock_with_first_step(self) -> None:
        """The wait for Ray, or for a node, says nothing about the pace of the runs."""
        if not self._done and not any(run.step for run in self.running()):
            self._paced_from = time.monotonic()

    def record(self, run: RunRecord) -> None:
        self._done += 1
        self._consider([self.queue.ledger.summary(run.key)])

    def _consider(self, summaries: list[Summary]) -> None:
        for summary in reversed(self.queue.ledger.ranked([*self._best.values(), *summaries])):
            self._best[summary.config.task] = summary

    def _total(self) -> int | None:
        left = self.queue.remaining()
        return None if left is None else self._done + len(self.running()) + left

    def count(self) -> str:
        return f"{self._done}/{self._total() or '?'}"

    def _made(self) -> float:
        return self._done + sum(run.step / run.steps for run in self.running() if run.steps)

    def time_left(self) -> str:
        elapsed, total, made = time.monotonic() - self._paced_from, self._total(), self._made()
        estimates = [elapsed * (total - made) / made] if total and made and elapsed > 3 else []
        sweep = self.queue.ledger.sweep
        if (hours := sweep.spec["budget"]["hours"]) and not self.queue.confirms:
            estimates.append(3600 * max(0, hours - sweep.spent.get("hours", 0)))
        return f"about {duration(min(estimates))} left" if estimates and self._done != total else ""

    def render(self) -> RenderableType:
        ledger, running = self.queue.ledger, self.running()
        rows = Table.grid(padding=(0, 2))
        elapsed = f"{duration(time.monotonic() - self._started)} so far"
        timing = ", ".join(filter(None, (elapsed, self.time_left())))
        bar = ProgressBar(self._total(), self._made(), width=20)
        rows.add_row(Text(f"{self.count()} runs", "bold"), bar, Text(timing))
        for run in running[:_ROWS]:
            step = (
                f"step {run.step}" + f"/{run.steps}" * bool(run.steps) if run.step else "starting"
            )
            name = Text(f"  {ledger.describe_run(run)}", no_wrap=True, overflow="ellipsis")
            rows.add_row(
                name, ProgressBar(run.steps or 1, run.step * bool(run.steps), width=20), Text(step)
            )
        more = [Text(f"  and {len(running) - _ROWS} more")] * (len(running) > _ROWS)
        best = [
            Text(f"Best so far: {ledger.describe(s.config.key)}: {ledger.scores(s)}", "green")
            for s in self._best.values()
        ]
        return Group(rows, *more, *best)
