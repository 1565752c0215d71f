"""Calling a function on chosen nodes of the connected Ray cluster."""

from collections.abc import Callable, Sequence
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


def call_on(nodes: Sequence[str], function: Callable[[], object], seconds: float) -> list[Any]:
    """What it returns on each node, or the exception if that gives no answer in time.

    It holds none of their resources, so it does not wait for a run to end.
    """
    remote: Any = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(function)
    places = (NodeAffinitySchedulingStrategy(node, soft=False) for node in nodes)
    calls = [remote.options(scheduling_strategy=place).remote() for place in places]
    if calls:
        ray.wait(calls, num_returns=len(calls), timeout=seconds)
    return [_answer(call) for call in calls]


def _answer(call: Any) -> Any:
    try:
        return ray.get(call, timeout=0.1)
    except RayError as error:
        ray.cancel(call, force=True)
        return error
