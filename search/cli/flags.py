"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from gensweep.search.cli import completion, show_debug_log

Format = Literal["table", "csv", "json"]
SweepArgument = Annotated[
    str,
    typer.Argument(
        help="A bundled sweep's name, a .yaml or a .py file.", autocompletion=completion.sweep_files
    ),
]
NameArgument = Annotated[
    str,
    typer.Argument(
        help="The name of a sweep in the store.", autocompletion=completion.stored_sweeps
    ),
]
TaskArgument = Annotated[
    str,
    typer.Argument(
        help="A built-in task, file.py:object or module:object.", autocompletion=completion.tasks
    ),
]
StoreOption = Annotated[
    Path | None,
    typer.Option("--store", metavar="DIR", help="Default: GENSWEEP_STORE, else ./gensweep-store."),
]
SweepSettings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="PATH=VALUE",
        help="Replace a key, as in seeds=5 or fixed.steps=100.",
        autocompletion=completion.sweep_settings,
    ),
]
TaskSettings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="Set a parameter.",
        autocompletion=completion.task_settings,
    ),
]
PresetOption = Annotated[str, typer.Option(help="The parameters to start from.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32 - 1)]
FormatOption = Annotated[Format, typer.Option("--format", help="csv and json hold every column.")]
RetryOption = Annotated[bool, typer.Option("--retry-failed", help="Run failed runs again.")]
NoReuseOption = Annotated[bool, typer.Option("--no-reuse", help="Take no runs from other sweeps.")]
RestartOption = Annotated[
    bool, typer.Option("--restart", help="Set the stored results aside as NAME.1; start afresh.")
]
ClusterOption = Annotated[
    Path | None, typer.Option("--cluster", metavar="FILE", help="The file given to `ray up`.")
]
AddressOption = Annotated[
    str | None, typer.Option("--address", metavar="URL", help="A Ray cluster's Jobs API.")
]
FollowOption = Annotated[bool, typer.Option("--follow", help="Show its output until it ends.")]
InlineOption = Annotated[
    bool, typer.Option("--inline", help="Train in this process, without Ray: for a debugger.")
]
DebugOption = Annotated[
    bool,
    typer.Option(
        "--debug",
        help="Show gensweep's log, and full tracebacks.",
        callback=lambda wanted: show_debug_log() if wanted else None,
    ),
]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


KeepRunsOption = Annotated[
    bool, typer.Option("--keep-runs", help="Vouch that your edit changes no result.")
]
WhyOption = Annotated[
    str, typer.Option("--why", metavar="TEXT", help="The reason for --keep-runs or --redo.")
]
WasOption = Annotated[
    list[str] | None,
    typer.Option("--was", metavar="NAME=VALUE", help="What stored runs had for a new option."),
]
RedoOption = Annotated[
    str | None,
    typer.Option(
        "--redo", metavar="CONDITION", help='Train the configs with, say, "wd > 0" again.'
    ),
]
