"""The process that puts a report in MLflow, as a run of its own in each sweep's experiment."""

import sys
from pathlib import Path

from mlflow import MlflowClient

from gensweep.search.tracking import location
from gensweep.search.tracking.experiments import experiments_of
from gensweep.search.tracking.own_database import ensure_database
from gensweep.trainables.workers.helper_process import link_to_parent

_REPORT_TAG = "gensweep.report"


def main() -> None:
    parent = link_to_parent()
    folder, staging, title, *sweeps = sys.argv[1:]
    uri = location.users_uri()
    try:
        if not uri:
            ensure_database(Path(folder))
        client = MlflowClient(uri or location.own_uri(Path(folder)))
        for experiment in (e.experiment_id for uid in sweeps for e in experiments_of(client, uid)):
            earlier = client.search_runs([experiment], "tags.kind = 'report'")
            tags = {"kind": "report", _REPORT_TAG: title, "contents": "Click its name to open it"}
            run = client.create_run(experiment, tags=tags, run_name="report")
            client.set_terminated(run.info.run_id)  # first, so that no fault leaves it RUNNING
            client.log_artifacts(run.info.run_id, staging)
            page = f"/#/experiments/{experiment}/runs/{run.info.run_id}/artifacts/report.html"
            client.set_tag(run.info.run_id, "mlflow.note.content", f"[Open the report]({page})")
            for outdated in earlier:
                if outdated.data.tags.get(_REPORT_TAG) == title:
                    client.delete_run(outdated.info.run_id)
    except Exception as error:
        parent.send(f"{location.explain_failure(uri, error)}, so the report is not in it.")
