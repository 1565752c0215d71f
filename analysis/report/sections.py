"""What the report says about one task of a sweep, section by section."""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np
import pandas as pd

from gensweep.analysis import statistics
from gensweep.analysis.factors import UndefinedMetricError
from gensweep.analysis.importance import importance
from gensweep.analysis.report import (
    effect_figures,
    mechanism_figures,
    search_figures,
    threshold_figures,
)
from gensweep.analysis.report.blocks import (
    Block,
    FigureBlock,
    Section,
    TableBlock,
    interval_column,
    interval_text,
    number_text,
)
from gensweep.analysis.report.style import COLORS, LABEL_WIDTH
from gensweep.analysis.report.subject import Subject
from gensweep.analysis.text import describe, show
from gensweep.analysis.verdicts import answer_claims

_MOST_PAIRS = 6
_MOST_DIFFERENCES = 40
_MOST_MECHANISMS = 12
_FEW_SEEDS = 3


def sections(subject: Subject) -> list[Section]:
    if subject.thresholds:  # its configs have a seed or two each, so their means say nothing
        return [Section("Thresholds", list(threshold_figures.blocks(subject.thresholds)))]
    if subject.runs.table.empty or not subject.metrics:
        return [Section("Results", ["No config has a result yet."])]
    parts = {
        "Summary": _summary,
        "Claims": _claims,
        "Effects": _effects,
        "The search": _search,
        "Learning curves": _curves,
        "Mechanism": _mechanism,
    }
    found = (Section(title, list(part(subject))) for title, part in parts.items())
    return [section for section in found if section.blocks]


def _name(subject: Subject, config: int) -> str:
    return describe(subject.runs.values(config)) or f"config {config}"


def _label(subject: Subject, config: int) -> str:
    """For a figure. Where the name is too long, the tables say what the number stands for."""
    name = _name(subject, config)
    return name if len(name) <= LABEL_WIDTH else f"config {config}"


def _summary(subject: Subject) -> Iterator[Block]:
    metric = subject.main_metric
    found = statistics.config_means(subject.runs, metric).dropna(subset="estimate")
    texts = interval_column(found)
    low, high = subject.ranked[0], subject.ranked[-1]
    if subject.search.recommendation:
        yield subject.search.recommendation
    if subject.tuned:
        yield subject.tuned.how
    yield (
        f"{metric} is {texts[low]}."
        if low == high
        else f"{metric} runs from {texts[low]} at {_name(subject, low)} to {texts[high]} at "
        f"{_name(subject, high)}."
    )
    if (compared := subject.differences) and compared[1]["low"].notna().any():
        baseline, rest = compared
        higher, lower = int((rest["low"] > 0).sum()), int((rest["high"] < 0).sum())
        tested, unscored = int(rest["low"].notna().sum()), int(rest["estimate"].isna().sum())
        text = (
            f"Configs against the baseline ({_name(subject, baseline)}): {higher} higher, "
            f"{lower} lower, and {tested - higher - lower} that cannot be told from it."
        )
        if unscored:
            text += f" {unscored} more have no {metric} to compare."
        if untested := len(rest) - tested - unscored:
            text += f" {untested} more have too few seeds, or seeds that do not differ."
        yield text
    if subject.runs.ranges.get(metric) and found["n"].max() >= 2:
        yield (
            f"The intervals allow for seeds that would land at either end of {metric}'s range, as "
            "seeds often do where a model only sometimes generalizes. More seeds narrow them."
        )
    if found["n"].max() < 2:
        yield "One seed is too few to tell an effect from chance, so means have no intervals."
    elif found["n"].min() < _FEW_SEEDS:
        yield (
            f"With fewer than {_FEW_SEEDS} seeds a config, only large effects can be told from "
            "chance. Add seeds and run the sweep again: only the new runs are trained."
        )
    if subject.search.adaptive:
        yield (
            "This search was adaptive, so its configs are not a balanced experiment: they crowd "
            "where early scores were good, and parameters move together. The best score flatters "
            "its config. Use “gensweep confirm” for a figure to report, and a grid for an effect."
        )


def _claims(subject: Subject) -> Iterator[Block]:
    if not subject.claims:
        return
    found = answer_claims(subject.runs, subject.claims)
    measured = interval_column(found, 3) + found["reason"].map(lambda why: why and f" ({why})")
    published = found["published"].map(lambda value: "" if pd.isna(value) else show(value))
    shown = found[["claim", "test"]].assign(
        published=published, measured=measured, verdict=found["verdict"]
    )
    caption = (
        "A claim is supported if the whole 95% interval lies in the claimed range, and "
        "contradicted if none of it does." + _citation(subject)
    )
    yield TableBlock("claims", caption, found, shown.loc[:, (shown != "").any()])


def _citation(subject: Subject) -> str:
    if not subject.published:
        return ""
    return f" Published: {subject.published.source}. Measured: preset {subject.preset}."


def _effects(subject: Subject) -> Iterator[Block]:
    runs, metric = subject.runs, subject.main_metric
    for name in runs.varied:
        caption = (
            f"Against {name}. Dots are seeds, marks their means, and bars 95% intervals."
            + _citation(subject)
        )
        yield FigureBlock(f"effect-{name}", caption, effect_figures.effect(subject, name))
    yield _config_table(subject)
    if compared := subject.differences:
        baseline, found = compared
        caption = (
            f"{metric} less that of the baseline ({_name(subject, baseline)}), paired by seed, "
            "with 95% intervals. They are not corrected for the number of comparisons."
        )
        if len(found) <= _MOST_DIFFERENCES:
            names = [_label(subject, config) for config in found.index]
            yield FigureBlock(
                "differences", caption, effect_figures.differences(found, names, metric)
            )
        shown = runs.configs.loc[found.index].map(show)
        shown = _beside(shown, {"difference": interval_column(found), "seeds": found["n"]})
        yield TableBlock("differences", caption, runs.labelled(found).reset_index(), shown)
    elif len(runs.configs) > 1:
        yield f"The baseline ({describe(subject.baseline)}) has no finished run to compare with."
    for across, up in islice(combinations(runs.varied, 2), _MOST_PAIRS):
        caption = f"Mean {metric} of the configs in each cell. A blank cell has none."
        yield FigureBlock(
            f"heat-{across}-{up}", caption, effect_figures.heat_map(runs, across, up, metric)
        )


def _beside(labels: pd.DataFrame, columns: dict[str, pd.Series]) -> pd.DataFrame:
    """As text, behind the config's number, even where a parameter has the name of a column."""
    parts = [labels.index.to_frame(), labels, pd.DataFrame(columns, labels.index).fillna("")]
    return pd.concat(parts, axis=1).astype(str)


def _config_table(subject: Subject) -> TableBlock:
    runs, data, columns = subject.runs, [], {}
    for metric in subject.metrics:
        found = statistics.config_means(runs, metric)
        published = subject.published_values(metric)
        data.append(runs.labelled(found.assign(metric=metric, published=published)))
        columns[metric] = interval_column(found)
        if len(published):
            columns[f"published {metric}"] = published.map(number_text)
    labels = runs.configs
    if subject.tuned:
        by_config = runs.table.drop_duplicates("config").set_index("config")
        chosen = by_config.reindex(columns=list(subject.tuned.names)).add_prefix("tuned ")
        labels, data = labels.join(chosen), [table.join(chosen) for table in data]
    shown = _beside(labels.map(show), columns | {"seeds": found["n"]})
    caption = "Means with 95% intervals over seeds." + _citation(subject)
    return TableBlock("configs", caption, pd.concat(data).reset_index(), shown)


def _search(subject: Subject) -> Iterator[Block]:
    search, runs = subject.search, subject.runs
    if not search.objective or not all(map(runs.has, search.objective)):
        return
    scores = pd.DataFrame({name: runs.means(name) for name in search.objective})
    if len(search.objective) > 1:
        pairs = list(islice(combinations(search.objective, 2), _MOST_PAIRS))
        caption = "The Pareto front: feasible configs that no other beats on every objective."
        yield FigureBlock("pareto", caption, search_figures.pareto(scores, search, pairs))
    if not search.adaptive:
        return
    caption = "Each config's mean, and the best up to it."
    yield FigureBlock("progress", caption, search_figures.progress(scores, search))
    if not runs.varied:
        return
    metric, configs = subject.main_metric, runs.configs[runs.varied]
    score = runs.means(metric)
    figure = search_figures.parallel_coordinates(configs, score, metric)
    yield FigureBlock("parallel-coordinates", "A line for each config.", figure)
    try:
        shares, explained = importance(configs, score)
    except UndefinedMetricError as error:
        yield f"The parameters' importance is not estimated: {error}."
        return
    caption = (
        f"Permutation importance in a random forest, whose R² on unseen configs is {explained:.2f}."
    )
    if explained < 0.3:
        caption += " That is too low to trust the ranking."
    yield FigureBlock("importance", caption, search_figures.importance_bars(shares, metric))
    table = pd.DataFrame({"parameter": shares.index, "importance": shares.to_numpy()})
    yield TableBlock(
        "importance", caption, table, table.assign(importance=table["importance"].map(number_text))
    )


def _curves(subject: Subject) -> Iterator[Block]:
    ranked = subject.ranked
    picks = sorted(
        {ranked[k] for k in np.linspace(0, len(ranked) - 1, len(COLORS)).round().astype(int)}
    )
    curves = {_label(subject, config): subject.curves(config) for config in picks}
    metrics = [
        name
        for name in dict.fromkeys(("train/loss", *subject.metrics))
        if any(
            name in curve and curve[name].groupby(curve["seed"]).count().max() > 1
            for curve in curves.values()
        )
    ]
    if metrics:
        caption = "Thin lines are seeds, and thick ones their means."
        if len(picks) < len(ranked):
            caption += (
                f" These are {len(picks)} of {len(ranked)} configs, evenly from lowest to highest."
            )
        yield FigureBlock("curves", caption, effect_figures.learning_curves(curves, metrics))


def _mechanism(subject: Subject) -> Iterator[Block]:
    runs, metric = subject.runs, subject.main_metric
    against = [
        name
        for name in map(str, runs.table)
        if (name == "data/nmi" or name.startswith("geometry/"))
        and not name.endswith("_shuffled")
        and name != metric
        and runs.has(name)
    ][:_MOST_MECHANISMS]
    if against and len(runs.table) > 1:
        found = {name: statistics.coefficients(runs, metric, name) for name in against}
        titles = [f"Pearson r {interval_text(rows.iloc[0], 2)}" for rows in found.values()]
        caption = f"{metric} against what may explain it. Coefficients are of the configs' means."
        yield FigureBlock(
            "mechanism", caption, mechanism_figures.scatter(runs, metric, against, titles)
        )
        shown = pd.DataFrame({name: interval_column(rows, 2) for name, rows in found.items()}).T
        caption = (
            f"Correlations with {metric}; the 95% intervals resample configs. A parameter can "
            "move both sides at once, so the later columns take it out: by holding it fixed, or by "
            "comparing only the seeds of one config. None of them shows a cause. Where there is no "
            "interval, there are too few configs or seeds to tell, or nothing varies."
        )
        data = pd.concat(found, names=["against"]).reset_index()
        yield TableBlock("correlations", caption, data, shown.rename_axis("against").reset_index())
    yield from _representations(subject)


def _representations(subject: Subject) -> Iterator[Block]:
    ends = subject.ranked[0], subject.ranked[-1]
    tables = {_name(subject, config): subject.representations(config) for config in ends}
    if drawable := {name: t for name, t in tables.items() if mechanism_figures.is_drawable(t)}:
        caption = (
            f"Representations of the first seed of the configs with the lowest and the highest "
            f"{subject.main_metric}. Each arrow makes the same change in another context. In a "
            "model that treats the factor alike everywhere, the arrows are parallel."
        )
        yield FigureBlock("representations", caption, mechanism_figures.arrows(drawable))
