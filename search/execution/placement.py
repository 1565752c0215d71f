"""What each run asks of the cluster, and how many such runs the cluster can hold."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from gensweep.data.errors import InputError
from gensweep.search.definition.settings import Resources
from gensweep.search.execution.executor import Capacity, NodeKind

_SHARES = (0.125, 0.25, 0.5, 1.0)
_OVERHEAD_BYTES = 800_000_000  # a CUDA context and cuDNN's workspace
_MARGIN = 1.25
_SLACK = 1e-9


@dataclass(frozen=True)
class Request:
    """What one run holds, and how often its micro-batch is halved."""

    cpu: float
    gpu: float
    halvings: int = 0

    def after_out_of_memory(self) -> "Request":
        """Twice the share, and at a whole card (or on a CPU) half the micro-batch."""
        if 0 < self.gpu < 1:
            return replace(self, gpu=min(1.0, 2 * self.gpu))
        return replace(self, halvings=self.halvings + 1)

    def __str__(self) -> str:
        return f"{self.cpu:g} CPU and {self.gpu:g} GPU" if self.gpu else f"{self.cpu:g} CPU"


def choose(resources: Resources, memory: int | None, capacity: Capacity) -> Request | None:
    """`memory` is the task's estimate for a GPU.

    None means to ask again when more machines have joined. Raises InputError if no node can serve.
    """
    with_cards = [kind for kind in capacity.kinds if kind.gpu and kind.cpu >= resources.cpu]
    gpu = resources.gpu or 0.0
    if resources.gpu is None and memory is not None and with_cards:
        # Until a card's size is known, a run takes all of it.
        card = min(kind.gpu_bytes or 1 for kind in with_cards)
        needed = (_MARGIN * memory + _OVERHEAD_BYTES) / card
        gpu = next((share for share in _SHARES if share >= needed), 1.0)
    request = Request(resources.cpu, gpu)
    if not slots(request, capacity):
        if capacity.expected:
            return None
        if capacity.may_grow:
            return request
        nodes = [
            f"{kind.cpu:g} CPU, {kind.gpu:g} GPU"
            for kind in capacity.kinds
            if kind.most and kind.cpu
        ]
        raise InputError(
            f"resources: each run asks for {request}, and no node can ever have that "
            f"(there are: {'; '.join(nodes) or 'none with a CPU'}). "
            "Ask for less, or leave `resources` out."
        )
    return request


def has_free_cpus(in_flight: Iterable[Request], capacity: Capacity) -> bool:
    """For as many runs as the largest cluster would hold, so an autoscaler adds nodes together.

    No more, since a sampler proposes best when it has heard the most.
    """
    return _taken((Request(request.cpu, 0) for request in in_flight), capacity) < 1 - _SLACK


def has_free_cards(in_flight: Iterable[Request], capacity: Capacity) -> bool:
    return _taken((request for request in in_flight if request.gpu), capacity) < 1 - _SLACK


def has_cpus_for(request: Request, in_flight: Iterable[Request], capacity: Capacity) -> bool:
    """Return whether the free CPUs are enough, where runs differ in how many they hold."""
    requests = [Request(other.cpu, 0) for other in (request, *in_flight)]
    return _taken(requests, capacity) <= 1 + _SLACK


def _taken(requests: Iterable[Request], capacity: Capacity) -> float:
    spare = 1 if capacity.may_grow else 0  # a run that waits is what makes it grow
    counts = Counter(requests)
    return sum(n / max(1, slots(request, capacity) + spare) for request, n in counts.items())


def placed(in_flight: Iterable[Request], capacity: Capacity) -> list[Request]:
    """Return the requests that the nodes which are up can hold. The others wait for a node."""
    found, cpus, cards = [], 0.0, 0.0
    for request in in_flight:
        fitting = slots(request, capacity, now=True)
        if not fitting:
            continue
        cpu_share = 1 / slots(Request(request.cpu, 0), capacity, now=True)
        card_share = 1 / fitting if request.gpu else 0.0
        if max(cpus + cpu_share, cards + card_share) <= 1 + _SLACK:
            found.append(request)
            cpus, cards = cpus + cpu_share, cards + card_share
    return found


def slots(request: Request, capacity: Capacity, *, now: bool = False) -> int:
    """How many such runs fit: on every node there can be, or on those alive `now`."""
    fitting = sum(
        _on_node(request, kind) * (kind.alive if now else kind.most) for kind in capacity.kinds
    )
    return min(fitting, capacity.most_runs or fitting)


def _on_node(request: Request, kind: NodeKind) -> int:
    by_cpu = math.floor(kind.cpu / request.cpu + 1e-9)
    if not request.gpu:
        return by_cpu
    if request.gpu > 1:
        return min(by_cpu, int(kind.gpu // request.gpu))
    return min(by_cpu, int(kind.gpu) * math.floor(1 / request.gpu + 1e-9))
