"""A driver on another host, whose lock this one may not see."""

import subprocess
import sys
from subprocess import PIPE
from types import SimpleNamespace

import psutil
import pytest

from gensweep.search import GensweepError
from gensweep.search.store import drivers
from support import STORE, gensweep, run_here, toy, write_sweep

SWEEP = {"task": toy("trade"), "space": {"x": [1]}}


BEAT = """
import pathlib, platform, sys
from gensweep.search.store import drivers
platform.node = lambda: "node7"
with drivers.beating(pathlib.Path("gensweep-store"), "s"):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.mark.slow
def test_a_driver_whose_lock_is_not_shared_is_seen_and_not_joined():
    run_here(**SWEEP)
    with subprocess.Popen([sys.executable, "-c", BEAT], stdin=PIPE, stdout=PIPE) as other:
        other.stdout.readline()
        assert "s: running." in (said := gensweep("status", "s").stdout)
        assert f"driver: process {other.pid} on node7" in said
        with pytest.raises(GensweepError, match="whose locks this one does not see"):
            run_here(**SWEEP)
        other.kill()
    assert not drivers.is_live(STORE, "s")


@pytest.mark.parametrize(
    ("kind", "options", "is_refused"),
    [
        ("nfs4", "rw,local_lock=none", False),
        ("lustre", "rw,flock", False),
        ("nfs", "rw,nolock", True),
        ("lustre", "rw,localflock", True),
        ("fuse.sshfs", "rw", True),
    ],
)
def test_a_file_system_with_local_locks_is_refused(kind, options, is_refused, monkeypatch):
    mounts = [
        SimpleNamespace(
            device="d", mountpoint=str(STORE.resolve().parent), fstype=kind, opts=options
        ),
        SimpleNamespace(device="d", mountpoint="/", fstype="nfs", opts="nolock"),
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    said = gensweep("submit", write_sweep(**SWEEP), "--slurm", "--dry-run", code=2 * is_refused)
    assert ("could corrupt it" in said.stderr) == is_refused
