"""Slurm's own commands."""

import math
import os
import subprocess
import time

from gensweep.data.errors import GensweepError, InputError

_SECONDS = 60


def slurm(*words: object, script: str = "") -> str:
    """What a command prints. Raises GensweepError, in Slurm's words, if it fails."""
    command = [str(word) for word in words]
    settings = {**os.environ, "SLURM_TIME_FORMAT": "%s"}
    try:
        done = subprocess.run(
            command, input=script, env=settings, capture_output=True, text=True, timeout=_SECONDS
        )
    except FileNotFoundError:
        raise InputError(
            f"There is no `{words[0]}` here. Run this on a Slurm login node."
        ) from None
    except subprocess.TimeoutExpired:
        raise GensweepError(f"`{words[0]}` has not answered in {_SECONDS} s. Try again.") from None
    if done.returncode:
        raise GensweepError(f"`{words[0]}` failed: {done.stderr.strip()[:1000]}")
    return done.stdout.strip()


def seconds_left(job: str) -> float:
    """By its end time. The time left that squeue prints takes no notice of pre-emption."""
    end = slurm("squeue", "--noheader", "--format=%e", "--jobs", job)
    return int(end) - time.time() if end.isdigit() else math.inf
