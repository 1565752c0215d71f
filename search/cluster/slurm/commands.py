"""Slurm's own commands, and what they say about a job."""

import os
import re
import subprocess

from gensweep.data.errors import GensweepError, InputError

_SECONDS = 60
# A user's defaults that would hide a job from us, or keep it from being requeued.
_IN_THE_WAY = re.compile(r"(SQUEUE|SCANCEL|SCONTROL)_.*|SBATCH_(NO_REQUEUE|ARRAY_INX|WAIT)")
# What an allocation sets. A job that is submitted from inside one would take it for its own.
_OF_A_JOB = re.compile(
    r"SLURM_(?!(CONF|CONF_SERVER|CLUSTERS|JWT)$).*|(SLURMD|SRUN|PMIX?)_.*"
    r"|(CUDA|ROCR)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK"
)


def slurm(*words: object, script: str = "") -> str:
    """Return what a command prints. Raises GensweepError, in Slurm's words, if it fails."""
    command = [str(word) for word in words]
    settings = {name: text for name, text in os.environ.items() if not _IN_THE_WAY.fullmatch(name)}
    if words[0] == "sbatch" and "SLURM_JOB_ID" in settings:
        settings = {name: text for name, text in settings.items() if not _OF_A_JOB.fullmatch(name)}
    settings["SLURM_TIME_FORMAT"] = "%s"
    if words[0] != "sbatch":
        settings.pop("SLURM_CLUSTERS", None)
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


def fields_of(kind: str, name: str) -> dict[str, str]:
    """Return what `scontrol` shows of a job, a node or a partition. Times are in seconds."""
    pairs = re.findall(r"(?<!\S)(\w+)=(\S*)", slurm("scontrol", "--all", "show", kind, name))
    return dict(reversed(pairs))


def allocation_of(job: str) -> dict[str, tuple[int, int]]:
    """Return each of a job's nodes with its cards and its memory in MB, which is 0 for no limit."""
    details, found = (
        slurm("scontrol", "--details", "show", "job", job),
        dict[str, tuple[int, int]](),
    )
    for nodes, memory, gres in re.findall(
        r" Nodes=(\S+) CPU_IDs=\S+ Mem=(\d+) GRES=(\S*)", details
    ):
        cards = sum(map(int, re.findall(r"\bgpu(?::[^:(,]+)?:(\d+)(?=[(,]|$)", gres)))
        names = slurm("scontrol", "show", "hostnames", nodes).split()
        found |= dict.fromkeys(names, (cards, int(memory)))
    return found
