"""Slurm's own commands."""

import re
import subprocess

from gensweep.data.errors import GensweepError, InputError

_SECONDS = 60


def slurm(*words: object, script: str = "") -> str:
    """What a command prints. Raises GensweepError, in Slurm's words, if it fails."""
    command = [str(word) for word in words]
    try:
        done = subprocess.run(
            command, input=script, capture_output=True, text=True, timeout=_SECONDS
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


def seconds_in(text: str) -> float:
    """Of a time as squeue prints it: `[[days-]hours:]minutes:seconds`, or a word for no limit."""
    if text == "INVALID":  # it has passed
        return 0
    if not re.fullmatch(r"[\d:-]+", text):
        return float("inf")
    parts = reversed(re.split("[:-]", text))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))
