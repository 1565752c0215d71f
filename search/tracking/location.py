"""Where MLflow is, and how it is named in the store, in links and in messages."""

import os
from pathlib import Path
from urllib.parse import quote, urlsplit

from gensweep.search.store.database import Store

DATABASE = "mlflow.db"
ARTIFACTS = "mlflow-artifacts"


def own_uri(folder: Path, name: str = DATABASE) -> str:
    return f"sqlite:///{quote(str(folder / name), safe='/ ')}"


def server_name(uri: str | None) -> str:
    """Names a server in the store and in messages, without its password."""
    if not uri:
        return DATABASE
    parts = urlsplit(uri)
    return (
        parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        if "@" in parts.netloc
        else uri
    )


def users_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def experiment_of(
    store: Store, sweep: str, uri: str | None, *, current: bool = False
) -> str | None:
    """The sweep's experiment id; with `current`, only if the server has all that the store has."""
    tracked = store.tracked(sweep, server_name(uri))
    if tracked is None or not (uri or (store.folder / DATABASE).exists()):
        return None
    return tracked[0] if not current or tracked[1] == store.revision(sweep) else None


def runs_link(server: str, experiment: str) -> str:
    """Without the query, MLflow opens on its GenAI view."""
    return f"{server.rstrip('/')}/#/experiments/{experiment}/runs?workflowType=machine_learning"


def explain_failure(uri: str | None, error: Exception) -> str:
    reason = str(error).replace(uri or "\0", "it").strip().partition("\n")[0]
    unreachable = "ConnectionError" in reason or "Max retries" in reason
    what = "cannot be reached" if unreachable else f"gave an error ({reason[:200]})"
    return f"MLflow at {server_name(uri)} {what}"
