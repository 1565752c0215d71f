"""The kernel's side of tracing on x86-64 Linux: ptrace, a seccomp filter, and a tracee's memory."""

import ctypes
import errno
import os
import struct
import sys
from collections.abc import Collection, Mapping

from gensweep.trainables.observing.notes import UNSEEN_FOLDER

EVENT_EXEC, EVENT_SECCOMP, EVENT_STOP = 4, 7, 128
ALL_THREADS = 0x40000000  # an option of waitpid

_CONTINUE, _GET_REGISTERS, _SET_REGISTERS, _SEIZE, _LISTEN = 7, 12, 13, 0x4206, 0x4208
_GET_SIGNAL_INFO = 0x4202
# Follow forks, vforks, threads and execs, obey the filter, and kill every tracee if we die.
_OPTIONS = 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x100000
_PR_SET_NO_NEW_PRIVS, _SECCOMP, _SET_MODE_FILTER = 38, 317, 1
_SPEC_ALLOW = 4  # without it, some kernels slow a filtered process down with Spectre mitigations
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _TRACE, _FAIL = 0x7FFF0000, 0x7FF00000, 0x00050000
_X86_64, _CODE_SEGMENT_32_BIT = 0xC000003E, 0x23
_IO_URING_SETUP, _AT_EMPTY_PATH = 425, 0x1000
_OPENAT, _NEWFSTATAT = 257, 262
_WRITING = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC
_PAGE = 4096
# Places in the kernel's `user_regs_struct`.
_R10, _R8, _RAX, _RDX, _RSI, _RDI, _ORIG_RAX, _CS, _RSP = 7, 9, 10, 12, 13, 14, 15, 17, 19

_libc = ctypes.CDLL(None, use_errno=True)


def is_supported() -> bool:
    return sys.platform == "linux" and os.uname().machine == "x86_64"


def install_filter(calls: Collection[int], descriptor_flags: Mapping[int, int]) -> bool:
    """Make this process and its descendants stop for their tracer at these system calls.

    `descriptor_flags` has the place of the flags for each call that may be about a descriptor
    alone, as `fstat` is. io_uring would get round the filter, so it seems not to exist. A read
    from UNSEEN_FOLDER does not stop.
    """
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _X86_64), (_RETURN, 0, 0, _ALLOW)]
    steps += [(_LOAD, 0, 0, 0), (_IF_EQUAL, 0, 1, _IO_URING_SETUP)]
    steps += [(_RETURN, 0, 0, _FAIL | errno.ENOSYS)]
    steps += [(_IF_EQUAL, 0, 4, _NEWFSTATAT), (_LOAD, 0, 0, 16)]
    steps += [(_IF_EQUAL, 0, 1, UNSEEN_FOLDER), (_RETURN, 0, 0, _ALLOW), (_LOAD, 0, 0, 0)]
    steps += [(_IF_EQUAL, 0, 6, _OPENAT), (_LOAD, 0, 0, 16), (_IF_EQUAL, 0, 3, UNSEEN_FOLDER)]
    steps += [(_LOAD, 0, 0, 32), (_IF_ANY_BIT, 1, 0, _WRITING), (_RETURN, 0, 0, _ALLOW)]
    steps += [(_RETURN, 0, 0, _TRACE)]
    for call, place in descriptor_flags.items():
        steps += [(_IF_EQUAL, 0, 4, call), (_LOAD, 0, 0, 16 + 8 * place)]
        steps += [(_IF_ANY_BIT, 0, 1, _AT_EMPTY_PATH), (_RETURN, 0, 0, _ALLOW)]
        steps += [(_RETURN, 0, 0, _TRACE)]
    steps += [(_IF_EQUAL, len(calls) - place, 0, call) for place, call in enumerate(calls)]
    steps += [(_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _TRACE)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    _libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    return bool(_libc.syscall(_SECCOMP, _SET_MODE_FILTER, _SPEC_ALLOW, program) == 0)


class Tracee:
    """The thread that has stopped. One object serves them all, since a stop must be cheap."""

    def __init__(self) -> None:
        self.id = 0
        self._ptrace = _libc.ptrace
        self._ptrace.argtypes = [ctypes.c_long] * 4
        self._registers = (ctypes.c_ulong * 27)()
        self._registers_address = ctypes.addressof(self._registers)
        self._buffer = ctypes.create_string_buffer(_PAGE + 1)
        self._buffer_place = struct.pack("PN", ctypes.addressof(self._buffer), _PAGE)

    def seize(self, process: int) -> bool:
        """Begin to trace a fork of this process, and return whether that is allowed here."""
        self.id = process
        try:
            self.text_at(ctypes.addressof(self._buffer))
        except OSError:
            return False
        return bool(self._ptrace(_SEIZE, process, 0, _OPTIONS) == 0)

    def resume(self, signal: int = 0) -> None:
        self._ptrace(_CONTINUE, self.id, 0, signal)

    def leave_stopped(self) -> None:
        """Let job control hold it, as after Ctrl-Z, until it gets SIGCONT."""
        self._ptrace(_LISTEN, self.id, 0, 0)

    def system_call(self) -> tuple[int, tuple[int, int, int, int, int]]:
        """Return the number and the arguments of the call that it is about to make."""
        if self._ptrace(_GET_REGISTERS, self.id, 0, self._registers_address):
            raise ProcessLookupError  # it was killed while it waited
        held = self._registers
        return held[_ORIG_RAX], (held[_RDI], held[_RSI], held[_RDX], held[_R10], held[_R8])

    def signal_sender(self) -> int:
        """Return the process that sent the signal which it is about to get; 0 for the kernel."""
        if self._ptrace(_GET_SIGNAL_INFO, self.id, 0, ctypes.addressof(self._buffer)):
            raise ProcessLookupError
        return int(struct.unpack_from("i", self._buffer, 16)[0])

    def answer(self, result: int) -> None:
        """Skip the call, and let it return this."""
        self._registers[_ORIG_RAX], self._registers[_RAX] = -1, result
        self._ptrace(_SET_REGISTERS, self.id, 0, self._registers_address)

    @property
    def is_32_bit(self) -> bool:
        return bool(self._registers[_CS] == _CODE_SEGMENT_32_BIT)

    @property
    def stack_pointer(self) -> int:
        return int(self._registers[_RSP])

    def move_stack(self, address: int) -> None:
        self._registers[_RSP] = address
        self._ptrace(_SET_REGISTERS, self.id, 0, self._registers_address)

    def text_at(self, address: int) -> bytes:
        """Return a string of at most a page. The next page may be unmapped, so it comes apart."""
        first = _PAGE - address % _PAGE
        places = struct.pack("PNPN", address, first, address + first, _PAGE - first)
        if _libc.process_vm_readv(self.id, self._buffer_place, 1, places, 2, 0) < 0:
            raise OSError(ctypes.get_errno(), "The memory of a traced process cannot be read")
        return self._buffer.value

    def word_at(self, address: int) -> int:
        self.text_at(address)
        return int(struct.unpack_from("Q", self._buffer)[0])
