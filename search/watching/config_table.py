"""The live page's table of one sweep's configs by seeds: filtered, sorted, and cut into pages."""

from collections.abc import Mapping, Sequence
from typing import Any

from gensweep.analysis.text import format_metric, format_value
from gensweep.search.definition.samplers import GRID
from gensweep.search.definition.stored_spec import NO_TASK
from gensweep.search.results.stages import position_of
from gensweep.search.results.tables import mean_text
from gensweep.search.store.records import ConfigRecord, RunRecord
from gensweep.search.watching.choices import COLORS, Filters, Ticks, is_number, page_asked
from gensweep.search.watching.followed import Followed

_PAGE_ROWS = 50
_MOST_LEVELS = 60


class ConfigTable:
    """`prefix` is empty for the page's own sweep, and like `other/` for one laid over it."""

    def __init__(self, followed: Followed, address: Mapping[str, str], prefix: str = "") -> None:
        self.followed, self.history, self.prefix = followed, followed.history, prefix
        self.answer, self.lines = followed.answer()
        self._address, history = address, followed.history
        self.configs = [config for config in history.configs_in_order() if not config.dropped]
        self.runs: dict[str, list[RunRecord]] = {config.key: [] for config in self.configs}
        for run in followed.runs:
            self.runs[run.key].append(run)
        self.is_search = bool(history.goals.objective) and (
            history.spec.sampler not in (None, GRID) or history.rules.seeds_vary
        )
        self._trains = NO_TASK not in history.spec.tasks
        self._settings = {config.key: self._setting(config) for config in self.configs}
        self.parameters = list(dict.fromkeys(n for own in self._settings.values() for n in own))
        filters = Filters({} if prefix else address)
        self.chosen = self._in_order(
            [c for c in self.configs if filters.admit(self._settings[c.key])]
        )
        self.pages = max(1, -(-len(self.chosen) // _PAGE_ROWS))
        self.page_key = "page2" if prefix else "page"
        self.page = page_asked(address, self.page_key, self.pages)

    def _setting(self, config: ConfigRecord) -> dict[str, Any]:
        task = {"task": config.task} if len(self.history.spec.tasks) > 1 else {}
        return task | config.setting

    def name_of(self, config: ConfigRecord) -> str:
        """Return what the address calls a config."""
        return f"{self.prefix}{config.number}"

    def is_running(self, config: ConfigRecord) -> bool:
        return any(self.followed.status(run) == "running" for run in self.runs[config.key])

    def _in_order(self, configs: list[ConfigRecord]) -> list[ConfigRecord]:
        """Return a grid in its own order, and a search with what runs first and then its best."""
        along = self.answer.along
        if along:
            return sorted((c for c in configs if self.runs[c.key]), key=lambda c: c.picked[along])
        ranked = self.history.ranked().values() if self.is_search else ()
        ranks = {s.config.key: place for own in ranked for place, s in enumerate(own)}
        return sorted(
            configs,
            key=lambda c: (
                c.role == "trial",
                self.is_search and not self.is_running(c),
                ranks.get(c.key, len(configs)),
            ),
        )

    def sort(self, metric: str) -> None:
        """Order it by the column that the address names. Configs with no value there come last."""
        asked = self._address.get("sort", "")
        if not asked:
            return
        values = {c.key: self._value(c, asked.removeprefix("-"), metric) for c in self.chosen}
        known = [config for config in self.chosen if values[config.key] is not None]
        known.sort(key=lambda config: _rank(values[config.key]), reverse=asked.startswith("-"))
        self.chosen = known + [config for config in self.chosen if values[config.key] is None]

    def _value(self, config: ConfigRecord, column: str, metric: str) -> Any:
        if column == "mean":
            return self.history.summary(config.key).value(metric)
        if column == "seeds":
            return len(self.history.summary(config.key).finished)
        if column == "config":
            return config.number
        return self._settings[config.key].get(column.removeprefix("param."))

    @property
    def shown(self) -> list[ConfigRecord]:
        return self.chosen[(self.page - 1) * _PAGE_ROWS :][:_PAGE_ROWS]

    def filters(self) -> list[dict[str, Any]]:
        """Return each parameter's values, if they are few, and its range, if they are numbers."""
        filters = []
        for name in self.parameters:
            values = (own[name] for own in self._settings.values() if name in own)
            levels = {format_value(value): value for value in values}
            texts = sorted(levels, key=lambda text: _rank(levels[text]))
            is_numeric = len(texts) > 2 and all(map(is_number, levels.values()))
            is_listed = 1 < len(texts) <= _MOST_LEVELS
            if is_numeric and self.is_search and 2 * len(texts) > len(self.configs):
                is_listed = False  # each config has a value of its own
            ends = (texts[0], texts[-1]) if is_numeric else None
            filters.append({"name": name, "levels": texts if is_listed else [], "ends": ends})
        return [own for own in filters if own["levels"] or own["ends"]]

    def rows(self, metric: str, ticks: Ticks, drawn: Ticks) -> list[dict[str, Any]]:
        """`ticks` are the reader's, and `drawn` those whose curves the chart has."""
        best, rows = {summary.config.key for summary in self.followed.best}, []
        for config in self.shown:
            name, summary = self.name_of(config), self.history.summary(config.key)
            setting, mark = self._settings[config.key], ""
            if config.key in best:
                mark = "on the front" if len(self.history.goals.objective) > 1 else "best"
            elif config.role == "trial":
                mark = "trial"
            elif summary.status == "finished" and not self.history.goals.feasible(summary):
                mark = "infeasible"
            color = drawn.colors.get(name, ticks.color_for(name))
            rows.append(
                {
                    "number": config.number,
                    "token": f"{name}~{color}",
                    "is_ticked": name in ticks.colors,
                    "color": COLORS[color % len(COLORS)] if name in drawn.colors else "",
                    "setting": {n: format_value(setting.get(n, "")) for n in self.parameters},
                    "mark": mark,
                    "mean": mean_text(self.history, summary, metric),
                    "cells": self._cells(config, self.runs[config.key], metric),
                }
            )
        return rows

    def _cells(
        self, config: ConfigRecord, runs: Sequence[RunRecord], metric: str
    ) -> list[dict[str, Any]]:
        history, followed = self.history, self.followed
        is_planned = not history.rules.seeds_vary and config.role != "trial"
        is_planned = is_planned and config.stopped_at is None and self._trains
        cells: dict[int, dict[str, Any]] = {
            seed: {"title": f"seed {seed}", "status": "waiting", "value": ""}
            for seed in (history.seeds if is_planned else ())
            if not history.is_stood_in_for(config.key, seed)
        }
        for run in runs:
            value, status = format_metric(followed.latest(run, metric)), str(followed.status(run))
            if metric in run.censored:
                value = f"> {run.censored[metric]}"
            note = status
            if status == "running":
                note = position_of(history, run).removeprefix("at ")
                if not history.stage_names:
                    note = "starting" if run.has_old_curve else f"step {run.step:,}"
            elif status == "finished" and history.lacking(run):
                status, note = "unscored", "no score"
            title = f"seed {run.seed}" if run.seed >= 0 else f"run {-run.seed}"
            cells[run.seed] = {
                "title": run.purpose if history.is_auxiliary(run) else title,
                "seed": run.seed,
                "status": status,
                "value": value,
                "note": note,
            }
        return list(cells.values())


def _rank(value: Any) -> tuple[int, float, str]:
    return (0, value, "") if is_number(value) else (1, 0, str(value))
