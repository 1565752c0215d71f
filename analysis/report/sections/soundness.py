"""Whether the comparison can be trusted: what fitted its data, what failed, how runs learned."""

import shlex
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from gensweep.analysis.claims import FITTED
from gensweep.analysis.report import effect_figures
from gensweep.analysis.report.blocks import Block, FigureBlock, Note, TableBlock, counted, listed
from gensweep.analysis.report.report_data import ReportData
from gensweep.analysis.report.style import COLORS

_FAMILIAR = "id/accuracy"
_WIDEST_GAP = 0.05  # of its range
_MOST_NAMES = 8
_FEW_SEEDS = 3
_MOST_CURVES = 6


def cautions(subject: ReportData) -> Iterator[Block]:
    """For the first screen, in a line each."""
    yield from (Note(f"Warning: {text}") for text in subject.warnings)
    if subject.failures:
        failed = counted(len({c for f in subject.failures for c in f.configs}), "config")
        fate = (
            "gave no result, and are left out"
            if subject.compares_configs
            else "had a run with no result"
        )
        yield Note(f"{failed} {fate}.", see="failures")
    if doubts := [short for short, _ in _doubts(subject)]:
        yield Note(f"Read this with care: {listed(doubts)}.", see="Fit")


def _doubts(subject: ReportData) -> Iterator[tuple[str, str]]:
    """Each in a few words, and in full."""
    runs, fit = subject.runs, subject.fit
    if runs.table.empty:
        return
    if fit and len(unfitted := runs.table[~runs.table[FITTED].astype(bool)]):
        count = f"{len(unfitted)} of {counted(len(runs.table), 'run')}"
        short = f"{count} did not fit their training data"
        where = _named(subject, list(unfitted["config"].unique()))
        why = "They show speed of learning as well as generalization."
        yield short, f"{short} ({fit.rule}), in {where}. {why} {fit.advice}"
    if not subject.compares_configs:
        return
    if runs.has(_FAMILIAR):
        means, bounds = runs.means(_FAMILIAR).dropna(), runs.ranges.get(_FAMILIAR) or (0, 1)
        if np.ptp(means) > _WIDEST_GAP * (bounds[1] - bounds[0]):
            low, high = (
                f"{means[config]:.3f} at {subject.name(config)}"
                for config in means.sort_values().index[[0, -1]]
            )
            yield (
                f"configs differ by {np.ptp(means):.2f} in {subject.label(_FAMILIAR)}",
                f"{_FAMILIAR} runs from {low} to {high}. A difference on held-out data of about "
                "that size may only be one in how well the training data was learned.",
            )
    if fit and fit.still_improving:
        yield (
            f"{counted(len(fit.still_improving), 'config')} had not stopped improving",
            f"{fit.rule.main.name} still rose in the last tenth of training, in "
            f"{_named(subject, list(fit.still_improving))}. More training may change the result.",
        )


def _named(subject: ReportData, configs: list[int]) -> str:
    return listed([f"config {config} ({subject.name(config)})" for config in configs], _MOST_NAMES)


def fit(subject: ReportData) -> Iterator[Block]:
    runs = subject.runs
    if subject.fit and len(runs.table) and runs.table[FITTED].all():
        yield f"Every run fitted its training data ({subject.fit.rule})."
    yield from (Note(text) for _, text in _doubts(subject))
    if not subject.compares_configs:
        return
    seeds = runs.table.groupby("config").size()
    if seeds.max() < 2:
        yield "One seed is too few to tell an effect from chance, so means have no intervals."
    elif seeds.min() < _FEW_SEEDS:
        yield (
            f"With fewer than {_FEW_SEEDS} seeds a config, only large effects can be told from "
            "chance. Add seeds and run the sweep again: only the new runs are trained."
        )


def failures(subject: ReportData) -> Iterator[Block]:
    if not subject.failures:
        return
    rows, data = [], []
    for failure in subject.failures:
        named = [f"{number} ({name})" for number, name in failure.configs.items()]
        every = named if len(named) <= _MOST_NAMES else list(failure.configs)
        rows.append([failure.cause, str(len(named)), listed(every, len(every))])
        data += [[failure.cause, *config] for config in failure.configs.items()]
    yield TableBlock(
        "failures",
        f"Why configs gave no result. `gensweep logs {shlex.quote(subject.sweep)} --config "
        f"{data[0][1]}` shows the whole error of the first.",
        pd.DataFrame(data, columns=["cause", "config", "parameters"]),
        pd.DataFrame(rows, columns=["cause", "count", "configs"]),
    )


def curves(subject: ReportData) -> Iterator[Block]:
    ranked = subject.ranked
    picks = sorted(
        {ranked[k] for k in np.linspace(0, len(ranked) - 1, len(COLORS)).round().astype(int)}
    )
    found = {subject.short_name(config): subject.curves(config) for config in picks}
    reported = (
        str(name) for curve in found.values() for name in curve if name not in ("seed", "step")
    )
    metrics = [
        name
        for name in dict.fromkeys(("train/loss", *subject.metrics, *reported))
        if any(
            name in curve and curve[name].groupby(curve["seed"]).count().max() > 1
            for curve in found.values()
        )
    ]
    if metrics:
        caption = "Thin lines are seeds, and thick ones their means."
        if len(picks) < len(ranked):
            caption += (
                f" These are {len(picks)} of {len(ranked)} configs, evenly from lowest to highest."
            )
        if others := metrics[_MOST_CURVES:]:
            caption += f" `gensweep watch` also has the curves of {listed(others)}."
        draw = partial(effect_figures.learning_curves, found, metrics[:_MOST_CURVES])
        yield FigureBlock("curves", caption, draw)
