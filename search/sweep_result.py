"""A sweep's results for Python programs."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gensweep.analysis.censoring import CENSORED_AT
from gensweep.analysis.text import parameter_in
from gensweep.data.cache import CACHE_VARIABLE, cache_folder
from gensweep.data.errors import GensweepError, InputError, suggest
from gensweep.search.execution.measure import find_measurement, measure_runs
from gensweep.search.execution.options import ExecutionOptions
from gensweep.search.planning.stored_tasks import config_for_weights, stored_tasks
from gensweep.search.questions.answer import Row
from gensweep.search.questions.design import Tasks
from gensweep.search.questions.registry import StoredHistory, read_history
from gensweep.search.results import main_table as tables
from gensweep.search.results.answers import CLAIMS, table_rows
from gensweep.search.results.rows import config_rows, run_rows, summary_row
from gensweep.search.store.database import Store
from gensweep.search.store.ledger import Ledger
from gensweep.search.store.records import RunRecord
from gensweep.trainables.entry import modules
from gensweep.trainables.project import run_files
from gensweep.trainables.run import process, trained
from gensweep.trainables.run.records import curve_frame
from gensweep.trainables.task import Task

if TYPE_CHECKING:
    import optuna
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)


class SweepResult:
    """What the store held for a sweep when it was read."""

    def __init__(self, ledger: StoredHistory, tasks: Callable[[], Tasks] | None = None) -> None:
        self._history, self._tasks = ledger, tasks

    @cached_property
    def configs(self) -> "pd.DataFrame":
        """A row for each config: parameters, `status`, `n`, and each metric's mean and `_sem`.

        `_low` and `_high` are the ends of a mean's 95% interval, of the kind that
        `attrs["intervals"]` names. A metric with a range also has `_cautious_low` and
        `_cautious_high`. Where there is a `fit`, `fitted` counts the runs that meet it.
        """
        frame = _frame(config_rows(self._history))
        frame.attrs["intervals"] = f"{self._history.interval_rule} over seeds"
        return frame

    @cached_property
    def runs(self) -> "pd.DataFrame":
        """A row for each run: parameters, `seed`, `status` and final metrics."""
        return _frame(run_rows(self._history))

    @cached_property
    def claims(self) -> "pd.DataFrame":
        """A row for each claim: `says`, `estimate`, `low`, `high`, `n`, `verdict` and `robust`.

        `reason` explains the verdict, and `interval` says what `low` and `high` are. `edited` marks
        a claim that was added or changed after runs behind it had ended.
        """
        return _frame(table_rows(self._history, CLAIMS))

    @cached_property
    def thresholds(self) -> "pd.DataFrame":
        """A row for each setting of the other parameters; empty unless the sweep has a `threshold`.

        `estimate`, `low` and `high` (95%) are NaN where they lie outside the range. `status` is
        `found`, `below_range`, `above_range` or `not_monotone`. `runs` counts those that gave a
        result, `settled` says whether they were enough, and `note` explains. `at_25` and
        `at_75` are where 25% and 75% of seeds succeed, or NaN if the runs cannot show it.
        """
        frame = _frame(table_rows(self._history, "threshold"))
        numbers = ("estimate", "low", "high", "at_25", "at_75")
        return frame.astype({name: float for name in numbers if name in frame})

    @cached_property
    def scaling(self) -> "pd.DataFrame":
        """A row for each law; empty unless the sweep's `threshold` has a `scales_with`.

        `status` is `power_law`, `bends` or `not_found`. A power law has an `exponent`, with its
        95% interval from `low` to `high`. With `reaches`, a law that bends has its average
        exponent. `runs` counts those that gave a result.
        """
        return _frame(table_rows(self._history, "scaling"))

    @cached_property
    def law(self) -> "pd.DataFrame":
        """A row for each `term` of the sweep's `law`, with `estimate`, `low` and `high` (95%).

        The terms are `floor`, and `NAME/scale` and `NAME/exponent` for each parameter, in
        floor + Σ scale × value^−exponent. `status` is `fits`, `does_not_fit` or `not_fitted`.
        """
        return _frame(table_rows(self._history, "law"))

    @cached_property
    def law_predictions(self) -> "pd.DataFrame":
        """The same for each `quantity` that the law predicts, best splits included."""
        return _frame(table_rows(self._history, "law_predictions"))

    @cached_property
    def tuning(self) -> "pd.DataFrame":
        """A row for each run that `tune` chose by, with whether its setting was `chosen`."""
        return _frame(table_rows(self._history, "tune"))

    @cached_property
    def best(self) -> Row | None:
        """The row of the best config that finished every seed and meets the constraints.

        With several objectives the first one decides; `configs` marks the whole Pareto front. Its
        score flatters it, because it was chosen for that score: see `Sweep.confirm`. After
        `racing` it is the race's recommendation, which need not have the highest mean.

        Scores of different tasks are not comparable, so a sweep of several has no one best config.
        This is None then: see `best_by_task`. With `across` it is the method with the best mean
        over all: its parameters, and that cell of `table`.
        """
        if self._history.spec.across and len(self._history.spec.tasks) == 1:
            return self._best_over_all()
        if len(self._history.spec.tasks) > 1:
            log.warning("A sweep of several tasks has no one best config. Use best_by_task.")
            return None
        return next(iter(self.best_by_task.values()), None)

    def _best_over_all(self) -> Row | None:
        history = self._history
        if not tables.has_a_main_table(history, next(iter(history.spec.tasks))):
            return None
        table = tables.main_table(history)
        if table.overall is None:
            return None
        column = table.columns[table.overall][0]
        across = str(history.spec.across)
        return next(
            (r for r in table.rows() if r["best"] and parameter_in(r, across) == column), None
        )

    def table(
        self,
        rows: str | Sequence[str] = (),
        columns: str | None = None,
        metric: str | None = None,
        *,
        task: str | None = None,
        format: str | None = None,
    ) -> "pd.DataFrame | str":
        """The table of methods by datasets, as `gensweep table` gives it, with a row for each cell.

        A cell has its two parameters, `estimate`, `low`, `high`, `n`, whether it is the `best` of
        its column, and whether it is `tied` with that. The aggregates are the columns `mean`, `iqm`
        and `rank`. With the `format` "markdown" or "latex" it returns that text instead.
        """
        names = [rows] if isinstance(rows, str) else rows
        table = tables.main_table(self._history, names, columns, metric, task)
        writers = {"markdown": tables.as_markdown, "latex": tables.as_latex}
        if format is not None and format not in writers:
            raise InputError(f"format: {format!r} is unknown. {suggest(format, writers)}")
        return writers[format](table) if format else _frame(table.rows())

    @cached_property
    def best_by_task(self) -> dict[str, Row]:
        """The best config of each task. With `across`, a key is like `"train.py, cogs"`."""
        history = self._history
        return {task: summary_row(history, summary) for task, summary in history.best().items()}

    def curve(self, config: int, seed: int) -> "pd.DataFrame":
        """A row for each step at which a run reported. `config` is the number in the tables.

        The runs of a config that were brought in without seeds are -1, -2 and so on.
        """
        with Store(self._history.store_folder) as store:
            return curve_frame(store.points(self._run(config, seed)))

    def weights(self, config: int, seed: int) -> dict[str, Any]:
        """A finished run's tensors by name, on the CPU. Loading them cannot run code."""
        return trained.read_weights(self._finished(config, seed)[1])

    def files(self, config: int, seed: int, stage: str | None = None) -> Path:
        """A run's folder: the `{dir}` of a command or function, or a task's weights and samples.

        With stages it is the folder of the one called `stage`, by default the last. Other runs may
        share that, so change nothing in it.
        """
        run = self._run(config, seed)
        if run.brought_from:
            raise InputError(f"That run was brought in, and its files stay in {run.brought_from}.")
        if stage is None:
            return run_files.users_folder(self._history.files(run))
        stages = self._history.stages_of(run)
        if stage not in stages:
            hint = suggest(stage, stages) if stages else "It has none."
            raise InputError(f"stage: config {config}, seed {seed} has no stage {stage!r}. {hint}")
        return run_files.users_folder(self._history.files(stages[stage]))

    def load(self, config: int, seed: int) -> Task[Any]:
        """A finished run's task, with its data and its trained `model`.

        Your own task, model or transform is imported from its file, which must be unchanged.
        """
        run, folder = self._finished(config, seed)
        stored = self._history.configs[run.key]
        with process.left_as_found(), ExitStack() as stack:
            stack.callback(modules.stop_serving)
            os.environ[CACHE_VARIABLE] = str(cache_folder(self._history.store_folder))
            task = stored_tasks(self._history.spec, [stored])[stored.task]
            loaded = task.source.load().task_class()
            store = stack.enter_context(Store(self._history.store_folder))
            ledger = Ledger(store, self._history.sweep)
            params = config_for_weights(ledger, task, stored).parameters()
            return trained.trained_task(loaded, params, seed, folder)

    def predictions(self, config: int, seed: int) -> "pd.DataFrame":
        """A row for each thing that a finished run was scored on: `input`, `target` and `output`.

        The built-in tasks add its `split`, and whether it is `correct`.
        """
        task = self.load(config, seed)
        with process.left_as_found():
            return _frame([dict(row) for row in task.predictions()])

    def measure(self, function: Callable[..., Any] | str, *, inline: bool = False) -> "SweepResult":
        """Add a function's metrics to every finished run, as `gensweep measure` does.

        The function gets a run's trained task, or the folder of a script or a plain function, and
        the run's curve as a DataFrame if it needs a second argument. It may also name `params`
        and `seed`. This result is read anew, and returned. Raises
        GensweepError if the function fails on a run.
        """
        name, folder = self._history.sweep.name, self._history.store_folder
        tasks, execution = (
            self._tasks() if self._tasks else None,
            ExecutionOptions.of(inline=inline),
        )
        tally = measure_runs(name, find_measurement(function), folder, execution, tasks)
        self.__dict__ = SweepResult(read_history(name, folder), self._tasks).__dict__
        for run, outcome in tally.failures[:1]:
            raise GensweepError(f"The measurement failed on {run}:\n{outcome.error}")
        return self

    def report(self, out: str | Path | None = None) -> Path:
        """As `gensweep report`, on what the store holds now. Returns the path of the page."""
        from gensweep.search.results.reporting import report  # matplotlib is slow to import

        history = self._history
        return report([history.sweep.name], history.store_folder, Path(out) if out else None)

    def figures(self, *, against: str | None = None) -> dict[str, str]:
        """The caption of each of the report's figures, by the name that `figure` takes.

        With `against`, the name of another sweep, they are those of the report on the two.
        """
        from gensweep.search.results.reporting import figure_captions  # slow to import

        return figure_captions(self._names(against), self._history.store_folder)

    def figure(
        self,
        name: str | None = None,
        *,
        ax: "Axes | Sequence[Axes] | None" = None,
        against: str | None = None,
    ) -> "Figure":
        """One of the report's figures, by default its first, drawn with your own rcParams.

        With `ax` it is drawn there. A figure of several panels takes as many axes, or divides one.
        """
        from gensweep.search.results.reporting import draw_figure  # slow to import

        return draw_figure(self._names(against), self._history.store_folder, name, ax)

    def study(self, task: str | None = None) -> "optuna.Study":
        """An Optuna study with a trial for each config, so that Optuna's own plots work.

        A trial's values are the config's means of the objectives, and its user attribute `config`
        is the number in the tables. It is a copy: changing it changes nothing in the store.
        """
        from gensweep.search.results.study import study_of  # slow to import

        return study_of(self._history, task)

    def _names(self, against: str | None) -> list[str]:
        return [*filter(None, [against]), self._history.sweep.name]

    def _finished(self, config: int, seed: int) -> tuple[RunRecord, Path]:
        run = self._run(config, seed)
        if run.status != "finished":
            raise InputError(
                f"Config {config}, seed {seed} has no weights, since it is {run.status}. Name a "
                "finished run."
            )
        return run, self._history.files(run)

    def _run(self, config: int, seed: int) -> RunRecord:
        for run in self._history.all_runs():
            if (self._history.configs[run.key].number, run.seed) == (config, seed):
                return run
        raise InputError(f"There is no run of config {config!r} with seed {seed!r}. See `runs`.")

    def __repr__(self) -> str:
        history = self._history
        return f"<SweepResult {history.sweep.name!r}: {len(history.configs)} configs>"


def load_results(name: str, store: str | Path | None = None) -> SweepResult:
    """The results of a stored sweep, finished or not."""
    return SweepResult(read_history(name, store))


def _frame(rows: list[Row]) -> "pd.DataFrame":
    import pandas as pd  # slow to import, and the command line does without

    frame = pd.DataFrame(rows)
    numbers = (
        name
        for name in frame
        if str(name).endswith(
            ("_sem", "low", "high", "estimate", "exponent", "_median", CENSORED_AT)
        )
    )
    empty = [name for name in numbers if frame[name].isna().all()]
    return frame.astype(dict.fromkeys(empty, float))
