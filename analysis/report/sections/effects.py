"""Every config's means, and what each parameter does to them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations, islice
from typing import Any

import numpy as np
import pandas as pd

from gensweep.analysis import statistics
from gensweep.analysis.claims import FITTED
from gensweep.analysis.conditions import parse_constraint
from gensweep.analysis.intervals import SeedValues, two_groups
from gensweep.analysis.report import effect_figures
from gensweep.analysis.report.blocks import (
    Block,
    FigureBlock,
    TableBlock,
    interval_column,
    interval_text,
    listed,
    number_text,
)
from gensweep.analysis.report.report_data import ReportData
from gensweep.analysis.runs import UNSET, levels, same
from gensweep.analysis.text import format_params, format_value

MOST_PAIRS = 6
_MOST_DIFFERENCES = 40
_MOST_LEVELS = 12


def beside(
    subject: ReportData, settings: pd.DataFrame, columns: Mapping[str, pd.Series]
) -> pd.DataFrame:
    """Return a table of text: config number, parameters, then `columns`. Names may repeat."""
    named = settings.map(_value_text).set_axis(
        [subject.label(str(name)) for name in settings], axis=1
    )
    parts = [settings.index.to_frame(), named, pd.DataFrame(columns, settings.index).fillna("")]
    return pd.concat(parts, axis=1).astype(str)


def _value_text(value: Any) -> str:
    """Return a parameter's value, or nothing for a config that lacks the parameter."""
    return "" if same(value, UNSET) else format_value(value)


def configs(subject: ReportData) -> Iterator[Block]:
    runs, search = subject.runs, subject.search
    order = list(runs.configs.index)
    caption = f"Means, with {runs.intervals_of(subject.metrics)} over seeds."
    if search.asks_for_the_best:
        order = list(dict.fromkeys([*search.ranked, *order]))
        caption = f"The best config first. {caption}"
    if subject.question.method:
        yield subject.question.method
    yield config_table(subject, "configs", caption + subject.citation, order, subject.metrics)
    metric, table = subject.main_metric, runs.by_seed(subject.main_metric)
    split = (
        f"At {subject.name(config)}, {groups}."
        for config in order
        if (groups := two_groups(metric, table.loc[config], runs.ranges.get(metric)))
    )
    sentences = list(islice(split, MOST_PAIRS))
    # Where it is asked when runs cross a bound, a second way to count them would only confuse.
    is_counted = any(parse_constraint(text).name == metric for text in subject.crossings.values())
    if sentences and not is_counted:
        yield f"Some configs' seeds fall in two groups on {metric}. {' '.join(sentences)}"


def config_table(
    subject: ReportData, name: str, caption: str, order: Sequence[int], metrics: Sequence[str]
) -> TableBlock:
    runs, settings, data, columns = subject.runs, subject.runs.configs.loc[list(order)], [], {}
    for metric in metrics:
        found = statistics.config_means(runs, metric).loc[settings.index]
        published = subject.published_values(metric)
        data.append(
            runs.labelled(found.assign(metric=metric, published=published)).loc[found.index]
        )
        columns[subject.label(metric)] = interval_column(found)
        if len(published):
            columns[f"published {subject.label(metric)}"] = published.map(number_text)
    by_config = runs.table.groupby("config")
    columns["seeds"] = by_config.size().astype(str)
    if subject.fit:
        columns[FITTED] = by_config[FITTED].sum().astype(int).astype(str)
    if subject.search.asks_for_the_best:
        columns["standing"] = standing = _standing(subject)
        data = [table.assign(standing=standing) for table in data]
    for parameter, how in reversed([*subject.question.chosen.items()]):
        chosen = by_config.first().reindex(columns=[parameter])[parameter]
        columns = {f"{how} {subject.label(parameter)}": chosen.map(_value_text)} | columns
        data = [table.assign(**{f"{how} {parameter}": chosen}) for table in data]
    shown = beside(subject, settings, columns)
    about = {"metric": ", ".join(metrics), "interval": runs.intervals_of(metrics)}
    return TableBlock(name, caption, pd.concat(data).reset_index(), shown, about)


def _standing(subject: ReportData) -> "pd.Series[str]":
    search = subject.search
    standing = {
        **dict.fromkeys(subject.runs.configs.index, "unfinished"),
        **dict.fromkeys(search.infeasible, "infeasible"),
        **{config: f"rank {place}" for place, config in enumerate(search.ranked, 1)},
        **dict.fromkeys(search.front if len(search.objective) > 1 else (), "on the front"),
        **dict.fromkeys(search.ranked[:1], "recommended"),
    }
    return pd.Series(standing, dtype=str)


def evidence(subject: ReportData) -> Iterator[Block]:
    runs, metric = subject.runs, subject.main_metric
    if subject.search.adaptive:
        yield (
            "This search was adaptive, so its configs are not a balanced experiment: they crowd "
            "where early scores were good, and parameters move together. Use a grid for an effect."
        )
    varied = [name for name in runs.varied if name != runs.across]
    for name in varied:
        yield FigureBlock(
            f"effect-{name}",
            effect_figures.effect_caption(subject, name, subject.metrics),
            partial(effect_figures.effect, subject, name, subject.metrics),
        )
    if runs.across:  # its own tables come first, and these would compare its values
        return
    yield from _differences(subject)
    # A search's cells hold whatever else it happened to draw, so one map of it is enough.
    for across, up in islice(
        combinations(runs.varied, 2), 1 if subject.search.sampled else MOST_PAIRS
    ):
        caption = (
            f"Mean {subject.label(metric)} of the configs in each cell. A blank cell has none."
        )
        draw = partial(effect_figures.heat_map, runs, across, up, metric)
        yield FigureBlock(f"heat-{across}-{up}", caption, draw)
    for across, down in islice(combinations(runs.varied, 2), MOST_PAIRS):
        if max(runs.configs[[across, down]].nunique()) <= _MOST_LEVELS:
            yield _cross_table(subject, across, down)


def _differences(subject: ReportData) -> Iterator[Block]:
    runs, metric = subject.runs, subject.main_metric
    if not subject.differences:
        if subject.baseline and len(runs.configs) > 1:
            yield f"The baseline ({format_params(subject.baseline)}) has no finished run."
        return
    baseline, found = subject.differences
    if tested := int(found["low"].notna().sum()):
        higher, lower = int((found["low"] > 0).sum()), int((found["high"] < 0).sum())
        unscored = int(found["estimate"].isna().sum())
        text = (
            f"Configs against the baseline ({subject.name(baseline)}): {higher} higher, "
            f"{lower} lower, and {tested - higher - lower} that cannot be told from it."
        )
        if unscored:
            text += f" {unscored} more have no {metric} to compare."
        if untested := len(found) - tested - unscored:
            text += f" {untested} more have too few seeds, or seeds that do not differ."
        yield text
    bars = runs.intervals_of([metric])
    caption = (
        f"The {subject.label(metric)} less that of the baseline ({subject.name(baseline)}), "
        f"{'paired by seed' if runs.has_shared_seeds else 'unpaired'}, with {bars}. They are not "
        "corrected for the number of comparisons."
    )
    if 1 < len(found) <= _MOST_DIFFERENCES:
        names = [subject.short_name(config) for config in found.index]
        draw = partial(effect_figures.differences, found, names, metric, bars)
        yield FigureBlock("differences", caption, draw)
    columns = {"difference": interval_column(found), "seeds": found["n"]}
    yield TableBlock(
        "differences",
        caption,
        runs.labelled(found).reset_index(),
        beside(subject, runs.configs.loc[found.index], columns),
        {"metric": metric, "baseline": format_params(runs.values(baseline)), "interval": bars},
    )


def _cross_table(subject: ReportData, across: str, down: str) -> TableBlock:
    """One parameter against another, as papers print it."""
    runs, metric, label = subject.runs, subject.main_metric, subject.label
    rows, columns = levels(runs.configs[down]), levels(runs.configs[across])
    by_seed = runs.by_seed(metric).dropna(how="all")
    means, texts, data = np.full((len(rows), len(columns)), np.nan), [], []
    for row, first in enumerate(rows):
        texts.append([format_value(first)])
        for column, second in enumerate(columns):
            inside = (runs.configs[down] == first) & (runs.configs[across] == second)
            members = by_seed[inside[by_seed.index]]
            weights = pd.Series(1 / max(len(members), 1), members.index, float)
            sample = runs.contrast(metric, weights).sample()
            found = sample.estimate(runs.rule).at_least(runs.least(metric))
            seeds = pd.Series(sample.values if isinstance(sample, SeedValues) else [], dtype=float)
            texts[-1].append(interval_text(found))
            data.append([first, second, found.estimate, seeds.sem(), found.n, *found[1:3]])
            if not members.index.isin(subject.search.infeasible).any():
                means[row, column] = found.estimate
    bars = runs.intervals_of([metric])
    caption = f"The mean {label(metric)}, with {bars} over seeds."
    if others := [label(name) for name in runs.varied if name not in (across, down)]:
        caption += f" Each cell averages its configs over {listed(others)}."
    bold = []
    if (way := subject.direction(metric)) and not np.isnan(means).all():
        best = np.nanmax(means) if way == "max" else np.nanmin(means)
        bold = [(row, column + 1) for row, column in np.argwhere(means == best).tolist()]
        caption += f" The best {'feasible one ' if subject.search.constraints else ''}is in bold."
    return TableBlock(
        f"{down}-by-{across}",
        caption,
        pd.DataFrame(
            data, columns=[down, across, "mean", "standard_error", "seeds", "low", "high"]
        ),
        pd.DataFrame(texts, columns=[label(down), *(label.setting({across: v}) for v in columns)]),
        {"metric": metric, "interval": bars},
        bold,
    )


def measurements(subject: ReportData) -> Iterator[Block]:
    if not (metrics := subject.measured):
        return
    bars = subject.runs.intervals_of(metrics)
    caption = f"Measured on the trained models, after the sweep. Means, with {bars}."
    order = list(subject.runs.configs.index)
    yield config_table(subject, "measurements", caption, order, metrics[:MOST_PAIRS])
    along, drawn = next(iter(subject.runs.varied), None), metrics[:MOST_PAIRS]
    caption = effect_figures.effect_caption(subject, along, drawn)
    yield FigureBlock(
        "measurements", caption, partial(effect_figures.effect, subject, along, drawn)
    )
    if len(metrics) > len(drawn):
        yield f"`gensweep results` also has {listed(metrics[len(drawn) :])}."
