"""Slurm's own commands."""

import os
import re
import subprocess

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


def times_of(job: str) -> dict[str, int]:
    """Such as `EndTime` and `PreemptTime`, where they are set."""
    found = re.findall(r"\b(\w+Time)=(\d+)\s", slurm("scontrol", "show", "job", job))
    return {name: int(seconds) for name, seconds in found}
