"""A sweep that is read again and again, each time only as far as it has changed."""

import shlex
import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from gensweep.analysis.text import format_metric
from gensweep.search.questions.answer import Answer
from gensweep.search.questions.registry import StoredHistory
from gensweep.search.questions.scores import Summary
from gensweep.search.results.answers import findings
from gensweep.search.results.code_changes import CodeOnRecord, changes_since, code_on_record
from gensweep.search.results.failures import Cause, causes_of
from gensweep.search.results.stages import stage_counts
from gensweep.search.results.status import state_of
from gensweep.search.store.database import Store
from gensweep.search.store.drivers import last_driver
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import FAILURES, OVER, RunRecord, RunStatus, SweepRecord

Series = dict[int, float]  # a metric's values by step

_FRESH_BEAT_SECONDS = 5
_KEPT_CURVES = 400
_MOST_NAMED = 5


class Followed:
    """One sweep's records, with the curves that were last asked for."""

    def __init__(self, store: Store, sweep: SweepRecord) -> None:
        self._ledger = Ledger(store, sweep)
        self.history, self.is_live = StoredHistory(self._ledger), False
        self._curves = OrderedDict[str, tuple[object, int, dict[str, Series]]]()
        self.best: list[Summary] = []
        """The best configs, as of the last `answer`; see `History.leaders`."""
        self.causes: list[Cause] = []
        """Why runs gave no score, as of then."""
        self._answer: tuple[object, Answer, list[str]] | None = None
        self._code: tuple[object, list[CodeOnRecord]] | None = None

    def catch_up(self, store: Store, sweep: SweepRecord) -> bool:
        """Read what has changed. Returns False if the sweep must be read anew instead."""
        ledger = self._ledger
        known = ledger.sweep
        if (sweep.uid, sweep.spec, sweep.replaced) != (known.uid, known.spec, known.replaced):
            return False
        vars(self).pop("runs", None)
        ledger.store, ledger.sweep, self.history.sweep = store, sweep, sweep
        with store.transaction(write=False):
            ledger.refresh()
            ledger.vouches[:] = store.vouches()
            has_lost_runs = store.count_runs(sweep.uid) != sum(map(len, ledger.runs.values()))
        # A fresh beat spares the wait for a lock that is held.
        driver = last_driver(store.folder, sweep.name)
        is_beating = driver is not None and abs(time.time() - driver.time) < _FRESH_BEAT_SECONDS
        self.is_live = is_beating or (sweep.state == "running" and store.is_live(sweep.name))
        return not has_lost_runs

    def status(self, run: RunRecord) -> RunStatus:
        return "killed" if run.status == "running" and not self.is_live else run.status

    def curves(self, run: RunRecord) -> dict[str, Series]:
        """Return each metric's curve. Of a running run only the new points are read."""
        attempts = [run, *self.history.stages_of(run).values()]
        if run.status == "running" and any(attempt.has_old_curve for attempt in attempts):
            return {}
        edits = [attempt.curve_edits for attempt in attempts]
        stamp = run.status, run.ended, self.history.sweep.state, edits
        earlier, count, series = self._curves.pop(run.uid, (None, 0, {}))
        if earlier != stamp:
            count, series = 0, defaultdict(dict)
        if earlier != stamp or run.status == "running":
            for step, _, metrics in self._ledger.store.points(run, count):
                count += 1
                for name, value in metrics.items():
                    series[name][step] = value
        self._curves[run.uid] = stamp, count, series
        if len(self._curves) > _KEPT_CURVES:
            self._curves.popitem(last=False)
        return dict(series)

    def latest(self, run: RunRecord, metric: str) -> float | None:
        """Return a run's result, or else what it last reported."""
        if run.status == "finished":
            return run.metrics.get(metric)
        return next(reversed(self.curves(run).get(metric, {}).values()), None)

    def answer(self) -> tuple[Answer, list[str]]:
        """Return the question's answer, and the lines that say it."""
        ended = [(r.uid, len(r.metrics), r.copy_of) for r in self.runs if r.status in OVER]
        state = ended, self._code_changes(len(ended)), self.history.edit_sentences
        if self._answer is None or self._answer[0] != state:
            self.best, self.causes = self.history.leaders(), causes_of(self.history, self.runs)
            lines = [*self._leaders(), *findings(self.history)] if ended else []
            self._answer = state, self.history.answer(), lines
        return self._answer[1:]

    def _code_changes(self, ended: int) -> list[str]:
        stamp = ended, len(self.history.vouches), self.history.edit_sentences
        if self._code is None or self._code[0] != stamp:
            self._code = stamp, code_on_record(self.history)
        return list(changes_since(self.history.sweep.name, self._code[1]))

    def _leaders(self) -> Iterator[str]:
        history = self.history
        if history.rules.finding_columns:
            return
        named = [f"{history.describe(s.config.key)}: {history.scores(s)}" for s in self.best]
        if len(history.goals.objective) > 1 and named:
            yield f"{len(named)} config(s) are on the front, unbeaten on all objectives:"
            pairs = zip(self.best[:_MOST_NAMED], named, strict=False)
            yield from (f"  {summary.config.number}: {text}" for summary, text in pairs)
            if len(named) > _MOST_NAMED:
                yield "  The table marks the others."
        elif not history.spec.across:
            yield from (f"The best config is {text}." for text in named)
        for task in () if history.goals.objective else history.spec.tasks:
            for metric in history.main_metrics(task)[:1]:
                own = (s for s in history.summaries() if s.config.task == task)
                means = {s.config.key: s.metrics[metric][0] for s in own if metric in s.metrics}
                ends = dict.fromkeys(
                    pick(means, key=means.__getitem__) for pick in (min, max) if means
                )
                parts = [f"{format_metric(means[key])} at {history.describe(key)}" for key in ends]
                if parts:
                    verb = "runs from" if parts[1:] else "is"
                    yield f"The mean {metric} {verb} {' to '.join(parts)}."

    @cached_property
    def runs(self) -> list[RunRecord]:
        """The runs that its question asked for, those that it only chooses by included."""
        history = self.history
        kept = (run for run in history.all_runs() if not history.configs[run.key].dropped)
        return [r for r in kept if history.is_auxiliary(r) or history.rules.counts(history, r)]

    def progress(self) -> dict[str, Any]:
        runs, sweep = self.runs, self.history.sweep
        counts = Counter[str](map(self.status, runs))
        over = len(runs) - counts["running"] - counts["killed"]
        is_done = sweep.state == "done" and not self.is_live
        planned = max(len(runs), 0 if is_done else sweep.spec.planned_runs or 0)
        return {
            "state": state_of(self.history, self.is_live),
            "is_provisional": not is_done,
            "over": over,
            "planned": planned if is_done or sweep.spec.planned_runs else None,
            "running": counts["running"],
            "stages": stage_counts(self.history, runs),
            "failed": sum(counts[status] for status in FAILURES),
            "unscored": sum(run.status == "finished" for c in self.causes for run in c.runs),
            "left": sweep.time_left if self.is_live else "",
            "to_go_on": "" if is_done or self.is_live else shlex.join(sweep.command_line),
        }
