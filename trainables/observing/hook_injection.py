"""Putting the start-up hook back into a Python whose launcher has replaced PYTHONPATH.

Many a `run.sh` says `export PYTHONPATH=.`. Without the hook, that script's loggers would go
unheard, and would write to their servers.
"""

import os
import struct
from pathlib import Path

from gensweep.trainables.observing.notes import HOOK_FOLDER, SETTINGS_VARIABLE
from gensweep.trainables.observing.ptrace import Tracee

_WORD = 8


def restore_hook(tracee: Tracee, settings_file: str) -> list[str]:
    """Amend the environment of a Python that has just been loaded, and return its PYTHONPATH."""
    entries = Path(f"/proc/{tracee.id}/environ").read_bytes().split(b"\0")[:-1]
    variables = dict(os.fsdecode(entry).partition("=")[::2] for entry in entries)
    folders = variables["PYTHONPATH"].split(":") if variables.get("PYTHONPATH") else []
    if folders[:1] != [HOOK_FOLDER] or SETTINGS_VARIABLE not in variables:
        wanted = {
            "PYTHONPATH": ":".join([HOOK_FOLDER, *folders]),
            SETTINGS_VARIABLE: settings_file,
        }
        _set_variables(tracee, entries, wanted)
    return folders


def _set_variables(tracee: Tracee, entries: list[bytes], wanted: dict[str, str]) -> None:
    """Write a new start of the stack below the old one.

    A program starts with the number of its arguments, the pointers to those, the pointers to its
    variables, and the kernel's auxiliary vector. Each of the three lists ends in zero.
    """
    old_start = tracee.stack_pointer
    auxiliary_vector = Path(f"/proc/{tracee.id}/auxv").read_bytes()
    with Path(f"/proc/{tracee.id}/mem").open("r+b", buffering=0) as memory:
        head = os.pread(memory.fileno(), _WORD * (tracee.word_at(old_start) + 2), old_start)
        pointers = os.pread(memory.fileno(), _WORD * len(entries), old_start + len(head))
        kept = [
            pointers[_WORD * place : _WORD * (place + 1)]
            for place, entry in enumerate(entries)
            if os.fsdecode(entry).partition("=")[0] not in wanted
        ]
        address = old_start
        for name, value in wanted.items():
            text = os.fsencode(f"{name}={value}\0")
            address -= len(text)
            os.pwrite(memory.fileno(), text, address)
            kept.append(struct.pack("Q", address))
        table = b"".join([head, *kept, bytes(_WORD), auxiliary_vector])
        new_start = (address - len(table)) // 16 * 16
        os.pwrite(memory.fileno(), table, new_start)
    tracee.move_stack(new_start)
