"""Starting the driver's helper processes with settings of their own."""

import os
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

NO_TELEMETRY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
}


def start_helper(
    module: str, *arguments: object, settings: Mapping[str, str], **options: Any
) -> subprocess.Popen[bytes]:
    """Call a module's `main` in a new session, where Ctrl-C reaches only the driver.

    `-P` keeps the working directory off the path, so a user's `random.py` there breaks nothing.
    """
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {module} import main; main()", *map(str, arguments)],
        env={**os.environ, **NO_TELEMETRY, **settings},
        start_new_session=True,
        **options,
    )
