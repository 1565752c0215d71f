"""What the shell offers for a word. Each function imports what it needs only when it is asked."""

from contextlib import suppress
from glob import escape, glob
from pathlib import Path

import typer

from gensweep.data.errors import GensweepError


def _starting(words: list[str], incomplete: str) -> list[str]:
    return [word for word in words if word.startswith(incomplete)]


def sweep_files(incomplete: str) -> list[str]:
    bundled = sorted(path.stem for path in Path(__file__).parents[1].glob("bundled/*.yaml"))
    paths = sorted(map(Path, glob(f"{escape(incomplete)}*")))  # noqa: PTH207
    own = [
        f"{p}{'/' if p.is_dir() else ''}"
        for p in paths
        if p.is_dir() or p.suffix in (".yaml", ".yml", ".py")
    ]
    return _starting(bundled, incomplete) + own


def stored_sweeps(context: typer.Context, incomplete: str) -> list[str]:
    from gensweep.data.cache import store_folder
    from gensweep.search.store.database import Store

    with suppress(GensweepError), Store(store_folder(context.params.get("store"))) as store:
        return _starting([sweep.name for sweep in store.sweeps()], incomplete)
    return []


def tasks(incomplete: str) -> list[str]:
    from gensweep.trainables.entry.kinds import BUILT_IN, registered_tasks

    return _starting([*BUILT_IN, *registered_tasks()], incomplete)


def _parameters(task: object) -> list[str]:
    """Return a built-in task's parameters. A user's code is not run for a press of Tab."""
    from gensweep.trainables.entry.kinds import BUILT_IN

    return (
        [*BUILT_IN[task].outline().config_class.model_fields]
        if isinstance(task, str) and task in BUILT_IN
        else []
    )


def task_settings(context: typer.Context, incomplete: str) -> list[str]:
    task = context.params.get("task") or next(iter(context.args), None)
    return _starting([f"{name}=" for name in _parameters(task)], incomplete)


def sweep_settings(context: typer.Context, incomplete: str) -> list[str]:
    from gensweep.search.planning.files.sweep_files import bundled_sweeps, read_keys
    from gensweep.search.questions.registry import SweepFile

    sweep, names = str(context.params.get("sweep") or next(iter(context.args), "")), []
    path = bundled_sweeps().get(sweep, Path(sweep))
    if "." in incomplete and path.suffix in (".yaml", ".yml"):
        with suppress(GensweepError, TypeError):
            keys = read_keys(path)
            names = [
                *_parameters(keys.get("task")),
                *(keys.get("space") or ()),
                *(keys.get("fixed") or ()),
            ]
    nested = [f"{key}.{name}" for key in ("space", "fixed") for name in dict.fromkeys(names)]
    return _starting([f"{key}=" for key in (*SweepFile.model_fields, *nested)], incomplete)
