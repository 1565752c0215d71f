"""Finding the MLflow experiment that belongs to a sweep."""

from mlflow import MlflowClient
from mlflow.entities import Experiment, ViewType

from gensweep.search.store.database import Store
from gensweep.search.store.records import SweepRecord
from gensweep.search.tracking import location
from gensweep.search.tracking.location import SWEEP_TAG


def experiments_of(client: MlflowClient, sweep: str) -> list[Experiment]:
    """Return the experiment that carries this sweep's uid, if the server has one."""
    return client.search_experiments(ViewType.ALL, filter_string=f"tags.`{SWEEP_TAG}` = '{sweep}'")


def open_experiment(client: MlflowClient, store: Store, sweep: SweepRecord, uri: str | None) -> str:
    """Return the id of a sweep's experiment, which is created, restored or renamed if need be."""
    name = location.experiment_name(sweep.name, uri)
    for found in experiments_of(client, sweep.uid):
        if found.lifecycle_stage == "deleted":
            client.restore_experiment(found.experiment_id)
        is_named = found.name in (name, f"{name}-{sweep.uid[:6]}")
        if not is_named and not client.get_experiment_by_name(name):
            client.rename_experiment(found.experiment_id, name)
        return str(found.experiment_id)
    if holder := client.get_experiment_by_name(name):
        ours = {other.uid: location.experiment_name(other.name, uri) for other in store.sweeps()}
        renamed = ours.get(holder.tags.get(SWEEP_TAG, ""))
        if (
            renamed
            and holder.lifecycle_stage == "active"
            and not client.get_experiment_by_name(renamed)
        ):
            client.rename_experiment(holder.experiment_id, renamed)  # it was set aside
        else:
            name = f"{name}-{sweep.uid[:6]}"
    own = (store.folder / location.ARTIFACTS / sweep.uid).as_uri()
    tags = {SWEEP_TAG: sweep.uid}
    return str(client.create_experiment(name, None if uri else own, tags))
