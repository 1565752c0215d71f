"""What the page shows of one sweep: its answer, its curves, and its configs by seeds."""

from collections.abc import Mapping, Sequence
from typing import Any

from gensweep.analysis.text import format_metric, format_value
from gensweep.search.definition.samplers import GRID
from gensweep.search.questions.scores import Summary
from gensweep.search.results.stages import position_of
from gensweep.search.results.tables import mean_text
from gensweep.search.store.records import ConfigRecord, RunRecord
from gensweep.search.watching import plots
from gensweep.search.watching.followed import Followed, Series

FILTER = "is."  # with a parameter's name, a key of the address
_PAGE_ROWS = 50
_MOST_CONFIGS, _MOST_RUNS = 7, 60  # whose curves are drawn
_MOST_LEVELS = 60
_MARKS = {"trial": "trial"}


class SweepView:
    """One sweep, as the keys of an address narrow it down."""

    def __init__(self, followed: Followed, address: Mapping[str, str]) -> None:
        self._followed, self._history, self._address = followed, followed.history, address
        history = self._history
        self.answer, self.lines = followed.answer()
        self._configs = [c for c in history.configs_in_order() if not c.dropped]
        self._runs: dict[str, list[RunRecord]] = {config.key: [] for config in self._configs}
        for run in followed.runs:
            self._runs[run.key].append(run)
        self._is_search = bool(history.goals.objective) and (
            history.spec.sampler not in (None, GRID) or history.rules.seeds_vary
        )
        wanted = {
            key.removeprefix(FILTER): v for key, v in address.items() if key.startswith(FILTER)
        }
        self.chosen = self._in_order(
            [c for c in self._configs if wanted.items() <= self._setting(c).items()]
        )
        pages = max(1, -(-len(self.chosen) // _PAGE_ROWS))
        asked = address.get("page", "")
        self.page, self.pages = min(pages, max(1, int(asked) if asked.isdecimal() else 1)), pages
        self._shown = self.chosen[(self.page - 1) * _PAGE_ROWS :][:_PAGE_ROWS]
        self._drawn = self._to_draw()
        self.metrics = self._metrics()
        self.metric = address.get("metric") or next(iter(self.metrics), "")

    def _setting(self, config: ConfigRecord) -> dict[str, str]:
        task = {"task": config.task} if len(self._history.spec.tasks) > 1 else {}
        return task | {name: format_value(value) for name, value in config.setting.items()}

    def _is_running(self, config: ConfigRecord) -> bool:
        return any(self._followed.status(run) == "running" for run in self._runs[config.key])

    def _in_order(self, configs: list[ConfigRecord]) -> list[ConfigRecord]:
        """Return a grid in its own order, and a search with what runs first and then its best."""
        if along := self.answer.along:
            return sorted((c for c in configs if self._runs[c.key]), key=lambda c: c.picked[along])
        ranked = self._history.ranked().values() if self._is_search else ()
        ranks = {s.config.key: place for own in ranked for place, s in enumerate(own)}
        return sorted(
            configs,
            key=lambda c: (
                c.role == "trial",
                self._is_search and not self._is_running(c),
                ranks.get(c.key, len(configs)),
            ),
        )

    def _to_draw(self) -> list[ConfigRecord]:
        """Return the configs of this page of the grid, or a few: those that run, and a spread."""
        begun = [config for config in self._shown if self._runs[config.key]]
        spread = begun if self._is_search else begun[:: max(1, len(begun) // _MOST_CONFIGS)]
        elsewhere = self.chosen if self.page == 1 else self._shown
        drawn, runs = dict[str, ConfigRecord](), 0
        for config in (*filter(self._is_running, elsewhere), *spread):
            if config.key not in drawn and len(drawn) < _MOST_CONFIGS and runs < _MOST_RUNS:
                drawn[config.key], runs = config, runs + len(self._runs[config.key])
        return sorted(drawn.values(), key=lambda config: config.number)

    def _metrics(self) -> list[str]:
        history, runs = self._history, [run for c in self._drawn for run in self._runs[c.key]]
        reported = [
            n for run in runs[:_MOST_RUNS] for n in (*self._followed.curves(run), *run.metrics)
        ]
        main = [n for task in history.spec.tasks for n in history.main_metrics(task)]
        leading = [n for n in (*main, *history.required_metrics()) if n in reported]
        return list(dict.fromkeys([*leading, *reported]))

    def filters(self) -> dict[str, list[str]]:
        """Return each parameter's values, if it has few enough to choose from."""
        levels: dict[str, dict[str, Any]] = {}
        for config in self._configs:
            for name, text in self._setting(config).items():
                levels.setdefault(name, {})[text] = config.setting.get(name)
        return {
            name: sorted(
                own, key=lambda t: (0, own[t]) if isinstance(own[t], int | float) else (1, 0)
            )
            for name, own in levels.items()
            if 1 < len(own) <= _MOST_LEVELS
        }

    def curves(self) -> tuple[plots.Plot, str]:
        """Return the chart of the chosen metric, and its caption."""
        by_config: dict[str, dict[int, Series]] = {}
        running = set()
        for config in self._drawn:
            runs = self._runs[config.key][:_MOST_RUNS]
            for run in [run for run in runs if not self._history.is_auxiliary(run)] or runs:
                final = {run.step: run.metrics[self.metric]} if self.metric in run.metrics else {}
                if series := self._followed.curves(run).get(self.metric) or final:
                    name = f"{config.number}: {self._history.describe(config.key)}"
                    by_config.setdefault(name, {})[run.seed] = series
                    if run.status in ("running", "killed"):
                        running.add((name, run.seed))
        caption = "Thin lines are seeds, and thick ones their mean. Drag to zoom in."
        if len(self._drawn) < (begun := sum(bool(self._runs[c.key]) for c in self.chosen)):
            caption += f" These are {len(self._drawn)} of {begun:,} configs; filter to see others."
        return plots.curves(
            by_config, self.metric, running
        ), caption if by_config else "There is no curve yet."

    def overview(self) -> plots.Plot | None:
        """Return the chart that suits a search, or a question about one parameter."""
        history = self._history
        if not (self.answer.along or self._is_search):
            return None
        summaries = [history.summary(c.key) for c in self.chosen if c.role != "trial"]
        if self.answer.along:
            metric = history.required_metrics()[0]
            return plots.runs_along(self._followed, summaries, self.answer.along, metric)
        return plots.search_progress(summaries, *next(iter(history.goals.objective.items())))

    def rows(self) -> list[dict[str, Any]]:
        best = {summary.config.key for summary in self._followed.best}
        return [
            {
                "number": config.number,
                "name": self._history.describe(config.key),
                "mark": "best" if config.key in best else _MARKS.get(config.role, ""),
                "mean": self._mean(self._history.summary(config.key)),
                "cells": self._cells(config, self._runs[config.key]),
            }
            for config in self._shown
        ]

    def _mean(self, summary: Summary) -> str:
        return mean_text(self._history, summary, self.metric)

    def _cells(self, config: ConfigRecord, runs: Sequence[RunRecord]) -> list[dict[str, Any]]:
        history, followed = self._history, self._followed
        is_planned = not history.rules.seeds_vary and config.role != "trial"
        cells: dict[int, dict[str, Any]] = {
            seed: {"title": f"seed {seed}", "status": "waiting", "value": ""}
            for seed in (history.seeds if is_planned and config.stopped_at is None else ())
        }
        for run in runs:
            value = format_metric(followed.latest(run, self.metric))
            if self.metric in run.censored:
                value = f"> {run.censored[self.metric]}"
            step = f"step {run.step:,}" if run.status == "running" else ""
            if step and history.stage_names:
                step = position_of(history, run).removeprefix("at ")
            cells[run.seed] = {
                "title": run.purpose if history.is_auxiliary(run) else f"seed {run.seed}",
                "seed": run.seed,
                "status": followed.status(run),
                "value": value,
                "step": step,
            }
        return list(cells.values())
