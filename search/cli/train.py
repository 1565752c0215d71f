"""`train` and `data`: one config and one seed, in this process."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import typer

from gensweep.analysis.conditions import FitRule
from gensweep.analysis.text import format_metric
from gensweep.data.cache import CACHE_VARIABLE, cache_folder
from gensweep.data.errors import GensweepError, InputError
from gensweep.search.definition.candidate import Candidate
from gensweep.search.definition.settings import TaskSection
from gensweep.search.definition.task_plan import TaskPlan
from gensweep.search.planning.files.overrides import parse_setting
from gensweep.search.terminal import print_table, say
from gensweep.trainables import Missing
from gensweep.trainables.entry.kinds import find_task
from gensweep.trainables.run import process
from gensweep.trainables.run.records import RunOrder
from gensweep.trainables.run.training import Training
from gensweep.trainables.training import cards

_CURVE_METRICS = 4


def _prepare(
    task: str, preset: str, settings: Sequence[str], store: Path | None
) -> tuple[TaskPlan, Candidate]:
    os.environ[CACHE_VARIABLE] = str(cache_folder(store))
    process.limit_threads(1)  # as in a sweep, so that the results are the same
    section = TaskSection(preset=preset, fixed=dict(map(parse_setting, settings)))
    try:
        plan = TaskPlan(find_task(task, Path.cwd()), section, Path.cwd())
    except InputError as error:
        raise InputError(str(error).removeprefix("fixed.")) from None
    if "seed" in plan.fixed:
        raise InputError("seed: it would be a parameter, and not the run's seed. Give --seed.")
    config = plan.example()
    for line in plan.describe_data(config):
        say(line)
    return plan, config


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """What a task or its children print must not get into the JSON."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def _share_of_a_card() -> int:
    if not cards.is_any_offered():
        return 0
    try:
        cards.require_usable_card()
    except cards.UnusableCardError as error:
        say(f"Warning: it trains on the CPU, since {error}")
        return 0
    return 1


def train(
    task: str, preset: str, settings: Sequence[str], seed: int, store: Path | None, *, as_json: bool
) -> None:
    with _output_to_stderr():
        plan, config = _prepare(task, preset, settings, store)
        source = plan.source.for_run(config.params)
        run = Training(RunOrder(source, config.params, seed, gpu=_share_of_a_card()), say)
        while not (outcome := (progress := run.advance()).outcome):
            for step, _, metrics in progress.points[-1:]:
                usual = {n: v for n, v in metrics.items() if n.endswith(("loss", "/accuracy"))}
                shown = list((usual or metrics).items())[:_CURVE_METRICS]
                place = f"{step}/{progress.steps}" if progress.steps else step
                say(f"step {place}: " + ", ".join(f"{n} {format_metric(v)}" for n, v in shown))
    if run.input_error:
        raise run.input_error
    if outcome.error:
        say(outcome.error)
        raise typer.Exit(1)
    if plan.runnable.fit and not (rule := FitRule(plan.runnable.fit)).holds(outcome.metrics):
        say(f"Warning: it did not fit its training data ({rule}). {plan.runnable.fit_advice}")
    if as_json:
        print(json.dumps(outcome.metrics))
    else:
        _print_metrics(
            {**outcome.metrics, **{n: Missing(why) for n, why in outcome.missing.items()}}
        )


def _print_metrics(metrics: Mapping[str, float | Missing]) -> None:
    rows = []
    for name, value in sorted(metrics.items()):
        error = metrics.get(f"{name}_se")
        if isinstance(value, Missing):
            text = f"missing: {value.reason}"
        else:
            text = format_metric(value) + (
                f" ± {format_metric(error)}" if isinstance(error, float) else ""
            )
        if not (name.endswith("_se") and name.removesuffix("_se") in metrics):
            rows.append([name, text])
    print_table(["metric", "value ± standard error over examples"], rows)


def write_data(
    task: str, preset: str, settings: Sequence[str], seed: int, store: Path | None, out: Path
) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"--out: {out} is not an empty folder. Name a new one, or empty it.")
    plan, config = _prepare(task, preset, settings, store)
    loaded = plan.source.load().task_class()
    try:
        out.mkdir(parents=True, exist_ok=True)
        # Written beside, so that an interrupted export never looks like a dataset.
        with tempfile.TemporaryDirectory(prefix=".partial", dir=out) as staging:
            settled = plan.config_class.model_validate(config.params)
            audit = loaded.write_data(settled, seed, Path(staging))
            values = {n: None if isinstance(v, Missing) else v for n, v in audit.items()}
            about = {"task": plan.label, "seed": seed, "params": config.params}
            Path(staging, "audit.json").write_text(json.dumps({**values, **about}, indent=2))
            for written in Path(staging).iterdir():
                shutil.move(written, out)
    except OSError as error:
        raise GensweepError(f"Cannot write to {out}: {error.strerror}.") from None
    _print_metrics(audit)
    print(f"\nWrote {', '.join(sorted(path.name for path in out.iterdir()))} in {out}")
