"""The report's parts on a DataFrame with a row for each run, as in a notebook.

Every function takes the runs of one task, and the names of the parameters that vary. A `seed`
column pairs the runs; without one, or if few seeds are shared, intervals are Welch's. If there is a
`status` column, only finished runs count, and a config with a failed or stopped seed is left out.
Tables have the columns `estimate`, `low` and `high` (a 95% interval), `n`, and `reason`, which says
why a value is NaN. The interval is Student's, over seeds. For an accuracy, `cautious_low` and
`cautious_high` also allow for seeds that fail outright.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gensweep.analysis import statistics
from gensweep.analysis.claims import Claim
from gensweep.analysis.report import style
from gensweep.analysis.report.canvas import Canvas
from gensweep.analysis.report.effect_figures import effect
from gensweep.analysis.report.page import compose, save
from gensweep.analysis.report.report_data import ReportData
from gensweep.analysis.report.sections.claims import claims_table
from gensweep.analysis.runs import Runs, as_names, require_column
from gensweep.analysis.verdicts import judge


def effects(runs: pd.DataFrame, parameters: Sequence[str], metric: str) -> pd.DataFrame:
    """Each config's mean of `metric`, with Student's interval over its `n` seeds."""
    grouped = Runs.of(runs, parameters)
    return grouped.labelled(statistics.config_means(grouped, metric))


def paired_differences(
    runs: pd.DataFrame,
    parameters: Sequence[str],
    metric: str,
    baseline: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Each other config less the baseline, seed by seed: the first config with those values."""
    grouped = Runs.of(runs, parameters)
    config = statistics.find_baseline(grouped, baseline or {})
    if config is None:
        raise ValueError(f"baseline: no finished config has {baseline}. Name one that has runs.")
    return grouped.labelled(statistics.less_baseline(grouped, metric, config))


def correlations(
    runs: pd.DataFrame, parameters: Sequence[str], metric: str, against: str
) -> pd.DataFrame:
    """How `metric` goes with another metric, with intervals that resample the `n` configs.

    The rows are Pearson's and Spearman's coefficients of the configs' means; Pearson's with each
    parameter held fixed; and Pearson's within configs, where only the seed differs.
    """
    return statistics.coefficients(Runs.of(runs, parameters), metric, against)


def check_claims(
    runs: pd.DataFrame, parameters: Sequence[str], claims: Iterable[Mapping[str, Any] | Claim]
) -> pd.DataFrame:
    """A row for each claim, written as in a sweep file, with its estimate and its `verdict`.

    It is `supported` if the 95% interval lies inside the claimed range, `contradicted` if it lies
    outside, and else `inconclusive`; but `not tested` if a run misses what it `requires`. It is
    `robust` if the cautious interval agrees, and `explanation` says why in a sentence.
    """
    grouped = Runs.of(runs, parameters)
    return claims_table([judge(grouped, Claim.model_validate(claim)) for claim in claims])


def plot_effect(
    runs: pd.DataFrame,
    parameters: Sequence[str],
    metrics: Sequence[str],
    along: str | None = None,
    *,
    ax: Axes | Iterable[Axes] | None = None,
) -> Figure:
    """Each of `metrics` against the parameter `along` (unset: the first), as in the report.

    It follows your rcParams, and draws on `ax` if you give one, or one for each metric.
    """
    subject = ReportData("", Runs.of(runs, parameters), as_names(metrics))
    known = subject.runs.parameters
    if not known or (along is not None and along not in known):
        raise ValueError(f"along: {along!r} is none of the parameters {known}. Name one of them.")
    canvas = Canvas.for_a_caller(subject.label, ax)
    with style.literal_text():
        return effect(subject, along or known[0], subject.metrics, canvas)


def write_report(
    runs: pd.DataFrame,
    parameters: Sequence[str],
    metrics: Sequence[str],
    out: str | Path,
    *,
    title: str = "runs",
    claims: Iterable[Mapping[str, Any]] = (),
) -> Path:
    """Write the report of a table of runs into the folder `out`, and return the page's path.

    All `metrics` are plotted; the last is the one that is compared and explained.
    """
    grouped, names = Runs.of(runs, parameters), as_names(metrics)
    for name in names:
        require_column(runs, name)
    judged = [judge(grouped, Claim.model_validate(claim)) for claim in claims]
    subject = ReportData(title, grouped, list(filter(grouped.has, names)), judgements=judged)
    return save(compose([subject], title).files, Path(out))
