"""Commands and their flags. Each imports its work only when called, to keep `--help` quick."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gensweep.search.cli import show_debug_log

app = typer.Typer(
    help="Search for the properties of training data that make models generalize systematically.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Format = Literal["table", "csv", "json"]
SweepArgument = Annotated[
    str, typer.Argument(help="A bundled sweep's name, a .yaml or a .py file.")
]
NameArgument = Annotated[str, typer.Argument(help="The name of a sweep in the store.")]
TaskArgument = Annotated[
    str, typer.Argument(help="A built-in task, file.py:object or module:object.")
]
StoreOption = Annotated[
    Path | None,
    typer.Option("--store", metavar="DIR", help="Default: GENSWEEP_STORE, else ./gensweep-store."),
]
SweepSettings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="PATH=VALUE", help="Replace a key, as in seeds=5 or fixed.steps=100."
    ),
]
TaskSettings = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Set a parameter.")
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


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
    debug: DebugOption = False,
) -> None:
    if version:
        from importlib import metadata

        print(f"gensweep {metadata.version('gensweep')}")
        raise typer.Exit


@app.command()
def run(
    sweep: SweepArgument,
    settings: SweepSettings = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check it and show what would run.")
    ] = False,
    retry_failed: RetryOption = False,
    no_reuse: NoReuseOption = False,
    restart: RestartOption = False,
    inline: InlineOption = False,
    store: StoreOption = None,
    debug: DebugOption = False,
) -> None:
    """Start, resume or extend a sweep."""
    from gensweep.search.cli import previewing, running
    from gensweep.search.store.reconcile import StartOptions

    options = StartOptions(not no_reuse, retry_failed, restart)
    if dry_run:
        previewing.dry_run(sweep, settings or [], store, options)
    else:
        running.run(sweep, settings or [], store, options, inline=inline)


@app.command()
def status(
    name: NameArgument,
    store: StoreOption = None,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    debug: DebugOption = False,
) -> None:
    """Show whether a sweep is live, and how far it has got."""
    if cluster or address:
        from gensweep.search.cli import clusters

        clusters.show("status", cluster, address, name=name)
    else:
        from gensweep.search.results.status import print_status

        print_status(name, store)


@app.command()
def results(
    name: NameArgument,
    runs: Annotated[
        bool, typer.Option("--runs", help="A row for each run, not each config.")
    ] = False,
    thresholds: Annotated[
        bool, typer.Option("--thresholds", help="A row for each threshold.")
    ] = False,
    tuning: Annotated[bool, typer.Option("--tuning", help="A row for each tuning run.")] = False,
    output_format: FormatOption = "table",
    store: StoreOption = None,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    debug: DebugOption = False,
) -> None:
    """Print a sweep's results."""
    if runs + thresholds + tuning > 1:
        raise typer.BadParameter("give only one of --runs, --thresholds and --tuning.")
    which: dict[str, Any] = {"runs": runs, "output_format": output_format}
    if thresholds or tuning:
        which["asked"] = "threshold" if thresholds else "tune"
    if cluster or address:
        from gensweep.search.cli import clusters

        clusters.show("results", cluster, address, name=name, **which)
    else:
        from gensweep.search.results.tables import print_results

        print_results(name, store, **which)


@app.command()
def report(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Sweeps in the store.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: reports/NAME in the store.")
    ] = None,
    store: StoreOption = None,
    debug: DebugOption = False,
) -> None:
    """Write a page of effects, mechanisms and claims, and print its path."""
    from gensweep.data.cache import store_folder
    from gensweep.search.results import reporting

    reporting.report(names, store_folder(store), out, print)


@app.command()
def confirm(
    name: NameArgument,
    top: Annotated[int, typer.Option(min=1, help="How many configs of each task.")] = 1,
    seeds: Annotated[int, typer.Option(min=2, help="How many fresh seeds.")] = 5,
    output_format: FormatOption = "table",
    inline: InlineOption = False,
    store: StoreOption = None,
    debug: DebugOption = False,
) -> None:
    """Retrain the best configs on fresh seeds, and report test accuracy."""
    from gensweep.search.cli import running

    running.confirm(name, top, seeds, store, output_format, inline=inline)


@app.command()
def measure(
    name: NameArgument,
    function: Annotated[
        str,
        typer.Argument(help="file.py:function, which takes a trained task and returns metrics."),
    ],
    inline: InlineOption = False,
    store: StoreOption = None,
    debug: DebugOption = False,
) -> None:
    """Add metrics to a sweep's finished runs, without training them again."""
    from gensweep.search.cli import running

    running.measure(name, function, store, inline=inline)


@app.command()
def ui(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Default: 5000, if free.")
    ] = None,
    store: StoreOption = None,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    debug: DebugOption = False,
) -> None:
    """Serve MLflow's UI on loopback, for the store or for a cluster's."""
    from gensweep.search.cli import clusters, serving

    if cluster or address:
        clusters.ui(cluster, address, store, port)
    else:
        serving.serve(store, port)


@app.command("list")
def list_(store: StoreOption = None, debug: DebugOption = False) -> None:
    """List the tasks, the bundled sweeps and the sweeps in the store."""
    from gensweep.search.cli import catalogue

    catalogue.list_all(store)


@app.command()
def describe(task: TaskArgument, debug: DebugOption = False) -> None:
    """Show a task's parameters, presets and metrics."""
    from gensweep.search.cli import catalogue

    catalogue.describe(task)


@app.command()
def train(
    task: TaskArgument,
    preset: PresetOption = "small",
    settings: TaskSettings = None,
    seed: SeedOption = 0,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the final metrics as JSON.")
    ] = False,
    store: StoreOption = None,
    debug: DebugOption = False,
) -> None:
    """Make one run in this process, without Ray. Nothing is stored but cached images."""
    from gensweep.search.cli import single

    single.train(task, preset, settings or [], seed, store, as_json=as_json)


@app.command()
def data(
    task: TaskArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    preset: PresetOption = "small",
    settings: TaskSettings = None,
    seed: SeedOption = 0,
    store: StoreOption = None,
    debug: DebugOption = False,
) -> None:
    """Write a task's dataset and its audit."""
    from gensweep.search.cli import single

    single.write_data(task, preset, settings or [], seed, store, out)


@app.command()
def submit(
    sweep: SweepArgument,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    settings: SweepSettings = None,
    follow: FollowOption = False,
    retry_failed: RetryOption = False,
    no_reuse: NoReuseOption = False,
    restart: RestartOption = False,
    data_in_place: Annotated[
        bool, typer.Option("--data-in-place", help="Send no data: every node has it at that path.")
    ] = False,
    debug: DebugOption = False,
) -> None:
    """Start, resume or extend a sweep on a cluster."""
    from gensweep.search.cli import clusters
    from gensweep.search.store.reconcile import StartOptions

    options = StartOptions(not no_reuse, retry_failed, restart)
    clusters.submit(
        sweep,
        settings or [],
        cluster,
        address,
        options,
        follow=follow,
        data_in_place=data_in_place,
    )


@app.command()
def logs(
    name: NameArgument,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    follow: FollowOption = False,
    debug: DebugOption = False,
) -> None:
    """Show the output of a submitted sweep."""
    from gensweep.search.cli import clusters

    clusters.logs(name, cluster, address, follow=follow)


@app.command()
def stop(
    name: NameArgument,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    debug: DebugOption = False,
) -> None:
    """Stop a submitted sweep. Submitting it again resumes it."""
    from gensweep.search.cli import clusters

    clusters.stop(name, cluster, address)


@app.command()
def pull(
    name: NameArgument,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    store: StoreOption = None,
    debug: DebugOption = False,
) -> None:
    """Copy a sweep from a cluster into the store and its MLflow."""
    from gensweep.search.cli import clusters

    clusters.pull([name], cluster, address, store)
