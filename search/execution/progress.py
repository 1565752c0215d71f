"""Progress on standard error: a live view on a terminal, and plain lines anywhere else."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from gensweep.analysis.text import duration, format_value
from gensweep.search.execution.time_left import TimeLeft
from gensweep.search.questions.scores import Summary, default_display_metrics
from gensweep.search.scheduling.scheduler import Scheduler
from gensweep.search.store.records import RunRecord, StageRecord
from gensweep.search.terminal import plain_text, say
from gensweep.trainables.metrics.curve import CurvePoint

_REDRAW_SECONDS = 0.5
_HEARTBEAT_SECONDS = 60.0
_ROWS = 12

# A silence is worth a warning when it is several times the longest that any run has come back
# from. Until a run has finished there is no such measure.
_SILENCE_FACTOR = 4
_LEAST_SILENCE_SECONDS, _FIRST_SILENCE_SECONDS = 20.0, 600.0


class ProgressView:
    """What the user sees of one start of a sweep. `quiet` keeps warnings and drops progress."""

    def __init__(self, scheduler: Scheduler, *, quiet: bool) -> None:
        self._scheduler, self._history, self._quiet = scheduler, scheduler.history, quiet
        self._running: Callable[[], list[RunRecord]] = list
        self._runs_left: Callable[[], int | None] = scheduler.runs_left
        self._live: Live | None = None
        self._started = self._shown = time.monotonic()
        self._pace = TimeLeft(list(self._history.spec.tasks))
        for run in self._history.all_runs():
            self._pace.recall(run, self._history.configs[run.key].task)
        self._done = 0
        self._latest: dict[str, dict[str, float]] = {}
        self._best: dict[str, Summary] = {}
        self._problems: set[str] = set()
        self._silences = _Silences()
        self.awaiting = ""

    @contextmanager
    def showing(
        self,
        running: Callable[[], list[RunRecord]],
        runs_left: Callable[[], int | None],
        may_redraw: bool,
    ) -> Iterator[None]:
        self._running, self._runs_left = running, runs_left
        if not self._quiet:
            self._consider(self._history.summaries())
            left = self._runs_left()
            to_do = f"{left} run(s) to train" if left else "searching"
            say(f"Sweep {self._history.sweep.name}: {to_do}.")
            console = Console(stderr=True, markup=False, highlight=False, emoji=False)
            if may_redraw and console.is_terminal and not console.is_dumb_terminal:
                self._live = Live(console=console, auto_refresh=False, transient=True)
                self._live.start()
        try:
            yield
        finally:
            if self._live:
                with suppress(OSError):  # the terminal may be gone
                    self._live.stop()

    def wait_for(self, note: str) -> None:
        """Say what the sweep is waiting for; nothing, once that is over."""
        self.awaiting = note
        if note:
            say(note)

    def tell(self, lines: Iterable[str]) -> None:
        for line in () if self._quiet else lines:
            say(line)

    def started(self, run: RunRecord) -> None:
        self._pace.started(run, self._history.configs[run.key].task)

    def heard(self, run: RunRecord, points: Sequence[CurvePoint]) -> None:
        for point in points:
            self._latest.setdefault(run.uid, {}).update(point.metrics)
        self._silences.broken(run.uid)

    def silent(self, run: RunRecord, seconds: float) -> None:
        if self._silences.is_newly_long(run.uid, seconds, any_finished=self._done > 0):
            say(
                f"Warning: {self._history.describe_run(run)} has been silent for "
                f"{duration(seconds)}, and may hang. A sweep with timeout_minutes ends such a run, "
                "and shows its stack."
            )

    def left(self, run: RunRecord) -> None:
        """The run is no longer in flight, and will be started again."""
        self._silences.forget(run.uid)
        self._latest.pop(run.uid, None)

    def stage_ended(self, run: RunRecord, stage: StageRecord) -> None:
        """A stage that ran on behalf of this run is no longer in flight."""
        self.left(run)
        name = next(reversed(run.stages))
        is_last = name == self._history.stage_names[-1]
        if stage.status == "finished" and not (is_last or self._quiet or self._live):
            seconds = duration(stage.metrics["time/wall_s"])
            say(f"Stage {self._history.describe_stage(name, stage)}: finished in {seconds}")

    def ended(self, run: RunRecord) -> None:
        self.left(run)
        self._pace.ended(run)
        if run.status == "paused":
            return
        self._done += 1
        if self._quiet:
            return
        self._consider([self._history.summary(run.key)])
        if problem := self._history.problem(run):
            result = "the same error" if problem in self._problems else problem
            self._problems.add(problem)
        elif self._live:
            return
        else:
            names = (
                self._history.required_metrics(run.purpose) or default_display_metrics([run])[:2]
            )
            result = ", ".join(
                f"{n} {format_value(run.metrics.get(n, 'not reached'))}"
                for n in names
                if n in run.metrics or n in run.censored
            )
        self._say_line(f"{self._history.describe_run(run)}: {run.status}", result)

    def refresh(self) -> None:
        if self._quiet:
            return
        waited = time.monotonic() - self._shown
        if self._live and waited > _REDRAW_SECONDS:
            with suppress(OSError):
                self._live.update(self._render(), refresh=True)
            self._shown = time.monotonic()
        elif waited > _HEARTBEAT_SECONDS:
            self._shown = time.monotonic()
            self._say_line(f"{len(self._running())} running")
            for run in self._running():
                say(f"  {self._history.describe_run(run)}: {self._position(run)}")

    def _position(self, run: RunRecord) -> str:
        """Return a running run's step, and the latest values of a few of its metrics."""
        latest = self._latest.get(run.uid, {})
        wanted = [name for name in self._history.required_metrics(run.purpose) if name in latest]
        values = (
            f"{n} {format_value(latest[n])}" for n in [*dict.fromkeys([*wanted, *latest])][:2]
        )
        step = f"step {run.step}/{run.steps}" if run.steps else f"step {run.step}"
        position = ", ".join([step, *values]) if run.step or latest else "starting"
        if run.stages:
            name = next(reversed(run.stages))
            return f"{name}: {position}" if run.step or latest else name
        return position

    def _consider(self, summaries: list[Summary]) -> None:
        if not self._history.rules.seeds_vary:  # or the highest mean is often one lucky seed
            self._best = self._history.goals.best([*self._best.values(), *summaries])

    def _say_line(self, *parts: str) -> None:
        say(f"[{self._count()}] " + "; ".join(filter(None, (*parts, self.time_left()))))

    def _total(self) -> int | None:
        left = self._runs_left()
        return None if left is None else self._done + len(self._running()) + left

    def _count(self) -> str:
        return f"{self._done}/{self._total() or '?'}"

    def _made(self) -> float:
        return self._done + sum(run.step / run.steps for run in self._running() if run.steps)

    def time_left(self) -> str:
        """Return the time left in words, for the terminal and for the live page."""
        if self._silences.long:
            return f"{len(self._silences.long)} silent, so the time left is unknown"
        waiting = self._runs_left()
        paced = None if waiting is None else self._pace.seconds(self._running(), waiting)
        estimates = [paced] if paced else []
        sweep = self._history.sweep
        if (hours := sweep.spec.budget.hours) and self._scheduler.question:
            estimates.append(3600 * max(0, hours - sweep.spent.get("hours", 0)))
        if not estimates and self._pace.is_held_up:
            return "a run is slower than the others, so the time left is unknown"
        if not estimates or min(estimates) < 1 or self._done == self._total():
            return ""
        may_end_early = self._history.rules.seeds_vary or sweep.spec.early_stopping
        about = "up to about" if may_end_early else "about"
        return f"{about if paced else 'at most'} {duration(min(estimates))} left"

    def _render(self) -> RenderableType:
        history, running = self._history, self._running()
        rows = Table.grid(padding=(0, 2))
        elapsed = f"{duration(time.monotonic() - self._started)} so far"
        timing = ", ".join(filter(None, (elapsed, self.time_left())))
        bar = ProgressBar(self._total(), self._made(), width=20)
        rows.add_row(plain_text(f"{self._count()} runs", "bold"), bar, plain_text(timing))
        for run in running[:_ROWS]:
            name = plain_text(f"  {history.describe_run(run)}")
            name.no_wrap, name.overflow = True, "ellipsis"
            bar = ProgressBar(run.steps or 1, run.step if run.steps else 0, width=20)
            rows.add_row(name, bar, plain_text(self._position(run)))
        lines = [plain_text(f"  and {len(running) - _ROWS} more")] if len(running) > _ROWS else []
        for best in self._best.values():
            text = f"Best so far: {history.describe(best.config.key)}: {history.scores(best)}"
            lines.append(plain_text(text, "green"))
        return Group(rows, *lines)


class _Silences:
    """How long each run has been silent, and which of them for suspiciously long."""

    def __init__(self) -> None:
        self.long: set[str] = set()
        self._current: dict[str, float] = {}
        self._longest_broken = 0.0

    def is_newly_long(self, uid: str, seconds: float, *, any_finished: bool) -> bool:
        if seconds < self._current.get(uid, 0):  # it has printed something meanwhile
            self.broken(uid)
        self._current[uid] = seconds
        least = _LEAST_SILENCE_SECONDS if any_finished else _FIRST_SILENCE_SECONDS
        if uid in self.long or seconds < max(least, _SILENCE_FACTOR * self._longest_broken):
            return False
        self.long.add(uid)
        return True

    def broken(self, uid: str) -> None:
        self._longest_broken = max(self._longest_broken, self._current.get(uid, 0))
        self.forget(uid)

    def forget(self, uid: str) -> None:
        self._current.pop(uid, None)
        self.long.discard(uid)
