"""What the connected Ray cluster has, and what its autoscaler could add."""

import os
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

import ray
from ruamel.yaml import YAML

from gensweep.search.execution.executor import Capacity, NodeKind

# Ray names a card's kind, but not its memory. Where sizes vary this is the smallest.
_CARD_GB = {
    "T4": 15, "V100": 16, "P100": 16, "A10G": 22, "A10": 22, "L4": 22, "A100": 40,
    "A100-40G": 40, "A40": 44, "L40": 44, "L40S": 44, "A100-80G": 79, "H100": 79, "H200": 139,
}  # fmt: skip
_CARD_PREFIX = "accelerator_type:"


def measure_capacity() -> Capacity:
    alive = Counter(_shape(node["Resources"]) for node in ray.nodes() if node["Alive"])
    most: Counter[tuple[float, float, int | None]] = Counter()
    undescribed = 0
    for resources, count in _launchable():
        if "CPU" in resources:
            most[_shape(resources)] += count
        else:
            undescribed += count
    shapes = sorted({*alive, *most}, key=str)
    kinds = tuple(
        NodeKind(*shape, alive[shape], max(alive[shape], most[shape])) for shape in shapes
    )
    return Capacity(kinds, expected=max(0, undescribed - (alive.total() - 1)))


def _shape(resources: dict[str, float]) -> tuple[float, float, int | None]:
    cards = (name.removeprefix(_CARD_PREFIX) for name in resources if name.startswith(_CARD_PREFIX))
    gigabytes = _CARD_GB.get(next(cards, ""))
    return resources.get("CPU", 0), resources.get("GPU", 0), gigabytes and gigabytes * 2**30


@cache
def _launchable() -> list[tuple[dict[str, float], int]]:
    """Resources and greatest number of each kind of worker, from the file that `ray up` leaves."""
    path = Path.home() / "ray_bootstrap_config.yaml"
    if not os.environ.get("RAY_ADDRESS") or not path.exists():
        return []
    config: dict[str, Any] = YAML(typ="safe").load(path)
    limit = config.get("max_workers", 0)
    return [
        (kind.get("resources", {}), min(kind.get("max_workers", limit), limit))
        for kind in config.get("available_node_types", {}).values()
    ]
