"""The runs of an experiment in MLflow. Its client works in a helper process, with no telemetry."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from gensweep.data.errors import InputError, shorten, suggest
from gensweep.search.bringing.found import Curve, FoundRun, Source
from gensweep.search.bringing.tables import of_frame
from gensweep.search.definition.runs_from import without_credentials
from gensweep.trainables.metrics.curve import CurvePoint
from gensweep.trainables.workers.helper_process import HelperProcess, link_to_parent, python_command

_SETTINGS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "60",
    "MLFLOW_ALLOW_FILE_STORE": "true",
}


def read_experiment(path: str, start: Path, experiment: str) -> Source:
    import pandas as pd

    uri = _uri_of(path, start)
    (rows,) = _ask(uri, experiment, None)
    source = of_frame(pd.DataFrame(rows), f"MLflow's experiment {experiment}")
    # A frame cannot tell a metric that ended as NaN from one that was never logged.
    by_id = {row["run_id"]: row for row in rows}
    for run in source.runs:
        logged = (pair for pair in by_id[run.id].items() if pair[0].startswith("metrics."))
        run.metrics |= {name.removeprefix("metrics."): value for name, value in logged}

    def curves(wanted: Sequence[FoundRun]) -> Iterator[Curve]:
        if wanted:
            yield from _ask(uri, experiment, [(run.id, list(run.metrics)) for run in wanted])

    source.curves = curves
    return source


def _uri_of(path: str, start: Path) -> str:
    """Return a URI with no relative path in it. MLflow would create a database that is missing."""
    local = re.fullmatch(r"(sqlite:///|file:(?://)?)?(?![a-z+]+:|databricks$)(.+)", path)
    if local is None:
        return path
    place = (start / Path(local[2]).expanduser()).resolve()
    if not place.exists():
        raise InputError(f"there is no {place}. Give the tracking URI that MLflow was given.")
    return place.as_uri() if place.is_dir() else f"sqlite:///{place}"


def _ask(uri: str, experiment: str, runs: list[tuple[str, list[str]]] | None) -> Iterator[Any]:
    title, command = "The process that reads MLflow", python_command(__name__)
    with HelperProcess(title, command, settings=_SETTINGS) as helper:
        helper.send((uri, experiment, runs))
        for _ in range(1 if runs is None else len(runs)):
            error, answer = helper.receive()
            if error:
                raise InputError(without_credentials(error))
            yield answer


def main() -> None:
    parent = link_to_parent()
    uri, experiment, runs = parent.recv()
    try:
        from mlflow import MlflowClient

        client = MlflowClient(uri)
        if runs is None:
            parent.send(("", _rows_of(client, experiment)))
        for run, metrics in runs or ():
            parent.send(("", _curve_of(client, run, metrics)))
    except InputError as error:
        parent.send((str(error), None))
    except Exception as error:  # each kind of server has errors of its own
        parent.send((f"MLflow at {uri} cannot be read: {shorten(str(error), 400)}", None))


def _rows_of(client: Any, name: str) -> list[dict[str, Any]]:
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        known = [other.name for other in client.search_experiments()]
        raise InputError(f"MLflow has no experiment {name!r}. {suggest(name, known)}")
    rows: list[dict[str, Any]] = []
    token = None
    while token or not rows:
        page = client.search_runs(
            [experiment.experiment_id], order_by=["start_time ASC"], page_token=token
        )
        if not page:
            raise InputError(f"MLflow's experiment {name!r} has no runs.")
        for run in page:
            row = {"run_id": run.info.run_id, "status": run.info.status}
            for kind in ("metrics", "params", "tags"):
                row |= {f"{kind}.{key}": value for key, value in getattr(run.data, kind).items()}
            rows.append(row)
        token = page.token
    return rows


def _curve_of(client: Any, run: str, metrics: Sequence[str]) -> Curve:
    """Return a run's points. A metric that was logged without steps is placed by counting."""
    by_step, times = defaultdict[int, dict[str, float]](dict), dict[int, float]()
    for name in metrics:
        history = sorted(client.get_metric_history(run, name), key=lambda m: (m.step, m.timestamp))
        has_steps = len({point.step for point in history}) > 1 or len(history) == 1
        for count, point in enumerate(history):
            step = point.step if has_steps else point.step + count
            if math.isfinite(point.value):
                by_step[step][name], times[step] = point.value, point.timestamp / 1000
    return [CurvePoint(step, times[step], by_step[step]) for step in sorted(by_step)]
