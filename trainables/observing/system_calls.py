"""The system calls of x86-64 Linux that take a path, and what each does with it."""

from typing import NamedTuple

Place = tuple[int | None, int | None]
"""Which arguments hold the descriptor of a folder, and the path from it. Either may be lacking."""


class Call(NamedTuple):
    action: str
    path: Place
    target: Place | None = None
    flags: int | None = None
    """Which argument holds its flags."""


_FIRST, _SECOND, _AT, _SECOND_AT, _DESCRIPTOR = (None, 0), (None, 1), (0, 1), (2, 3), (0, None)

CALLS = {
    257: Call("open", _AT, flags=2),  # openat
    262: Call("measure", _AT),  # newfstatat
    332: Call("measure", _AT),  # statx
    2: Call("open", _FIRST, flags=1),
    85: Call("creat", _FIRST),
    437: Call("openat2", _AT),
    4: Call("measure", _FIRST),  # stat
    6: Call("measure", _FIRST),  # lstat
    21: Call("look", _FIRST),  # access
    269: Call("look", _AT),  # faccessat
    439: Call("look", _AT),  # faccessat2
    80: Call("enter", _FIRST),  # chdir
    89: Call("follow", _FIRST),  # readlink
    267: Call("follow", _AT),  # readlinkat
    59: Call("execute", _FIRST),  # execve
    322: Call("execute", _AT),  # execveat
    78: Call("list", _DESCRIPTOR),  # getdents
    217: Call("list", _DESCRIPTOR),  # getdents64
    83: Call("create", _FIRST),  # mkdir
    258: Call("create", _AT),  # mkdirat
    133: Call("create", _FIRST),  # mknod
    259: Call("create", _AT),  # mknodat
    88: Call("symlink", _SECOND),
    266: Call("symlink", (1, 2)),  # symlinkat
    86: Call("link", _FIRST, _SECOND),
    265: Call("link", _AT, _SECOND_AT),  # linkat
    82: Call("rename", _FIRST, _SECOND),
    264: Call("rename", _AT, _SECOND_AT),  # renameat
    316: Call("rename", _AT, _SECOND_AT, flags=4),  # renameat2
    87: Call("remove", _FIRST),  # unlink
    263: Call("remove", _AT),  # unlinkat
    84: Call("remove", _FIRST),  # rmdir
    76: Call("change", _FIRST),  # truncate
    90: Call("change", _FIRST),  # chmod
    91: Call("change", _DESCRIPTOR),  # fchmod
    268: Call("change", _AT),  # fchmodat
    452: Call("change", _AT, flags=3),  # fchmodat2
    92: Call("change", _FIRST),  # chown
    93: Call("change", _DESCRIPTOR),  # fchown
    94: Call("change link", _FIRST),  # lchown
    260: Call("change", _AT, flags=4),  # fchownat
    132: Call("change", _FIRST),  # utime
    235: Call("change", _FIRST),  # utimes
    261: Call("change", _AT),  # futimesat
    280: Call("change", _AT, flags=3),  # utimensat
    188: Call("change", _FIRST),  # setxattr
    189: Call("change link", _FIRST),  # lsetxattr
    190: Call("change", _DESCRIPTOR),  # fsetxattr
    197: Call("change", _FIRST),  # removexattr
    198: Call("change link", _FIRST),  # lremovexattr
    199: Call("change", _DESCRIPTOR),  # fremovexattr
}

DESCRIPTOR_FLAGS = {262: 3, 332: 2}
"""The C library's `fstat` uses these calls. By each, the argument whose flags show that."""
