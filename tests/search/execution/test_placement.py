"""What each run asks for."""

import pytest

from gensweep.search import InputError
from gensweep.search.definition.settings import Resources
from gensweep.search.execution.executor import Capacity, NodeKind
from gensweep.search.execution.placement import Request, choose, has_free_cpus, slots
from gensweep.trainables.multimodal.config import MultimodalConfig
from gensweep.trainables.multimodal.task import MultimodalTask
from gensweep.trainables.training import allowance
from support import (
    gensweep,
    run_here,
    toy,
    write_sweep,
)
from toys import Walk

HEAD = NodeKind(0, 0, alive=1, most=1)
SPOT = NodeKind(8, 1, 22 * 2**30, alive=0, most=4)


class Greedy(Walk):
    def train(self, steps):
        if allowance.halvings() < self.config.width:
            raise MemoryError
        return super().train(steps)


def test_with_no_larger_share_micro_batches_shrink_up_to_a_limit():
    result, orders = run_here(task=Greedy, space={"width": [2, 100]})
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


def test_impossible_resources_are_refused():
    sweep = write_sweep(task=toy("bowl"), resources={"gpu": 0.5})
    done = gensweep("run", sweep, "--inline", code=2)
    assert "1 CPU and 0.5 GPU, and no node can ever have that" in done.stderr


def test_a_card_of_unknown_size_is_not_shared():
    assert choose(Resources(), 10**8, Capacity((NodeKind(8, 1, alive=1, most=1),))).gpu == 1


def test_a_cluster_that_may_grow_is_given_a_run_to_grow_for():
    growing = Capacity((NodeKind(2, 0, alive=1, most=1),), may_grow=True)
    assert choose(Resources(gpu=0.5), None, growing) == Request(1, 0.5)
    assert [has_free_cpus([Request(1, 0)] * count, growing) for count in (2, 3)] == [True, False]
