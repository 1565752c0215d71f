"""The environment variables that a command gets, and the interpreter that `python` means."""

import json
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gensweep.trainables.loading.command_line import write_yaml
from gensweep.trainables.loading.command_task import PYTHON_NAMES, CommandTask, find_program
from gensweep.trainables.runtime import process
from gensweep.trainables.runtime.commands.workspace import Workspace
from gensweep.trainables.runtime.records import RunOrder

_NOT_THE_USERS = ("RAY_", "TUNE_", "PYTHONSAFEPATH", "PYTHONHASHSEED")
# A run is a job of its own. With one of these, Lightning and others take it for one rank of many.
_RANKS = re.compile(
    r"(LOCAL_|GROUP_|NODE_|ROLE_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)|ROLE_NAME"
    r"|(TORCHELASTIC|OMPI_COMM_WORLD|PMIX?|JSM_NAMESPACE)_.*"
    r"|SLURM_(PROCID|LOCALID|NODEID|GTIDS|NPROCS|NNODES|JOB_NUM_NODES|TASKS_PER_NODE)"
    r"|SLURM_(NTASKS|STEP).*"
)
_STARTUP = str(Path(__file__).parents[1] / "startup")
_NO_TELEMETRY = {
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_HOOK_FILE = ".hook.json"
_WANDB_FILE = ".wandb.yaml"


def variables(
    task: CommandTask,
    order: RunOrder,
    space: Workspace,
    own: Path,
    hook_settings: Mapping[str, Any],
) -> dict[str, str]:
    """Return the variables of whoever started the sweep, with the run's shares.

    `own` is `{dir}`.
    """
    on_this_node = {n: v for n, v in os.environ.items() if not n.startswith(_NOT_THE_USERS)}
    given = on_this_node if order.variables is None else order.variables
    is_offline = given.get("WANDB_MODE") not in ("online", "shared", "disabled")
    settings_file = own.with_name(_HOOK_FILE)
    settings_file.write_text(json.dumps({**hook_settings, "offline": is_offline}))
    # As W&B's agent does. Else a script that reads `wandb.config` would train its defaults.
    config = task.line.as_config(order.params, order.seed)
    write_yaml(
        {"wandb_version": 1, **{n: {"value": v} for n, v in config.items()}},
        own.with_name(_WANDB_FILE),
    )
    paths = [_STARTUP, *filter(None, [space.in_the_copy(given.get("PYTHONPATH", ""))])]
    found = {
        **_NO_TELEMETRY,
        **{name: value for name, value in given.items() if not _RANKS.fullmatch(name)},
        "PYTHONPATH": os.pathsep.join(paths),
        "GENSWEEP_WATCH": str(settings_file),
        **process.thread_settings(order.cpu),
        "PWD": str(space.home),
        "PYTHONUNBUFFERED": "1",
        "GENSWEEP_SEED": str(order.seed),
        "GENSWEEP_DIR": str(own),
        "GENSWEEP_GPU": f"{order.gpu:g}",
        "WANDB_SWEEP_PARAM_PATH": str(own.with_name(_WANDB_FILE)),
        **({"WANDB_MODE": "offline"} if is_offline else {}),
    }
    if not order.gpu or "CUDA_VISIBLE_DEVICES" in os.environ:
        found["CUDA_VISIBLE_DEVICES"] = os.environ["CUDA_VISIBLE_DEVICES"] if order.gpu else ""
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
