"""Choosing the backend that a command's flags mean."""

from pathlib import Path

from gensweep.data.cache import store_folder
from gensweep.search.cli.backends.backend import Backend
from gensweep.search.cli.backends.local import LocalBackend
from gensweep.search.cli.backends.ray_cluster import RayBackend
from gensweep.search.cli.backends.slurm import SlurmBackend


def backend_for(store: Path | None, cluster: Path | None, address: str | None) -> Backend:
    if cluster or address:
        return RayBackend(store, cluster, address)
    has_slurm_jobs = (store_folder(store) / "slurm").exists()
    return SlurmBackend(store) if has_slurm_jobs else LocalBackend(store)
