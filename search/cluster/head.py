"""What a job runs on the head: one request, and one answer in its log."""

import io
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from gensweep.data.errors import GensweepError, InputError
from gensweep.search import terminal
from gensweep.search.cluster import protocol
from gensweep.search.cluster.parcel import unpack
from gensweep.search.execution.loop import Setting, run_sweep
from gensweep.search.execution.signals import Interrupted
from gensweep.search.results.status import print_status, print_summary
from gensweep.search.results.tables import print_results
from gensweep.search.store import transfer
from gensweep.search.store.database import Store
from gensweep.search.store.migrations import FORMAT_VERSION
from gensweep.search.store.reconcile import StartOptions, check_extendable
from gensweep.search.tracking import location

_PRINTERS: dict[str, Any] = {"status": print_status, "results": print_results}


def _answer(**answer: Any) -> None:
    print(protocol.ANSWER + protocol.encode(answer), flush=True)


def _check_version(theirs: str, ours: str) -> None:
    if theirs != ours:
        raise GensweepError(
            f"The cluster runs gensweep {ours}, and this is {theirs}. Run `ray up` from this "
            "checkout to update the cluster, or install its version here."
        )


def _run(request: dict[str, Any], folder: Path) -> int:
    _check_version(request["build"], protocol.build())
    plan, options = unpack(Path.cwd()), StartOptions(**request["options"])
    if not options.restart:
        check_extendable(plan, folder)  # now, while the user still waits
    _answer(result=None)
    try:
        run_sweep(plan, folder, options, Setting())
    except Interrupted as interrupted:
        terminal.say(str(interrupted))
        return interrupted.exit_code
    return print_summary(plan.spec.name, folder)


def _read(request: dict[str, Any], folder: Path) -> Any:
    _check_version(request["release"], protocol.release())
    verb, arguments = request["verb"], request["arguments"]
    if verb in _PRINTERS:
        with redirect_stdout(io.StringIO()) as printed:
            _PRINTERS[verb](store=folder, **arguments)
        return printed.getvalue()
    if verb == "export":
        if request.get("format", 1) < FORMAT_VERSION:
            raise GensweepError("The cluster's store has a later format. Upgrade gensweep here.")
        with Store(folder) as store:
            return transfer.export(store, **arguments)
    if not Store.exists(folder):
        return {}
    with Store(folder) as store:
        uri = location.users_uri()
        return {s.name: location.experiment_of(store, s.uid, uri) for s in store.sweeps()}


def main() -> None:
    terminal.prepare_output()
    request = protocol.decode(sys.argv[1])
    folder = Path(os.environ.get("GENSWEEP_STORE") or "~/gensweep-store").expanduser()
    try:
        if request["verb"] == "run":
            sys.exit(_run(request, folder))
        _answer(result=_read(request, folder))
    except GensweepError as error:
        _answer(error=str(error), bad_input=isinstance(error, InputError))
        terminal.print_line(f"Error: {error}")
        sys.exit(error.exit_code)
