"""The live page's charts of one sweep, and of another that is laid over it."""

from collections.abc import Iterator, Mapping

from gensweep.analysis.text import format_value
from gensweep.search.store.records import FAILURES, ConfigRecord
from gensweep.search.watching import plots
from gensweep.search.watching.choices import COLORS, MOST_TICKED, Ticks
from gensweep.search.watching.config_table import ConfigTable
from gensweep.search.watching.followed import Followed

_MOST_CONFIGS, _MOST_RUNS = 7, 60  # whose curves are drawn, until the reader ticks some
_LONGEST_NAME = 30  # in a legend


class SweepView:
    """One sweep, as the keys of an address narrow it down."""

    def __init__(
        self, followed: Followed, address: Mapping[str, str], other: Followed | None = None
    ) -> None:
        self.own = ConfigTable(followed, address)
        self.tables = [self.own]
        if other:
            self.tables.append(ConfigTable(other, address, f"{other.history.sweep.name}/"))
        history = followed.history
        self._main = [name for task in history.spec.tasks for name in history.main_metrics(task)]
        self.ticks, self.drawn = Ticks(address), Ticks(address)
        for table in self.tables:
            table.sort(address.get("metric") or next(iter(self._main), ""))
        self._to_draw = self._ticked() or self._some_to_begin_with()
        self.metrics = self._metrics()
        self.metric = address.get("metric") or next(iter(self.metrics), "")

    def _ticked(self) -> list[tuple[ConfigTable, ConfigRecord]]:
        every = ((table, config) for table in self.tables for config in table.configs)
        return [(table, c) for table, c in every if table.name_of(c) in self.ticks.colors]

    def _some_to_begin_with(self) -> list[tuple[ConfigTable, ConfigRecord]]:
        """Return the configs that run and a spread of this page's, with the other sweep's twins."""
        own, most = self.own, _MOST_CONFIGS // len(self.tables)
        begun = [config for config in own.shown if own.runs[config.key]]
        spread = begun if own.is_search else begun[:: max(1, len(begun) // most)]
        elsewhere = own.chosen if own.page == 1 else own.shown
        picked, runs = dict[str, ConfigRecord](), 0
        for config in (*filter(own.is_running, elsewhere), *spread):
            if config.key not in picked and len(picked) < most and runs < _MOST_RUNS:
                picked[config.key], runs = config, runs + len(own.runs[config.key])
        pairs = [(own, config) for config in sorted(picked.values(), key=lambda c: c.number)]
        for table in self.tables[1:]:
            twins = [
                c for c in table.configs if any(c.setting == p.setting for p in picked.values())
            ]
            pairs += [(table, config) for config in (twins or table.chosen)[:most]]
        self.drawn.colors.clear()
        for table, config in pairs:
            self.drawn.add(table.name_of(config))
        return pairs

    def _metrics(self) -> list[str]:
        runs = [(t.followed, run) for t, config in self._to_draw for run in t.runs[config.key]]
        reported = [n for own, run in runs[:_MOST_RUNS] for n in (*own.curves(run), *run.metrics)]
        goals = (*self._main, *self.own.history.required_metrics())
        return list(dict.fromkeys([*(name for name in goals if name in reported), *reported]))

    def curves(self) -> tuple[plots.Plot, str]:
        """Return the chart of the chosen metric, and its caption."""
        lines = [line for pair in self._to_draw for line in self._line(*pair)]
        if not lines:
            return plots.curves([], self.metric), "There is no curve yet."
        caption = "Thin lines are seeds, and thick ones their mean. Drag to zoom in."
        if any(line.failed for line in lines):
            caption += " A dotted seed has failed or diverged, and is left out of the mean."
        if len(self.tables) > 1:
            caption += f" Dashed lines are those of {self.tables[1].history.sweep.name}."
        begun = sum(bool(self.own.runs[config.key]) for config in self.own.chosen)
        if len(self.ticks.colors) >= MOST_TICKED:
            caption += f" At most {MOST_TICKED} configs are drawn."
        elif not self.ticks.colors and len(self._to_draw) < begun:
            caption += f" These are a few of {begun:,} configs. Tick those that you want to see."
        return plots.curves(lines, self.metric), caption

    def _line(self, table: ConfigTable, config: ConfigRecord) -> Iterator[plots.Line]:
        history, name = table.history, table.name_of(config)
        full = f"{name}: {history.describe(config.key)}"
        values = f"{name}: {', '.join(map(format_value, config.setting.values()))}"
        short = next((t for t in (full, values) if len(t) <= _LONGEST_NAME), f"config {name}")
        line = plots.Line(
            short, full, COLORS[self.drawn.colors[name] % len(COLORS)], bool(table.prefix)
        )
        runs = table.runs[config.key][:_MOST_RUNS]
        for run in [run for run in runs if not history.is_auxiliary(run)] or runs:
            final = {run.step: run.metrics[self.metric]} if self.metric in run.metrics else {}
            series = table.followed.curves(run).get(self.metric) or final
            if series:
                line.seeds[run.seed] = series
                if run.status in ("running", "killed"):
                    line.unfinished.add(run.seed)
                elif run.status in FAILURES:
                    line.failed.add(run.seed)
        if line.seeds:
            yield line

    def overview(self) -> plots.Plot | None:
        """Return the chart that suits a search, or a question about one parameter."""
        own, goals = self.own, self.own.history.goals
        if not (own.answer.along or own.is_search or len(goals.objective) > 1):
            return None
        summaries = [own.history.summary(c.key) for c in own.chosen if c.role != "trial"]
        if own.answer.along:
            metric = own.history.required_metrics()[0]
            return plots.runs_along(own.followed, summaries, own.answer.along, metric)
        if len(goals.objective) > 1:
            return plots.front(summaries, goals, own.followed.best)
        return plots.search_progress(summaries, goals)
