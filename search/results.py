"""A sweep's results as flat rows and as DataFrames."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gensweep.data.cache import store_folder
from gensweep.data.errors import InputError
from gensweep.search.ledger import Ledger, Summary
from gensweep.search.records import ConfigRecord, RunRecord
from gensweep.search.store import Store
from gensweep.trainables.records import WEIGHTS_FILE
from gensweep.trainables.tensor_files import load

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
_RESERVED = {"config", "task", "status", "n", "seed", "feasible", "pareto", "reused_from", "error"}


def parameter_column(name: str) -> str:
    return f"param/{name}" if name in _RESERVED else name


def _row(config: ConfigRecord, own: Row, metrics: Row) -> Row:
    """A user's name that another column already has gets `param/` or `metric/` in front."""
    row: Row = {"config": config.number, "task": config.task}
    names = [*(name for name in config.varied if name in config.params), *config.params]
    row |= {parameter_column(name): config.params[name] for name in names}
    taken = {*row, *_RESERVED}
    return row | own | {f"metric/{n}" if n in taken else n: value for n, value in metrics.items()}


def _filled(rows: list[Row]) -> list[Row]:
    """Every row with every column: names first, then the fixed ones, then metrics."""
    before: Row = {}
    after: Row = {}
    for row in rows:
        names = list(row)
        split = names.index("status")
        before |= dict.fromkeys(names[:split])
        after |= dict.fromkeys(names[split:])
    return [before | after | row for row in rows]


def config_rows(ledger: Ledger) -> list[Row]:
    summaries = ledger.summaries()
    several = len(ledger.objective) > 1
    front = {summary.config.key for summary in ledger.front(summaries)} if several else set()
    rows = []
    for summary in summaries:
        own: Row = {"status": summary.status, "n": len(summary.finished)}
        if ledger.constraints:
            own["feasible"] = ledger.feasible(summary)
        if several:
            own["pareto"] = summary.config.key in front
        rows.append(_row(summary.config, own, _means(summary)))
    return _filled(rows)


def _means(summary: Summary) -> Row:
    return {
        name + suffix: value
        for name, pair in summary.metrics.items()
        for suffix, value in zip(("", "_sem"), pair, strict=True)
    }


def run_rows(ledger: Ledger) -> list[Row]:
    return _filled([run_row(ledger, run) for run in ledger.own_runs()])


def run_row(ledger: Ledger, run: RunRecord) -> Row:
    own = {"status": run.status, "seed": run.seed, "reused_from": run.reused_from}
    return _row(ledger.configs[run.key], own | {"error": ledger.problem(run)}, run.metrics)


class SweepResult:
    """What the store held for a sweep when it was read."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    @cached_property
    def configs(self) -> "pd.DataFrame":
        """A row for each config: parameters, `status`, `n`, and each metric's mean and `_sem`."""
        return _frame(config_rows(self._ledger))

    @cached_property
    def runs(self) -> "pd.DataFrame":
        """A row for each run: parameters, `seed`, `status` and final metrics."""
        return _frame(run_rows(self._ledger))

    @cached_property
    def best(self) -> Row | None:
        """The row of the best config that finished every seed and meets the constraints.

        With several objectives the first one decides; `configs` marks the whole Pareto front. Its
        score flatters it, because it was chosen for that score: see `Sweep.confirm`.
        """
        for summary in self._ledger.ranked(self._ledger.summaries())[:1]:
            return _row(
                summary.config,
                {"status": summary.status, "n": len(summary.finished)},
                _means(summary),
            )
        return None

    def curve(self, config: int, seed: int) -> "pd.DataFrame":
        """A row for each step at which a run reported. `config` is the number in the tables."""
        with Store(self._ledger.store.folder) as store:
            points = store.points(self._run(config, seed))
        return _frame([{"step": step, **metrics} for step, _, metrics in points])

    def weights(self, config: int, seed: int) -> dict[str, Any]:
        """A finished run's tensors by name, on the CPU. Loading them cannot run code."""
        path = self._ledger.store.files(self._run(config, seed)) / WEIGHTS_FILE
        if not path.exists():
            raise InputError(
                f"Config {config}, seed {seed} has no weights. Only a finished Task keeps any."
            )
        return load(path.read_bytes())

    def report(self, out: str | Path | None = None) -> Path:
        """As `gensweep report`, on what the store holds now. Returns the path of the page."""
        from gensweep.search.reporting import report  # matplotlib is slow to import

        ledger = self._ledger
        return report([ledger.sweep.name], ledger.store.folder, Path(out) if out else None)

    def _run(self, config: int, seed: int) -> RunRecord:
        for run in self._ledger.all_runs():
            if (self._ledger.configs[run.key].number, run.seed) == (config, seed):
                return run
        raise InputError(f"There is no run of config {config!r} with seed {seed!r}. See `runs`.")

    def __repr__(self) -> str:
        ledger = self._ledger
        return f"<SweepResult {ledger.sweep.name!r}: {len(ledger.configs)} configs>"


def load_results(name: str, store: str | Path | None = None) -> SweepResult:
    """The results of a stored sweep, finished or not."""
    return SweepResult(read_ledger(name, store))


def read_ledger(name: str, store: str | Path | None) -> Ledger:
    with Store(store_folder(store)) as opened:
        return Ledger.read(opened, name)


def _frame(rows: list[Row]) -> "pd.DataFrame":
    import pandas as pd  # slow to import, and the command line does without

    frame = pd.DataFrame(rows)
    empty = [name for name in frame.columns if name.endswith("_sem") and frame[name].isna().all()]
    return frame.astype(dict.fromkeys(empty, float))
