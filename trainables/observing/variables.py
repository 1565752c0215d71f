"""Which environment variables are inputs of a run."""

import re
from collections.abc import Collection, Iterable, Mapping

# These differ from one login, job or node to the next, or gensweep sets them itself.
_OF_THE_SESSION = re.compile(
    r"_|PATH|(OLD)?PWD|SHLVL|(COLOR)?TERM.*|COLUMNS|LINES|DISPLAY|STY|WINDOW.*|HOSTNAME|SHELL"
    r"|TMP(DIR)?|TEMP|LD_LIBRARY_PATH|VIRTUAL_ENV.*|PYTEST_CURRENT_TEST"
    r"|PYTHON(PATH|UNBUFFERED|SAFEPATH)|CUDA_VISIBLE_DEVICES|(OMP|MKL|OPENBLAS)_NUM_THREADS"
    r"|(LOCAL_|GROUP_|NODE_|ROLE_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)|WANDB_(MODE|SWEEP.*)"
    r"|(SSH|TMUX|DBUS|XDG_(SESSION|RUNTIME)|VSCODE|CONDA|SLURM|PBS|RAY|TORCHELASTIC|GENSWEEP).*"
)
_WORD = re.compile(rb"[A-Za-z_]\w*")
# As a shell, make, Hydra, R, Julia and Lua ask for a variable.
_REFERENCE = re.compile(rb"""(?:\$[{(]?|env:|getenv\(["']|ENV(?:\[|, *)")([A-Z_][A-Z\d_]*)\b""")


def variables_that_count(
    asked: Collection[str], files: Iterable[tuple[str, bytes]], variables: Mapping[str, str]
) -> list[str]:
    """Return those that Python was asked for, and those whose names stand in these files."""
    names = set(asked)
    for name, text in files:
        words = {word.decode() for word in set(_WORD.findall(text))}
        names |= words & variables.keys()
        if not name.endswith(".py"):
            names |= {word.decode() for word in _REFERENCE.findall(text)}
    return sorted(name for name in names if not _OF_THE_SESSION.fullmatch(name))
