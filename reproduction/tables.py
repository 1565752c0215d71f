"""The tables of docs/reproduction.md, from the saved results. docs/tables.py writes them in."""

from pathlib import Path

import pandas as pd
from ruamel.yaml import YAML

from gensweep.analysis.text import format_interval, format_metric, format_value

HERE = Path(__file__).resolve().parent
PLAN = YAML(typ="safe").load(HERE / "plan.yaml")
Table = list[list[str]]


def saved(sweep: str, kind: str) -> pd.DataFrame:
    """Return a sweep's `claims`, `configs` or `runs`. The table is empty if it has none."""
    path = HERE / "results" / sweep / f"{kind}.csv"
    return pd.read_csv(path) if path.exists() else pd.DataFrame()


def sweep_file(sweep: str) -> Path:
    """Return a sweep's file, which is in `sweeps` or else bundled with gensweep."""
    own = HERE / "sweeps" / f"{sweep}.yaml"
    return own if own.exists() else HERE.parent / "search/bundled" / f"{sweep}.yaml"


def claims() -> Table:
    rows = [["Sweep", "Claim", "Published", "Ours", "n", "Verdict"]]
    for sweep in PLAN:
        for place, claim in enumerate(saved(sweep, "claims").itertuples()):
            verdict = claim.verdict + (" and robust" if claim.robust else "")
            if claim.verdict in ("inconclusive", "not tested"):
                verdict += f". {claim.reason}"
            found = format_interval(claim.estimate, claim.low, claim.high)
            unit = "configs" if "over configs" in str(claim.interval) else "seeds"
            count = f"{claim.n} {unit}" if claim.n else ""
            name = "" if place else sweep
            rows.append([name, claim.says, _text(claim.published), found, count, verdict])
    return rows


def costs() -> Table:
    rows = [["Sweep", "Changes to its file", "Precision", "Runs", "Fitted", "CPU-minutes"]]
    for sweep, settings in PLAN.items():
        runs = saved(sweep, "runs")
        if "brought_from" in runs:
            runs = runs[runs["brought_from"].isna()]
        if len(runs):
            changes = ", ".join(f"`{setting}`" for setting in settings)
            precision = ", ".join(runs["dtype_used"].unique())
            numbers = (len(runs), runs["fitted"].sum(), runs["time/cpu_s"].sum() / 60)
            rows.append([sweep, changes, precision, *(f"{number:.0f}" for number in numbers)])
    return rows


def results(sweep: str, *columns: str) -> Table:
    """Return a row for each config of a sweep.

    A column is a parameter, or a metric, which is shown with its interval. `mean:`, `median:`,
    `min:`, `seeds:` or `published:` before a metric's name shows that instead.
    """
    runs = saved(sweep, "runs")
    published = YAML(typ="safe").load(sweep_file(sweep)).get("published", {}).get("values", [])

    def cell(config: pd.Series, column: str) -> str:
        kind, _, name = column.rpartition(":")
        if not kind and f"{name}_low" not in config:
            return _text(config[name])
        if not kind:
            return format_interval(*config[[name, f"{name}_low", f"{name}_high"]])
        if kind == "published":
            return "".join(_text(row[name]) for row in published if _describes(row, config))
        values = runs[runs["config"] == config["config"]].sort_values("seed")[name]
        if kind == "seeds":
            return ", ".join(f"{value:.2f}" for value in values)
        return format_metric(float(values.agg(kind)))

    configs = saved(sweep, "configs").iterrows()
    return [[*map(_heading, columns)], *([cell(row, c) for c in columns] for _, row in configs)]


def _heading(column: str) -> str:
    kind, _, name = column.rpartition(":")
    return f"`{name}` by seed" if kind == "seeds" else f"{kind} `{name}`".strip()


def _describes(published: dict[str, object], config: pd.Series) -> bool:
    return all(config[name] == value for name, value in published.items() if "/" not in name)


def _text(value: object) -> str:
    return "" if pd.isna(value) else format_value(value)


TABLES = {"claims": claims, "costs": costs, "results": results}
