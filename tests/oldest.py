"""Print the oldest release of each library that pyproject.toml allows, for `make test-oldest`."""

import re
import tomllib
from pathlib import Path

# These are pinned to the releases that all other tests use, or take gigabytes. Ray's own
# requirements refuse an older protobuf.
_LEFT_AS_INSTALLED = ("mlflow", "optuna", "protobuf", "ray", "torch")

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    found = re.match(r"([\w.-]+)>=([\d.]+)", requirement)
    if found and found[1] not in _LEFT_AS_INSTALLED:
        print(f"{found[1]}=={found[2]}")
