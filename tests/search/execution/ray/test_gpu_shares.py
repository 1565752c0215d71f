"""Fractional GPUs. Ray only counts cards, so declared ones behave as real ones do."""

import os
from collections import Counter

import pytest

from support import (
    gensweep,
    rows,
    toy,
    write_sweep,
)


def with_two_cards():
    plain = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    return {**plain, "RAY_OVERRIDE_RESOURCES": '{"CPU": 2, "GPU": 2}'}


@pytest.mark.ray
@pytest.mark.slow
def test_a_quarter_packs_four_runs_on_each_card():
    sweep = write_sweep(
        task=toy("crowd"), space={"x": list(range(8))}, resources={"cpu": 0.1, "gpu": 0.25}
    )
    gensweep("run", sweep, env=with_two_cards())
    runs = rows("s", "--runs")
    assert all(run["together"] for run in runs)
    assert Counter(run["card"] for run in runs) == {0: 4, 1: 4}


@pytest.mark.slow
@pytest.mark.ray
def test_out_of_memory_gets_a_larger_share():
    sweep = write_sweep(task=toy("hungry"), fixed={"needs": 0.5}, resources={"gpu": 0.25})
    assert (
        "out of memory; retrying with 1 CPU and 0.5 GPU"
        in gensweep("run", sweep, env=with_two_cards()).stderr
    )
    assert [(row["status"], row["share"]) for row in rows("s")] == [("finished", 0.5)]
