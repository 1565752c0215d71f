import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support import ROOT

PACKAGES = ("analysis", "data", "search", "trainables")


@pytest.mark.slow
def test_the_wheel_holds_every_module_and_bundled_file_under_gensweep():
    for name in PACKAGES:
        shutil.copytree(
            ROOT / name, Path("source", name), ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    files = (
        path for name in PACKAGES for path in Path("source", name).rglob("*") if path.is_file()
    )
    expected = {f"gensweep/{path.relative_to('source').as_posix()}" for path in files}
    build = ["wheel", "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "./source"]
    subprocess.run([sys.executable, "-m", "pip", *build], check=True)
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
