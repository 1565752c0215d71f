"""The environment variables that a run gets, and the interpreter that `python` means."""

import getpass
import os
import re
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from gensweep.trainables.entry.command_task import PYTHON_NAMES, CommandTask, find_program
from gensweep.trainables.entry.config_files import yaml_text
from gensweep.trainables.observing.notes import HOOK_FOLDER, SETTINGS_VARIABLE
from gensweep.trainables.project.copy import Copy
from gensweep.trainables.run import process
from gensweep.trainables.run.records import RunOrder

_NOT_THE_USERS = ("RAY_", "TUNE_", "PYTHONSAFEPATH", "PYTHONHASHSEED")
# A run is a job of its own. With one of these, Lightning and others take it for one rank of many.
_RANKS = re.compile(
    r"(LOCAL_|GROUP_|NODE_|ROLE_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)|ROLE_NAME"
    r"|(TORCHELASTIC|OMPI_COMM_WORLD|PMIX?|JSM_NAMESPACE)_.*"
    r"|SLURM_(PROCID|LOCALID|NODEID|GTIDS|NPROCS|NNODES|JOB_NUM_NODES|TASKS_PER_NODE)"
    r"|SLURM_(NTASKS|STEP).*"
)
NO_TELEMETRY = {
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_WANDB_FILE = ".wandb.yaml"


def of_the_user(order: RunOrder) -> dict[str, str]:
    """Return the variables of whoever started the sweep, or on a cluster those of the node."""
    if order.variables is not None:
        return order.variables
    return {n: value for n, value in os.environ.items() if not n.startswith(_NOT_THE_USERS)}


def for_the_copy(
    given: Mapping[str, str], home: Path, copy: Copy, temporary: Path, settings_file: Path
) -> dict[str, str]:
    """Return the variables that keep any kind of run to its own folders. `home` is the real one."""
    paths = [HOOK_FOLDER, *filter(None, [copy.in_the_copy(given.get("PYTHONPATH", ""))])]
    found = {
        "PYTHONPATH": os.pathsep.join(paths),
        SETTINGS_VARIABLE: str(settings_file),
        "PWD": str(copy.home),
        "TMPDIR": str(temporary),
        "GIT_CEILING_DIRECTORIES": str(copy.work.parent),  # the store may lie in a repository
    }
    store = home / Path(given.get("GENSWEEP_STORE") or "gensweep-store").expanduser()
    if store.exists():  # the copy lacks it, and a run may look up earlier results
        found["GENSWEEP_STORE"] = str(store)
    with suppress(KeyError, OSError):  # the user has no name
        kernels = Path(tempfile.gettempdir(), f"torchinductor_{getpass.getuser()}")
        found["TORCHINDUCTOR_CACHE_DIR"] = given.get("TORCHINDUCTOR_CACHE_DIR", str(kernels))
    folders = (f for f in (copy.home, *copy.home.parents) if f.is_relative_to(copy.work))
    if "UV_PROJECT_ENVIRONMENT" in given or any((f / ".venv").exists() for f in folders):
        found["UV_NO_SYNC"] = "1"  # or uv would point the user's environment at this copy
    return found


def is_offline(given: Mapping[str, str]) -> bool:
    return given.get("WANDB_MODE") not in ("online", "shared", "disabled")


def for_a_command(task: CommandTask, order: RunOrder, own: Path) -> dict[str, str]:
    """Return the user's variables, with the run's seed and shares. `own` is `{dir}`."""
    given = of_the_user(order)
    # As W&B's agent does. Else a script that reads `wandb.config` would train its defaults.
    config = task.line.as_config(order.params, order.seed)
    for_wandb = {"wandb_version": 1, **{name: {"value": v} for name, v in config.items()}}
    own.with_name(_WANDB_FILE).write_text(yaml_text(for_wandb), "utf-8")
    found = {
        **NO_TELEMETRY,
        **{name: value for name, value in given.items() if not _RANKS.fullmatch(name)},
        **process.thread_settings(order.cpu),
        "PYTHONUNBUFFERED": "1",
        "GENSWEEP_SEED": str(order.seed),
        "GENSWEEP_DIR": str(own),
        "GENSWEEP_GPU": f"{order.gpu:g}",
        "WANDB_SWEEP_PARAM_PATH": str(own.with_name(_WANDB_FILE)),
    }
    if order.stage and "seed" not in task.line.placeholders:  # several seeds may share it
        del found["GENSWEEP_SEED"]
    if is_offline(given):
        found["WANDB_MODE"] = "offline"
    if not order.gpu:
        found["CUDA_VISIBLE_DEVICES"] = ""
    elif "CUDA_VISIBLE_DEVICES" in os.environ:
        found["CUDA_VISIBLE_DEVICES"] = os.environ["CUDA_VISIBLE_DEVICES"]
    if 0 < order.gpu < 1:  # JAX and TensorFlow would take most of the card at once
        found["XLA_PYTHON_CLIENT_MEM_FRACTION"] = f"{0.9 * order.gpu:.3f}"
        found["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
    return found


def interpreter(program: str, found: Mapping[str, str]) -> str:
    """Return the program to start. Without an active environment, gensweep's own serves."""
    is_active = "VIRTUAL_ENV" in found or "CONDA_PREFIX" in found
    if program in PYTHON_NAMES and not is_active:
        return sys.executable
    return program if "/" in program else find_program(program, found.get("PATH")) or program
