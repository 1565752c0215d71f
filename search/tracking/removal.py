"""The process that takes a removed sweep's experiment out of the store's own MLflow."""

import sys
import uuid
from pathlib import Path

from mlflow import MlflowClient

from gensweep.search.tracking import location
from gensweep.search.tracking.location import SWEEP_TAG
from gensweep.search.tracking.own_database import ensure_database
from gensweep.trainables.workers.helper_process import link_to_parent


def main() -> None:
    parent, folder, experiment = link_to_parent(), Path(sys.argv[1]), sys.argv[2]
    try:
        ensure_database(folder)
        client = MlflowClient(location.own_uri(folder))
        if client.get_experiment(experiment).lifecycle_stage == "active":
            # A deleted experiment keeps its name, and an import of the sweep would find it again.
            client.rename_experiment(experiment, f"removed-{uuid.uuid4().hex}")
            client.set_experiment_tag(experiment, SWEEP_TAG, "")
            client.delete_experiment(experiment)
    except Exception as error:
        parent.send(f"{location.explain_failure(None, error)}, so it still lists the sweep.")
