"""The store's tables, and bringing those of an earlier format up to date."""

import json
import re
import sqlite3
from collections.abc import Mapping
from typing import Any

from gensweep.data.errors import last_line, shorten
from gensweep.data.files import digest
from gensweep.search.definition.stored_spec import TaskInfo
from gensweep.trainables.entry.kinds import BUILT_IN
from gensweep.trainables.observing.fingerprints import LIBRARY, UNKNOWN, is_of_content

FORMAT_VERSION = 5
_COMMAND = "the command or its metrics"  # format 2 listed its digest among a script's files

Fields = dict[str, Any]

# Each row keeps its record as JSON; the other columns are there to be searched.
_SINCE_FORMAT_5 = (
    "CREATE TABLE vouches (uid TEXT PRIMARY KEY, record TEXT NOT NULL)",
    """CREATE TABLE stages (sweep TEXT NOT NULL, key TEXT NOT NULL, status TEXT NOT NULL,
        record TEXT NOT NULL, changed INTEGER NOT NULL, PRIMARY KEY (sweep, key))""",
    "CREATE INDEX stages_by_identity ON stages (key, status)",
    "CREATE INDEX stages_by_change ON stages (sweep, changed)",
)
_SCHEMA = (
    *_SINCE_FORMAT_5,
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
# Format 2 stored each pattern with this in the place of `{number}`.
_NUMBER_OF_FORMAT_2 = r"([-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?|[-+]?(?i:nan|inf))"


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
    for statement in _SINCE_FORMAT_5 if version < 5 else ():
        database.execute(statement)
    if version < 4:  # MLflow may lack views, or hold old means, so have it compared again
        database.execute("DELETE FROM tracking WHERE server LIKE '% views'")
        database.execute("UPDATE tracking SET revision = 0 WHERE server != 'pulled'")
    if version < 3:  # a pull left out what `measure` had added to the runs of an earlier pull
        database.execute("UPDATE tracking SET revision = 0 WHERE server = 'pulled'")
    database.execute(f"PRAGMA user_version={FORMAT_VERSION}")


def upgraded_sweep(sweep: Fields, version: int) -> Fields:
    """Return the fields of a sweep of that format in today's."""
    if version < 2:
        sweep = _sweep_from_format_1(sweep)
    if version < 3:
        sweep = _sweep_from_format_2(sweep)
    if version < 4:
        sweep = _sweep_from_format_3(sweep)
    return sweep


def upgraded_config(config: Fields, sweep: Fields, version: int) -> Fields:
    """Return a config's fields in today's format. `sweep` is its sweep, already upgraded."""
    if version < 2:
        config = _config_from_format_1(config)
    if version < 4:
        aliases = [alias for alias in config["aliases"] if not alias.startswith("format 1: ")]
        config = {**config, "aliases": aliases}
    if version < 3 and (files := _script_files(config, sweep)):
        # Format 2 knew a script by its files. Now its command does, and runs record their reads.
        has_inputs = any(not name.startswith("!") for name in sweep["spec"].get("inputs", ()))
        data = config["data"] if has_inputs else None
        config = {**config, "version": f"1 {files[_COMMAND]}", "data": data}
    if version < 5:
        config = _config_from_format_4(config, sweep)
    return config


def upgraded_run(run: Fields, config: Fields, sweep: Fields, version: int) -> Fields:
    """Return a run's fields in today's format. Its config and sweep are already upgraded."""
    if version < 2:
        run = _run_from_format_1(run, config)
    if version < 3:
        run = _run_from_format_2(run, config, sweep)
    if version < 4:
        run = _run_from_format_3(run, config, sweep)
    if version < 5:
        run = _run_from_format_4(run, config, sweep)
    return run


def _command_of(config: Fields, sweep: Fields) -> Fields:
    reference = sweep["spec"]["tasks"].get(config["task"], {}).get("reference")
    return reference if isinstance(reference, dict) else {}


def _what_runs(command: Fields) -> Fields:
    return {key: value for key, value in command.items() if key in ("command", "fixed")}


def _config_from_format_4(config: Fields, sweep: Fields) -> Fields:
    """Until format 5, the way of reading a command's output was part of its version."""
    command = _command_of(config, sweep)
    if command and config["version"] == f"1 {digest(command)}":
        return {**config, "version": f"1 {digest(_what_runs(command))}"}
    return config


def _run_from_format_4(run: Fields, config: Fields, sweep: Fields) -> Fields:
    """Its defaults were noted before parsing, so the run may have ended with other values."""
    command = _command_of(config, sweep)
    reading = {
        key: command[key] for key in ("metrics", "metrics_file", "reports") if key in command
    }
    patterns = reading.get("metrics") or {}
    reading["metrics"] = {
        n: text.replace(_NUMBER_OF_FORMAT_2, "{number}") for n, text in patterns.items()
    }
    return {**run, "defaults": {}, "reading": {key: v for key, v in reading.items() if v}}


def _run_from_format_3(run: Fields, config: Fields, sweep: Fields) -> Fields:
    """Format 3 missed some of what a user's code read, so such a run counts in its sweep alone."""
    task = sweep["spec"]["tasks"].get(config["task"], {})
    reads = dict(run.get("reads", {}))
    for name, fingerprint in reads.items():
        is_yaml = name.endswith((".yaml", ".yml")) and is_of_content(fingerprint)
        if is_yaml or fingerprint.startswith("exact "):  # their comments counted
            reads[name] = UNKNOWN
    reads |= dict.fromkeys(_imported_files(task), UNKNOWN)
    reads |= {LIBRARY + name.lower(): v for name, v in run.get("libraries", {}).items()}
    measurements = {
        name: {**noted, "reads": {"what it read": UNKNOWN}}
        for name, noted in run.get("measurements", {}).items()
    }
    has_plugins = any(config["params"].get(p[0]) == p[1] for p in task.get("parts", ()))
    return {
        **{name: value for name, value in run.items() if name != "libraries"},
        "lendable": run["lendable"] and _is_built_in(config) and not has_plugins,
        "reads": reads,
        "measurements": measurements,
        # It saw only the last report of each step. With no recipe, the next start derives anew.
        "derived": dict.fromkeys(run.get("derived", {}), ""),
    }


def _imported_files(task: Fields) -> list[str]:
    """Return the modules that were part of a function's version, and are now among its reads."""
    if isinstance(task.get("reference"), dict) or len(task.get("files", ())) < 2:
        return []
    place = str(task["reference"]).rpartition(":")[0]
    own = place if place.endswith(".py") else f"/{place.replace('.', '/')}.py"
    return [path for path in task["files"] if not path.endswith(own)]


def _is_built_in(config: Mapping[str, Any]) -> bool:
    return " " not in config["version"]  # a user's has the digest of its code appended


def _run_from_format_2(run: Fields, config: Fields, sweep: Fields) -> Fields:
    was_set_aside = sweep["name"] != sweep["spec"]["name"]
    return {
        **run,
        "lendable": run["lendable"] and not was_set_aside,
        "reads": {name: UNKNOWN for name in _script_files(config, sweep) if name != _COMMAND},
    }


def _sweep_from_format_3(sweep: Fields) -> Fields:
    """Format 3 kept the values of changed defaults apart, and format 1 described no task."""
    tasks = {}
    for label, given in sweep["spec"]["tasks"].items():
        task = tasks[label] = dict(given)
        task["fixed"] = {**task.pop("kept", {}), **task.get("fixed", {})}
        if task.get("about") is None:
            built_in = BUILT_IN.get(str(task["reference"]))
            about = TaskInfo.of(built_in.outline()) if built_in else TaskInfo()
            task["about"] = about.model_dump()
    return {**sweep, "spec": {**sweep["spec"], "tasks": tasks}}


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
    return {**config, "uid": config["key"], "aliases": []}


def _run_from_format_1(run: Fields, config: Mapping[str, Any]) -> Fields:
    """Format 1 could not see all that a user's task depended on, nor data edited during a sweep."""
    paths = {
        name: value
        for name, value in config["params"].items()
        if config["data"] and isinstance(value, str) and value.startswith("/")
    }
    return {
        **{name: value for name, value in run.items() if name != "confirms"},
        "purpose": "confirm" if run["confirms"] else "sweep",
        "lendable": config["data"] is None,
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
