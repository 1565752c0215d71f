"""`doctor`: is this machine or cluster ready?"""

import platform
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import typer

from gensweep.data.cache import store_folder
from gensweep.data.errors import InputError
from gensweep.data.files import read_text
from gensweep.search.cluster.parcel import python_version
from gensweep.search.cluster.remote import connect
from gensweep.search.execution.doctor import check_machine
from gensweep.search.store.drivers import check_shared_locks
from gensweep.search.terminal import print_line, say
from gensweep.trainables.checkup import Finding


def doctor(cluster: Path | None, address: str | None, store: Path | None) -> None:
    if cluster or address:
        is_well = _check_cluster(cluster, address)
    else:
        say("Checking this machine.")
        folder = store_folder(store)
        is_well = _show(platform.node(), [*check_machine(str(folder)), *_locks(folder)])
    print_line("\nAll is well." if is_well else "\nSomething needs fixing; see FAILED above.")
    raise typer.Exit(0 if is_well else 1)


def _locks(folder: Path) -> Iterator[Finding]:
    try:
        check_shared_locks(folder)
    except InputError as error:
        yield Finding("store", "safe from this host only", str(error))


def _check_cluster(cluster: Path | None, address: str | None) -> bool:
    # From the file first, which needs no machine.
    if cluster and (named := re.search(r"\bpython=(3\.\d+)", read_text(cluster))):
        fix = f"Set python={python_version()} in its setup_commands, before `ray up`."
        if not _show(str(cluster), [_python(named[1], fix)]):
            return False
    with connect(cluster, address) as remote:
        say("Checking each node that is up.")
        nodes = remote.ask("doctor")
    results = []
    for node, found in nodes.items():
        findings = [Finding(**fields) for fields in found]
        if theirs := re.match(r"python (3\.\d+)", findings[0].found):
            findings.append(_python(theirs[1], f"Use Python {theirs[1]} here, or ours there."))
        results.append(_show(node, findings))
    return all(results)


def _python(theirs: str, fix: str) -> Finding:
    """A function travels as a pickle, which only the same Python reads."""
    ours = python_version()
    return Finding("python", f"{theirs}, and {ours} here", None if theirs == ours else fix)


def _show(title: str, findings: Sequence[Finding]) -> bool:
    """Returns whether all is well."""
    print_line(f"\n{title}")
    for finding in findings:
        print_line(f"  {'FAILED' if finding.fix else 'ok':<6}  {finding.subject}: {finding.found}")
        if finding.fix:
            print_line(f"          {finding.fix}")
    return not any(finding.fix for finding in findings)
