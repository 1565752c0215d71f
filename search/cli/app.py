"""Commands and their flags. Each imports its work only when called, to keep `--help` quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from gensweep.data.errors import InputError
from gensweep.search.cli.completion import stored_sweeps
from gensweep.search.cli.flags import (
    AddressOption,
    ClusterOption,
    DebugOption,
    FollowOption,
    FormatOption,
    InlineOption,
    KeepRunsOption,
    NameArgument,
    NoReuseOption,
    PresetOption,
    RedoOption,
    RestartOption,
    RetryOption,
    SeedOption,
    StoreOption,
    SweepArgument,
    SweepSettings,
    TaskArgument,
    TaskSettings,
    WasOption,
    WhyOption,
    YesOption,
)

if TYPE_CHECKING:
    from gensweep.search.cli.backends.backend import Backend

app = typer.Typer(
    help="Search for the properties of training data that make models generalize systematically.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _backend(store: Path | None, cluster: Path | None, address: str | None) -> "Backend":
    from gensweep.search.cli.backends.choosing import backend_for

    return backend_for(store, cluster, address)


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
def init(
    script: Annotated[
        Path, typer.Argument(help="Your training script, or a table or folder of runs.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new file.")] = Path("sweep.yaml"),
    debug: DebugOption = False,
) -> None:
    """Write a sweep file for a script or for finished runs. It trains and overwrites nothing."""
    from gensweep.search.cli import drafting, starting

    if out.exists() or not out.parent.is_dir():
        problem = "exists" if out.exists() else "lies in no folder that exists"
        raise InputError(f"--out: {out} {problem}. Name a new file.")
    if drafting.holds_runs(script):
        drafting.write_sweep_file(script, out)
    else:
        starting.write_sweep_file(script, out)


@app.command()
def schema(debug: DebugOption = False) -> None:
    """Print the JSON schema of a sweep file, for an editor."""
    import json

    from gensweep.search.planning.schema import sweep_schema

    print(json.dumps(sweep_schema(), indent=2))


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
    keep_runs: KeepRunsOption = False,
    why: WhyOption = "",
    was: WasOption = None,
    redo: RedoOption = None,
    inline: InlineOption = False,
    store: StoreOption = None,
    debug: DebugOption = False,
) -> None:
    """Start, resume or extend a sweep."""
    from gensweep.search.cli import previewing, running
    from gensweep.search.planning.files.overrides import values_in
    from gensweep.search.planning.files.sweep_files import origin_of
    from gensweep.search.planning.start_options import StartOptions

    origin = origin_of(sweep, settings or [])
    options = StartOptions(
        not no_reuse, retry_failed, restart, keep_runs, why, values_in(was or []), redo, origin
    )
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
    """Show whether a sweep is live, how far it has got, and what it was asked."""
    _backend(store, cluster, address).status(name)


@app.command()
def results(
    name: NameArgument,
    runs: Annotated[
        bool, typer.Option("--runs", help="A row for each run, not each config.")
    ] = False,
    thresholds: Annotated[
        bool, typer.Option("--thresholds", help="A row for each threshold.")
    ] = False,
    scaling: Annotated[bool, typer.Option("--scaling", help="A row for each exponent.")] = False,
    law: Annotated[bool, typer.Option("--law", help="A row for each term of the law.")] = False,
    law_predictions: Annotated[
        bool, typer.Option("--law-predictions", help="A row for each of the law's predictions.")
    ] = False,
    claims: Annotated[bool, typer.Option("--claims", help="Each claim's verdict.")] = False,
    tuning: Annotated[bool, typer.Option("--tuning", help="A row for each tuning run.")] = False,
    output_format: FormatOption = "table",
    store: StoreOption = None,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    debug: DebugOption = False,
) -> None:
    """Print a sweep's results."""
    tables = {"threshold": thresholds, "scaling": scaling, "tune": tuning, "claims": claims}
    tables |= {"law": law, "law_predictions": law_predictions}
    if runs + sum(tables.values()) > 1:
        raise typer.BadParameter("give only one of --runs, --thresholds, --claims and their like.")
    which: dict[str, Any] = {"runs": runs, "output_format": output_format}
    if any(tables.values()):
        which["asked"] = next(table for table, is_asked in tables.items() if is_asked)
    _backend(store, cluster, address).results(name, **which)


@app.command()
def table(
    name: NameArgument,
    rows: Annotated[
        list[str] | None,
        typer.Option(metavar="PARAMETER", help="Default: all that vary, but for the columns."),
    ] = None,
    columns: Annotated[
        str | None, typer.Option(metavar="PARAMETER", help="Default: the sweep's `across`.")
    ] = None,
    metric: Annotated[str | None, typer.Option(help="Default: the sweep's main one.")] = None,
    task: Annotated[str | None, typer.Option(help="If the sweep has several.")] = None,
    output_format: Annotated[
        Literal["text", "csv", "json", "markdown", "latex"], typer.Option("--format")
    ] = "text",
    store: StoreOption = None,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    debug: DebugOption = False,
) -> None:
    """Print methods by datasets, with the best of each column and averages over all."""
    names = [own.strip() for given in rows or () for own in given.split(",")]
    _backend(store, cluster, address).table(
        name, rows=names, columns=columns, metric=metric, task=task, output_format=output_format
    )


@app.command()
def compare(
    a: NameArgument,
    b: NameArgument,
    output_format: FormatOption = "table",
    store: StoreOption = None,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    debug: DebugOption = False,
) -> None:
    """Print sweep B less sweep A, paired by config and seed, and what else differs."""
    from gensweep.search.results.comparison import print_comparison
    from gensweep.search.terminal import say

    _backend(store, cluster, address).fetch([a, b], say)
    print_comparison(a, b, store, output_format)


@app.command()
def report(
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME...", help="Sweeps in the store.", autocompletion=stored_sweeps
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: reports/NAME in the store.")
    ] = None,
    store: StoreOption = None,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    debug: DebugOption = False,
) -> None:
    """Write a page of findings, figures and tables, and print its path."""
    from gensweep.data.cache import store_folder
    from gensweep.search.results import reporting
    from gensweep.search.terminal import say

    _backend(store, cluster, address).fetch(names, say)
    reporting.report(names, store_folder(store), out, print)


@app.command()
def confirm(
    name: NameArgument,
    top: Annotated[int, typer.Option(min=1, help="How many configs of each task.")] = 1,
    seeds: Annotated[int, typer.Option(min=2, help="How many fresh seeds.")] = 5,
    output_format: FormatOption = "table",
    inline: InlineOption = False,
    store: StoreOption = None,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    debug: DebugOption = False,
) -> None:
    """Retrain the best configs on fresh seeds, and report test accuracy."""
    from gensweep.search.cli.running import print_confirmed

    rows = _backend(store, cluster, address).confirm(name, top, seeds, inline=inline)
    print_confirmed(rows, seeds, output_format)


@app.command()
def verify(
    name: NameArgument,
    where: Annotated[
        str | None, typer.Option(metavar="CONDITION", help='Only configs with, say, "wd > 0".')
    ] = None,
    runs: Annotated[
        int | None, typer.Option(min=1, help="How many. Default: few that cover every value.")
    ] = None,
    was: WasOption = None,
    inline: InlineOption = False,
    store: StoreOption = None,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    debug: DebugOption = False,
) -> None:
    """Replay stored runs with today's code, and exit with 1 if any differs. No result changes."""
    from gensweep.search.planning.files.overrides import values_in
    from gensweep.search.verifying.verification import Request

    request = Request(where, runs, values_in(was or []))
    if not _backend(store, cluster, address).verify(name, request, inline=inline):
        raise typer.Exit(1)


@app.command()
def edits(
    take_back: Annotated[
        int | None, typer.Option(metavar="N", help="Withdraw your word for that edit.")
    ] = None,
    store: StoreOption = None,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    debug: DebugOption = False,
) -> None:
    """List the edits that --keep-runs and --redo have vouched for."""
    _backend(store, cluster, address).edits(take_back)


@app.command()
def measure(
    name: NameArgument,
    function: Annotated[
        str,
        typer.Argument(
            help="file.py:function, which takes a trained task or a folder, and returns metrics."
        ),
    ],
    inline: InlineOption = False,
    store: StoreOption = None,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    debug: DebugOption = False,
) -> None:
    """Add metrics to a sweep's finished runs, without training them again."""
    _backend(store, cluster, address).measure(name, function, inline=inline)


@app.command()
def ui(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Default: 5000, if free.")
    ] = None,
    with_ray: Annotated[
        bool, typer.Option("--with-ray", help="End when this machine's Ray head does.")
    ] = False,
    store: StoreOption = None,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    debug: DebugOption = False,
) -> None:
    """Serve MLflow's UI on loopback, for the store or for a cluster's."""
    _backend(store, cluster, address).ui(port, with_ray=with_ray)


@app.command()
def watch(
    name: Annotated[
        str | None,
        typer.Argument(help="The sweep to open on. Default: all.", autocompletion=stored_sweeps),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Default: 5050, if free.")
    ] = None,
    store: StoreOption = None,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    debug: DebugOption = False,
) -> None:
    """Serve a live page of sweeps, their curves and their runs, on loopback."""
    _backend(store, cluster, address).watch(name, port)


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
    from gensweep.search.cli.train import train

    train(task, preset, settings or [], seed, store, as_json=as_json)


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
    from gensweep.search.cli.train import write_data

    write_data(task, preset, settings or [], seed, store, out)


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
    keep_runs: KeepRunsOption = False,
    why: WhyOption = "",
    was: WasOption = None,
    redo: RedoOption = None,
    data_in_place: Annotated[
        bool, typer.Option("--data-in-place", help="Send no data: every node has it at that path.")
    ] = False,
    slurm: Annotated[bool, typer.Option("--slurm", help="Queue it as a Slurm job.")] = False,
    nodes: Annotated[int | None, typer.Option(min=1, help="For Slurm. Default: 1.")] = None,
    sbatch: Annotated[
        list[str] | None,
        typer.Option(metavar="OPTION", help="For Slurm, as in --sbatch=--time=4:00:00."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the batch script.")] = False,
    store: StoreOption = None,
    debug: DebugOption = False,
) -> None:
    """Start, resume or extend a sweep on a cluster."""
    from gensweep.search.cli.backends.ray_cluster import RayBackend
    from gensweep.search.cli.backends.slurm import SlurmBackend
    from gensweep.search.cluster.slurm.submitting import Allocation
    from gensweep.search.planning.files.overrides import values_in
    from gensweep.search.planning.files.sweep_files import origin_of
    from gensweep.search.planning.start_options import StartOptions

    origin = origin_of(sweep, settings or [])
    options = StartOptions(
        not no_reuse, retry_failed, restart, keep_runs, why, values_in(was or []), redo, origin
    )
    if slurm == bool(cluster or address):
        raise typer.BadParameter("give either --slurm, or --cluster FILE or --address URL.")
    if slurm:
        wanted = Allocation(nodes or 1, sbatch or [])
        SlurmBackend(store).submit(
            sweep, settings or [], options, wanted, follow=follow, dry_run=dry_run
        )
        return
    if nodes or sbatch or dry_run or store:
        raise typer.BadParameter("--nodes, --sbatch, --dry-run and --store go with --slurm.")
    RayBackend(store, cluster, address).submit(
        sweep, settings or [], options, follow=follow, data_in_place=data_in_place
    )


@app.command()
def logs(
    name: NameArgument,
    config: Annotated[int | None, typer.Option(help="Only this config's runs, in full.")] = None,
    seed: Annotated[int | None, typer.Option(help="Only this seed's runs.")] = None,
    follow: FollowOption = False,
    store: StoreOption = None,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    debug: DebugOption = False,
) -> None:
    """Show the output of a sweep's job, or what its runs printed."""
    _backend(store, cluster, address).logs(name, config, seed, follow=follow)


@app.command()
def stop(
    name: NameArgument,
    store: StoreOption = None,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    debug: DebugOption = False,
) -> None:
    """Stop a submitted sweep. Submitting it again resumes it."""
    from gensweep.search.terminal import print_line

    was_running = _backend(store, cluster, address).stop(name)
    print_line(
        f"Stopped {name}. Submit it again to resume." if was_running else f"{name} is not running."
    )


@app.command()
def pull(
    name: NameArgument,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    store: StoreOption = None,
    debug: DebugOption = False,
) -> None:
    """Copy a sweep from a cluster into the store and its MLflow."""
    from gensweep.search.cli.backends.ray_cluster import RayBackend

    RayBackend(store, cluster, address).fetch([name], print)


@app.command()
def doctor(
    store: StoreOption = None,
    cluster: ClusterOption = None,
    address: AddressOption = None,
    debug: DebugOption = False,
) -> None:
    """Check that this machine, or each node of a cluster, can train."""
    from gensweep.search.cli.doctor import doctor

    doctor(cluster, address, store)


@app.command()
def sweeps(
    output_format: FormatOption = "table", store: StoreOption = None, debug: DebugOption = False
) -> None:
    """List the sweeps in the store, with their runs, best scores and sizes."""
    from gensweep.search.cli import store_commands

    store_commands.sweeps(store, output_format)


@app.command()
def rm(
    name: NameArgument,
    yes: YesOption = False,
    store: StoreOption = None,
    debug: DebugOption = False,
) -> None:
    """Remove a sweep. Runs that another sweep reuses stay."""
    from gensweep.search.cli import store_commands

    store_commands.remove(name, store, yes=yes)


@app.command()
def gc(yes: YesOption = False, store: StoreOption = None, debug: DebugOption = False) -> None:
    """Free the disk space that no sweep needs."""
    from gensweep.search.cli import store_commands

    store_commands.collect(store, yes=yes)


@app.command()
def export(
    name: NameArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new zip file.")],
    store: StoreOption = None,
    debug: DebugOption = False,
) -> None:
    """Write a sweep, with its curves and files, as one file."""
    from gensweep.search.cli import store_commands

    store_commands.export(name, out, store)


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="A file that `export` wrote.")],
    store: StoreOption = None,
    debug: DebugOption = False,
) -> None:
    """Add an exported sweep to the store. None of its code is run."""
    from gensweep.search.cli import store_commands

    store_commands.import_(file, store)
