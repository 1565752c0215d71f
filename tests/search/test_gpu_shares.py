"""Fractional GPUs. Ray only counts cards, so declared ones behave as real ones do."""

import os
from collections import Counter

import pytest

from gensweep.search import InputError
from gensweep.search.messages import Capacity, NodeKind
from gensweep.search.placement import Request, choose, slots
from gensweep.search.spec import Resources
from gensweep.trainables import devices
from gensweep.trainables.multimodal.config import MultimodalConfig
from gensweep.trainables.multimodal.task import MultimodalTask
from support import gensweep, rows, run_here, toy, write_sweep
from toys import Walk

HEAD = NodeKind(0, 0, alive=1, most=1)
SPOT = NodeKind(8, 1, 22 * 2**30, alive=0, most=4)


def with_two_cards():
    plain = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    return {**plain, "RAY_OVERRIDE_RESOURCES": '{"CPU": 2, "GPU": 2}'}


def test_a_quarter_packs_four_runs_on_each_card():
    sweep = write_sweep(
        task=toy("crowd"), space={"x": list(range(8))}, resources={"cpu": 0.1, "gpu": 0.25}
    )
    gensweep("run", sweep, env=with_two_cards())
    runs = rows("s", "--runs")
    assert all(run["together"] for run in runs)
    assert Counter(run["card"] for run in runs) == {0: 4, 1: 4}


def test_out_of_memory_gets_a_larger_share_and_a_cpu_run_sees_no_card():
    sweep = write_sweep(task=toy("hungry"), fixed={"needs": 0.5}, resources={"gpu": 0.25})
    assert (
        "out of memory; retrying with 1 CPU and 0.5 GPU"
        in gensweep("run", sweep, env=with_two_cards()).stderr
    )
    assert [(row["status"], row["share"]) for row in rows("s")] == [("finished", 0.5)]
    sweep = write_sweep("cpu", task=toy("hungry"), fixed={"needs": 0}, resources={"cpu": 2})
    gensweep("run", sweep, env=with_two_cards())
    assert [(row["cards"], row["threads"]) for row in rows("cpu")] == [(0, 2)]


class Greedy(Walk):
    def train(self, steps):
        if devices.halvings() < self.config.width:
            raise MemoryError
        return super().train(steps)


def test_with_no_larger_share_micro_batches_shrink_up_to_a_limit():
    result, orders = run_here(task=Greedy, space={"width": [2, 100]})
    devices.limit_memory(1.0, 0)
    assert [order.halvings for order in orders] == [0, 1, 2, 0, 1, 2, 3, 4, 5]
    assert result.configs["status"].tolist() == ["finished", "failed"]


def test_the_share_comes_from_the_memory_estimate():
    def request(preset, *kinds):
        memory = MultimodalTask.gpu_memory(MultimodalConfig.build(preset))
        return choose(Resources(), memory, Capacity(kinds))

    assert request("small", HEAD, SPOT) == Request(1, 0.125)
    assert request("paper", HEAD, SPOT) == Request(1, 0.5)
    assert request("paper", NodeKind(4, 0, alive=1, most=1)) == Request(1, 0)
    assert choose(Resources(), None, Capacity((HEAD, SPOT))) == Request(1, 0)


def test_nodes_that_could_start_count_and_unknown_ones_are_awaited():
    cloud = Capacity((HEAD, SPOT))
    assert (slots(Request(1, 0.3), cloud), slots(Request(1, 0.3), cloud, now=True)) == (12, 0)
    with pytest.raises(InputError, match=r"16 CPU.*8 CPU, 1 GPU"):
        choose(Resources(cpu=16), None, cloud)
    assert choose(Resources(gpu=0.5), None, Capacity((HEAD,), expected=2)) is None
