"""Running a script on the code of the first release, which speed-ups are measured against."""

import io
import os
import subprocess
import sys
import tarfile
from functools import cache
from pathlib import Path

COMMIT = "738dedb"
_ROOT = Path(__file__).resolve().parents[1]


@cache
def settings(*, first: bool) -> dict[str, str]:
    """The environment in which `import gensweep` gives the first release, or else this checkout."""
    if not first:
        return dict(os.environ)
    folder = _ROOT / "build" / COMMIT  # it stays, with its compiled kernels
    if not folder.exists():
        packages = ("analysis", "data", "search", "trainables")
        archive = subprocess.check_output(["git", "-C", _ROOT, "archive", COMMIT, *packages])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder / "gensweep", filter="data")
    paths = filter(None, [str(folder), os.environ.get("PYTHONPATH")])
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}


def command(*words: object) -> list[str]:
    """`gensweep`, from whichever code the environment names."""
    script = "from gensweep.search.cli import main; main()"
    return [sys.executable, "-c", script, *map(str, words)]
