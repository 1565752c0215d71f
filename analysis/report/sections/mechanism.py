"""What may explain the result: the geometry of the models, and properties of their data."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from gensweep.analysis import statistics
from gensweep.analysis.report import mechanism_figures
from gensweep.analysis.report.blocks import (
    Block,
    FigureBlock,
    TableBlock,
    interval_column,
    interval_text,
    number_text,
)
from gensweep.analysis.report.report_data import ReportData

_CONTROLS = {"trained": "", "untrained": "_untrained", "shuffled labels": "_shuffled"}
_MOST_MECHANISMS, _MOST_PANELS = 12, 6
_FEWEST_CONFIGS = 4


def evidence(subject: ReportData) -> Iterator[Block]:
    runs = subject.runs
    names = [
        name
        for name in map(str, runs.table)
        if name == "data/nmi" or name.startswith("geometry/")
        if not name.endswith(("_shuffled", "_untrained")) and runs.has(name)
    ][:_MOST_MECHANISMS]
    ends = list(dict.fromkeys((subject.ranked[0], subject.ranked[-1])))
    if geometry := [name for name in names if name.startswith("geometry/")]:
        yield _beside_controls(subject, geometry, ends)
    if against := [name for name in names if name != subject.main_metric]:
        yield from _correlations(subject, against)
    tables = {subject.name(config): subject.representations(config) for config in ends}
    if drawable := {name: t for name, t in tables.items() if mechanism_figures.is_drawable(t)}:
        caption = (
            "Representations of the first seed of the configs with the lowest and the highest "
            f"{subject.label(subject.main_metric)}. Each arrow makes the same change in another "
            "context. In a model that treats the factor alike everywhere, the arrows are parallel."
        )
        yield FigureBlock("representations", caption, partial(mechanism_figures.arrows, drawable))


def _beside_controls(subject: ReportData, names: list[str], ends: list[int]) -> TableBlock:
    runs = subject.runs
    data = pd.concat(
        {
            name: pd.DataFrame(
                {
                    control: runs.means(name + suffix)
                    for control, suffix in _CONTROLS.items()
                    if runs.has(name + suffix)
                }
            )
            for name in names
        },
        names=["metric"],
    ).reset_index()
    chosen = data[data["config"].isin(ends)]
    shown = chosen.drop(columns=["metric", "config"]).map(number_text, decimals=3)
    shown.insert(0, "config", chosen["config"].map(subject.name))
    shown.insert(0, "metric", chosen["metric"].map(subject.label))
    caption = (
        f"Geometry of the configs with the lowest and the highest "
        f"{subject.label(subject.main_metric)}, as means over seeds. Only what a trained network "
        "has beyond the same one untrained was learned. The CSV file has every config."
    )
    return TableBlock("geometry", caption, data, shown)


def _correlations(subject: ReportData, against: list[str]) -> Iterator[Block]:
    runs, metric, label = subject.runs, subject.main_metric, subject.label
    if len(runs.configs) < _FEWEST_CONFIGS:
        yield (
            f"To tell what goes with {label(metric)} takes {_FEWEST_CONFIGS} configs or more, and "
            f"there are {len(runs.configs)}. Add values to the sweep's space."
        )
        return
    every = {name: statistics.coefficients(runs, metric, name) for name in against}
    found = {name: rows for name, rows in every.items() if rows["estimate"].notna().iloc[0]}
    if not found:
        yield f"No correlation with {label(metric)} can be given, since one side does not vary."
        return
    # The p-scores are the papers' own measure, so they are drawn first.
    drawn = sorted(found, key=lambda name: "p_score" not in name)[:_MOST_PANELS]
    titles = {name: f"r = {interval_text(found[name].iloc[0], 2)}" for name in drawn}
    caption = (
        f"The {label(metric)} against what may explain it, with Pearson's r of configs' means."
    )
    yield FigureBlock(
        "mechanism", caption, partial(mechanism_figures.scatter, runs, metric, titles)
    )
    shown = pd.DataFrame({label(name): interval_column(rows, 2) for name, rows in found.items()}).T
    held = {f"{name} held fixed": f"{label(name)} held fixed" for name in runs.varied}
    shown = shown.loc[:, (shown != "").any()].rename(columns=held)
    caption = (
        f"Correlations with {label(metric)}; the 95% intervals resample configs. A parameter can "
        "move both sides at once, so the later columns take it out: by holding it fixed, or by "
        "comparing only the seeds of one config. None of them shows a cause. What is left out "
        "needs more configs or seeds."
    )
    data = pd.concat(found, names=["against"]).reset_index()
    shown = shown.rename_axis("against").reset_index()
    yield TableBlock("correlations", caption, data, shown, {"metric": metric})
