import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest

from gensweep.data.cache import cached
from gensweep.data.errors import InputError
from gensweep.data.jit import before_compiling


@pytest.fixture(autouse=True)
def own_cache(monkeypatch):
    monkeypatch.setenv("GENSWEEP_CACHE", "cache")


def fetch(name, builds, pause=0.0):
    def build():
        builds.append(name)
        time.sleep(pause)
        yield {"x": np.arange(600, dtype=np.uint8)}
        yield {"x": np.arange(400, dtype=np.uint8)}

    return cached({"name": name}, 1000, build)["x"]


def test_built_once_for_many_and_mapped_read_only():
    builds = []
    with ThreadPoolExecutor(4) as pool:
        arrays = list(pool.map(lambda _: fetch("a", builds, 0.2), range(4)))
    assert builds == ["a"]
    for array in arrays:
        assert (len(array), array[601], array.flags.writeable) == (1000, 1, False)
        assert isinstance(array.base, np.memmap)


def test_a_kill_in_the_middle_leaves_nothing_that_is_used():
    script = """
import os, numpy
from gensweep.data.cache import cached
def build():
    yield {"x": numpy.ones(100_000, "uint8")}
    os.kill(os.getpid(), 9)
cached({"name": "a"}, 1000, build)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert list(Path("cache").rglob("x"))
    builds = []
    assert len(fetch("a", builds)) == 1000
    assert builds == ["a"]


def test_a_truncated_entry_is_built_again():
    builds = []
    fetch("a", builds)
    os.truncate(next(Path("cache").rglob("x")), 10)
    assert len(fetch("a", builds)) == 1000
    assert builds == ["a", "a"]


def test_the_least_recently_used_goes_first_and_stays_readable(monkeypatch):
    monkeypatch.setenv("GENSWEEP_CACHE_GB", "2.5e-6")
    builds, arrays = [], {}
    for name in "abacab":
        arrays.setdefault(name, fetch(name, builds))
        time.sleep(0.02)
        assert sum(file.stat().st_size for file in Path("cache").rglob("x")) <= 2500
    assert builds == list("abcb")
    assert arrays["c"][601] == 1


def test_an_entry_past_the_limit_is_refused_before_it_is_built(monkeypatch):
    monkeypatch.setenv("GENSWEEP_CACHE_GB", "1e-7")
    builds = []
    with pytest.raises(InputError, match="GENSWEEP_CACHE_GB"):
        fetch("a", builds)
    assert not builds


def test_compiling_is_announced_once_and_only_for_our_kernels():
    told, theirs = [], numba.njit(lambda x: x)

    def ours(x):
        return x

    ours.__module__ = "gensweep.data"
    with before_compiling(lambda: told.append("now")):
        theirs(1)
        assert not told
        assert (numba.njit(ours)(1), numba.njit(ours)(1.5)) == (1, 1.5)
    assert told == ["now"]
