"""The store's tables, and bringing those of an earlier format up to date."""

import json
import re
import sqlite3
from collections.abc import Mapping
from typing import Any

from gensweep.data.errors import last_line, shorten
from gensweep.search.definition.identity import format_1_alias
from gensweep.trainables.loading.fingerprints import EXACT

FORMAT_VERSION = 3
_COMMAND = "the command or its metrics"  # format 2 listed its digest among a script's files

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
    """Upgrade every record. Call it in one transaction, so that a failure changes nothing."""
    version, sweeps, configs = format_of(database), {}, {}

    def rewrite(table: str, row: int, record: Fields) -> None:
        query = f"UPDATE {table} SET record = ? WHERE rowid = ?"
        database.execute(query, (json.dumps(record), row))

    for row, uid, text in database.execute("SELECT rowid, uid, record FROM sweeps").fetchall():
        sweeps[uid] = upgraded_sweep(json.loads(text), version)
        rewrite("sweeps", row, sweeps[uid])
    query = "SELECT rowid, sweep, key, record FROM {}"
    for row, sweep, key, text in database.execute(query.format("configs")).fetchall():
        configs[sweep, key] = upgraded_config(json.loads(text), sweeps[sweep], version)
        rewrite("configs", row, configs[sweep, key])
    for row, sweep, key, text in database.execute(query.format("runs")).fetchall():
        rewrite(
            "runs", row, upgraded_run(json.loads(text), configs[sweep, key], sweeps[sweep], version)
        )
    if version < 2:  # MLflow may hold means that are out of date, so have it compared again
        database.execute("UPDATE tracking SET revision = 0 WHERE server != 'pulled'")
    if version < 3:  # a pull left out what `measure` had added to the runs of an earlier pull
        database.execute("UPDATE tracking SET revision = 0 WHERE server = 'pulled'")
    database.execute(f"PRAGMA user_version={FORMAT_VERSION}")


def upgraded_sweep(sweep: Fields, version: int) -> Fields:
    """Return the fields of a sweep of that format in today's."""
    sweep = _sweep_from_format_1(sweep) if version < 2 else sweep
    return _sweep_from_format_2(sweep) if version < 3 else sweep


def upgraded_config(config: Fields, sweep: Fields, version: int) -> Fields:
    """Return a config's fields in today's format. `sweep` is its sweep, already upgraded."""
    config = _config_from_format_1(config) if version < 2 else config
    if version < 3 and (files := _script_files(config, sweep)):
        # Format 2 knew a script by its files. Now its command does, and runs record their reads.
        has_inputs = any(not name.startswith("!") for name in sweep["spec"].get("inputs", ()))
        data = config["data"] if has_inputs else None
        return {**config, "version": f"1 {files[_COMMAND]}", "data": data}
    return config


def upgraded_run(run: Fields, config: Fields, sweep: Fields, version: int) -> Fields:
    """Return a run's fields in today's format. Its config and sweep are already upgraded."""
    run = _run_from_format_1(run, config) if version < 2 else run
    if version >= 3:
        return run
    # Nobody knows what a user's code read, so its runs count in their own sweep alone.
    is_built_in, was_set_aside = (
        " " not in config["version"],
        sweep["name"] != sweep["spec"]["name"],
    )
    files = _script_files(config, sweep).items()
    return {
        **run,
        "lendable": run["lendable"] and is_built_in and not was_set_aside,
        "reads": {name: EXACT + content for name, content in files if name != _COMMAND},
    }


def _script_files(config: Fields, sweep: Fields) -> dict[str, str]:
    """Return the digests by which format 2 knew a script, or none for any other kind of task."""
    files = sweep["spec"]["tasks"].get(config["task"], {}).get("files", {})
    return dict(files) if _COMMAND in files else {}


def _sweep_from_format_2(sweep: Fields) -> Fields:
    """Format 2 had a key for each question, and named two of them as samplers."""
    spec = dict(sweep["spec"])
    asked = [(key, value) for key in ("threshold", "tune", "racing") if (value := spec.pop(key))]
    spec["question"], spec["settings"] = asked[0] if asked else ("compare", None)
    if spec["sampler"] in ("threshold", "tune"):
        spec["sampler"] = None
    return {**sweep, "spec": spec}


def _sweep_from_format_1(sweep: Fields) -> Fields:
    tasks = {
        label: {"folder": None, "metric_ranges": {}, **section}
        for label, section in sweep["spec"]["tasks"].items()
    }
    spec = {**sweep["spec"], "tasks": tasks, "metric_ranges": {}, "groups": [], "racing": False}
    spec |= dict.fromkeys(("timeout_minutes", "threshold", "tune"))
    spec["budget"] = {"runs": None, **spec["budget"]}
    spec["planned_runs"] = spec["planned_configs"] and spec["planned_configs"] * len(spec["seeds"])
    return {**sweep, "spec": spec}


def _config_from_format_1(config: Fields) -> Fields:
    """Its key left defaults out. It gets a new one when its sweep is next run."""
    return {**config, "uid": config["key"], "aliases": [format_1_alias(config["version"])]}


def _run_from_format_1(run: Fields, config: Mapping[str, Any]) -> Fields:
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
