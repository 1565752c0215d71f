"""The store's tables, and bringing those of an earlier format up to date."""

import json
import re
import sqlite3
from collections.abc import Mapping
from typing import Any

from gensweep.data.errors import last_line, shorten
from gensweep.search.definition.identity import format_1_alias

FORMAT_VERSION = 2
Fields = dict[str, Any]

# Each row keeps its record as JSON; the other columns are there to be searched.
_SCHEMA = (
    "CREATE TABLE sweeps (uid TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, record TEXT NOT NULL)",
    """CREATE TABLE configs (sweep TEXT NOT NULL, key TEXT NOT NULL, record TEXT NOT NULL,
        changed INTEGER NOT NULL, PRIMARY KEY (sweep, key))""",
    """CREATE TABLE runs (sweep TEXT NOT NULL, key TEXT NOT NULL, seed INTEGER NOT NULL,
        status TEXT NOT NULL, record TEXT NOT NULL, changed INTEGER NOT NULL,
        PRIMARY KEY (sweep, key, seed))""",
    "CREATE INDEX runs_by_identity ON runs (key, seed, status)",
    "CREATE INDEX runs_by_change ON runs (sweep, changed)",
    "CREATE INDEX configs_by_change ON configs (sweep, changed)",
    """CREATE TABLE points (run TEXT NOT NULL, place INTEGER NOT NULL, record TEXT NOT NULL,
        PRIMARY KEY (run, place)) WITHOUT ROWID""",
    "CREATE TABLE revisions (sweep TEXT PRIMARY KEY, revision INTEGER NOT NULL)",
    """CREATE TABLE tracking (sweep TEXT NOT NULL, server TEXT NOT NULL, experiment TEXT NOT NULL,
        revision INTEGER NOT NULL, PRIMARY KEY (sweep, server))""",
)


def format_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def create_tables(database: sqlite3.Connection) -> None:
    statements = ("BEGIN", *_SCHEMA, f"PRAGMA user_version={FORMAT_VERSION}", "COMMIT")
    database.executescript(";".join(statements))


def migrate(database: sqlite3.Connection) -> None:
    """Call it inside one transaction, so that a failure leaves the earlier format whole."""
    if format_of(database) == 1:
        _from_format_1(database)
    database.execute(f"PRAGMA user_version={FORMAT_VERSION}")


def _from_format_1(database: sqlite3.Connection) -> None:
    def rewrite(table: str, row: int, record: Fields) -> None:
        database.execute(
            f"UPDATE {table} SET record = ? WHERE rowid = ?", (json.dumps(record), row)
        )

    for row, text in database.execute("SELECT rowid, record FROM sweeps").fetchall():
        rewrite("sweeps", row, sweep_from_format_1(json.loads(text)))
    configs = {}
    query = "SELECT rowid, sweep, key, record FROM {}"
    for row, sweep, key, text in database.execute(query.format("configs")).fetchall():
        configs[sweep, key] = config_from_format_1(json.loads(text))
        rewrite("configs", row, configs[sweep, key])
    for row, sweep, key, text in database.execute(query.format("runs")).fetchall():
        rewrite("runs", row, run_from_format_1(json.loads(text), configs[sweep, key]))
    # MLflow may hold means that are out of date, so have it compared with the store again.
    database.execute("UPDATE tracking SET revision = 0 WHERE server != 'pulled'")


def sweep_from_format_1(sweep: Fields) -> Fields:
    tasks = {
        label: {"folder": None, "metric_ranges": {}, **section}
        for label, section in sweep["spec"]["tasks"].items()
    }
    spec = {**sweep["spec"], "tasks": tasks, "metric_ranges": {}, "groups": [], "racing": False}
    spec |= dict.fromkeys(("timeout_minutes", "threshold", "tune"))
    spec["budget"] = {"runs": None, **spec["budget"]}
    spec["planned_runs"] = spec["planned_configs"] and spec["planned_configs"] * len(spec["seeds"])
    return {**sweep, "spec": spec}


def config_from_format_1(config: Fields) -> Fields:
    """Its key left defaults out. It gets a new one when its sweep is next run."""
    return {**config, "uid": config["key"], "aliases": [format_1_alias(config["version"])]}


def run_from_format_1(run: Fields, config: Mapping[str, Any]) -> Fields:
    """Format 1 could not see all that a user's task depended on, nor data edited during a sweep."""
    is_built_in = " " not in config["version"]  # a user's has the digest of its code appended
    paths = {
        name: value
        for name, value in config["params"].items()
        if config["data"] and isinstance(value, str) and value.startswith("/")
    }
    return {
        **{name: value for name, value in run.items() if name != "confirms"},
        "purpose": "confirm" if run["confirms"] else "sweep",
        "lendable": is_built_in and config["data"] is None,
        "cause": _cause_in(run["error"]) if run["error"] else None,
        "data_files": paths,
    }


def _cause_in(error: str) -> str:
    """The first line of a traceback's message, unless gensweep had added a last line of its own."""
    line = last_line(error)
    if not line.startswith(("Diverged: ", "WorkerLost: ")):
        after_heading = error.rpartition("Traceback (most recent call last):")[2]
        line = next(iter(re.findall(r"^\S.*", after_heading, re.MULTILINE)), line)
    return shorten(line, 500)
