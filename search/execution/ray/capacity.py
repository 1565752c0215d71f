"""What the connected Ray cluster has, and what its autoscaler could add."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import ray
from ray._private import state
from ray.autoscaler.sdk import request_resources
from ruamel.yaml import YAML

from gensweep.search.execution.executor import Capacity, NodeKind
from gensweep.search.execution.ray.nodes import call_on
from gensweep.trainables.training.cards import installed_cards

# For nodes that have yet to start, of which Ray knows only the card's kind. Where sizes vary this
# is the smallest.
_CARD_GB = {
    "T4": 15, "V100": 16, "P100": 16, "A10G": 22, "A10": 22, "L4": 22, "A100": 40,
    "A100-40G": 40, "A40": 44, "L40": 44, "L40S": 44, "A100-80G": 79, "H100": 79, "H200": 139,
}  # fmt: skip
_CARD_PREFIX = "accelerator_type:"
_ASKING_SECONDS = 30
_UNLIMITED = 100  # nodes of a group whose autoscaler has no limit

_Launchable = list[tuple[Mapping[str, float], int]]


class _Shape(NamedTuple):
    """A node's resources."""

    cpu: float
    gpu: float
    card: str

    @classmethod
    def of(cls, resources: Mapping[str, float]) -> "_Shape":
        cards = (n.removeprefix(_CARD_PREFIX) for n in resources if n.startswith(_CARD_PREFIX))
        return cls(resources.get("CPU", 0), resources.get("GPU", 0), next(cards, ""))


class CapacityGauge:
    """Measures the cluster again and again. Each node is asked once how large its cards are."""

    def __init__(self) -> None:
        self._on_cluster = bool(os.environ.get("RAY_ADDRESS"))
        self._from_file = _launchable_by_ray_up() if self._on_cluster else []
        self._asked: set[str] = set()
        self._card_bytes: dict[_Shape, int] = {}
        self._wants_a_worker = False

    def measure(self) -> Capacity:
        nodes = {n["NodeID"]: _Shape.of(n["Resources"]) for n in ray.nodes() if n["Alive"]}
        self._ask_for_cards(nodes)
        alive, most, undescribed = Counter(nodes.values()), Counter[_Shape](), 0
        launchable = self._from_file or (_launchable_by_autoscaler() if self._on_cluster else [])
        for resources, count in launchable:
            if "CPU" in resources:
                most[_Shape.of(resources)] += count
            elif self._from_file:
                undescribed += count
        kinds = tuple(
            NodeKind(s.cpu, s.gpu, self._size(s), alive[s], max(alive[s], most[s]))
            for s in sorted({*alive, *most})
        )
        expected = max(0, undescribed - (alive.total() - 1))
        has_no_worker = self._on_cluster and not any(kind.cpu and kind.most for kind in kinds)
        if has_no_worker != self._wants_a_worker and not self._from_file:
            request_resources(num_cpus=int(has_no_worker))  # it will show what workers have
            self._wants_a_worker = has_no_worker
        is_kuberay = self._on_cluster and "RAY_CLUSTER_NAME" in os.environ
        return Capacity(kinds, expected or int(has_no_worker), is_kuberay and not launchable)

    def _ask_for_cards(self, nodes: Mapping[str, _Shape]) -> None:
        new = [node for node, shape in nodes.items() if shape.gpu and node not in self._asked]
        self._asked.update(new)
        for node, cards in zip(new, call_on(new, installed_cards, _ASKING_SECONDS), strict=True):
            for card in cards if isinstance(cards, list) else ():
                shape = nodes[node]
                self._card_bytes[shape] = min(card.size, self._card_bytes.get(shape, card.size))

    def _size(self, shape: _Shape) -> int | None:
        same_card = (size for other, size in self._card_bytes.items() if other.card == shape.card)
        listed = _CARD_GB.get(shape.card, 0) * 2**30
        return self._card_bytes.get(shape) or min(same_card, default=listed) or None


def _launchable_by_ray_up() -> _Launchable:
    """Resources and greatest number of each kind of worker, from the file that `ray up` leaves."""
    path = Path.home() / "ray_bootstrap_config.yaml"
    if not path.exists():
        return []
    config: dict[str, Any] = YAML(typ="safe").load(path)
    limit = config.get("max_workers", 0)
    return [
        (kind.get("resources", {}), min(kind.get("max_workers", limit), limit))
        for kind in config.get("available_node_types", {}).values()
    ]


def _launchable_by_autoscaler() -> _Launchable:
    """The same as Ray's second autoscaler publishes it, on KubeRay too. The first one does not."""
    config = state.state.get_cluster_config()
    return [
        (dict(group.resources), _UNLIMITED if group.max_count < 0 else group.max_count)
        for group in (config.node_group_configs if config else ())
    ]
