"""Small projects for tests of a run's copy, its rules and its reads."""

import json
from pathlib import Path

from support import run_here

KINDS = ("command", "function", "class")

_ENTRIES = {
    "train.py": """import json, sys, work
print(json.dumps({"v": work.run(int(sys.argv[1]))}))
""",
    "function.py": """import work
def train(params, seed):
    return {"v": work.run(params["k"])}
""",
    "own_class.py": """import work
from gensweep.trainables import Task, TaskConfig
class Config(TaskConfig):
    k: int = 0
class Own(Task):
    config_class, metrics, steps = Config, {"v": "what the work returned"}, 1
    def train(self, steps):
        self.v = work.run(self.config.k)
        return {}
    def evaluate(self, final):
        return {"v": self.v}
    def state_dict(self):
        return {}
    def load_state_dict(self, state):
        pass
""",
}
_KEYS = {
    "command": {"command": "python train.py {k} {seed}"},
    "function": {"task": "function.py:train"},
    "class": {"task": "own_class.py:Own"},
}

# Each way to use a file is in Python, in a shell, and through the C library.
LANGUAGES = ("python", "shell", "c")
STEPS = {
    "read": ("see(open(A).read())", "see(sh(f'cat {A}'))", "see(c_read(A))"),
    "map": ("see(mapped(A))", "see(sh(f'cat < {A}'))", "see(c_read(A))"),
    "measure": ("see(os.path.getsize(A))", "see(sh(f'stat -L -c %s {A}'))", "see(c_size(A))"),
    "look": (
        "see(os.path.exists(A))",
        "see(sh(f'test -e {A} && echo yes'))",
        "see(libc.access(A.encode(), 0))",
    ),
    "list": ("see(sorted(os.listdir(A)))", "see(sh(f'ls {A}/'))", "see(c_count(A))"),
    "append": ("open(A, 'a').write('+')", "sh(f'echo + >> {A}')", "c_write(A, 'a')"),
    "replace": ("open(A, 'w').write('new')", "sh(f'echo new > {A}')", "c_write(A, 'w')"),
    "rename": ("os.replace(A, B)", "sh(f'mv {A} {B}')", "libc.rename(A.encode(), B.encode())"),
    "delete": ("os.remove(A)", "sh(f'rm -f {A}')", "libc.unlink(A.encode())"),
    "truncate": ("os.truncate(A, 1)", "sh(f'truncate -s 1 {A}')", "libc.truncate(A.encode(), 1)"),
    "chmod": ("os.chmod(A, 0o640)", "sh(f'chmod 640 {A}')", "libc.chmod(A.encode(), 0o640)"),
}
_HELPERS = """import ctypes, glob, json, mmap, os, subprocess, sys, time, zlib
libc = ctypes.CDLL(None)
libc.fopen.restype = ctypes.c_void_p
def sh(line):
    return os.popen(line).read()
def mapped(name):
    with open(name, "rb") as file:
        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)[:]
def c_read(name):
    text, file = ctypes.create_string_buffer(999), ctypes.c_void_p(libc.fopen(name.encode(), b"r"))
    libc.fread(text, 1, 998, file), libc.fclose(file)
    return text.value.decode()
def c_write(name, mode):
    file = ctypes.c_void_p(libc.fopen(name.encode(), mode.encode()))
    if file:
        libc.fputs(b"c", file), libc.fclose(file)
def c_size(name):
    found = (ctypes.c_long * 18)()
    libc.syscall(4, name.encode(), found)
    return found[6]
def c_count(name):
    return libc.scandir(name.encode(), ctypes.byref(ctypes.c_void_p()), None, None)
"""


def leave(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def tree(top=".."):
    """Return the content, mode and time of everything under a folder, but for the store."""
    paths = (path for path in Path(top).rglob("*") if "gensweep-store" not in path.parts)
    return {
        path: path.is_file() and (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)
        for path in paths
    }


def step(kind, language, first, second=None):
    return f"A, B = {str(first)!r}, {str(second)!r}; {STEPS[kind][LANGUAGES.index(language)]}"


def write_work(*scripts):
    """Write a task of each kind, which for k = 0, 1, ... runs those lines of Python.

    It reports `v` if they set it, and else a checksum of all that they passed to `see`.
    """
    body = "".join(
        f"    if k == {k}:\n" + "".join(f"        {line}\n" for line in [*lines, "pass"])
        for k, lines in enumerate(scripts)
    )
    head = "def run(k):\n    v, seen = None, []\n    see = seen.append\n"
    tail = "    return zlib.crc32(repr(seen).encode()) if v is None else v\n"
    leave({**_ENTRIES, "work.py": _HELPERS + head + body + tail})


def keys_for(kind, configs=1, **more):
    return json.loads(json.dumps({**_KEYS[kind], "space": {"k": [*range(configs)]}, **more}))


def values_of(kind, configs=1, **more):
    """Run the work in a worker, and return what each run reported."""
    return run_here(traced=True, **keys_for(kind, configs, **more))[0].runs["v"].tolist()
